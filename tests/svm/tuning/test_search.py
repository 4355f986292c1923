import re

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, hamming_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, RepeatedKFold, TimeSeriesSplit
from sklearn.svm import SVC

from jaxml import kernels, svm, thresholds
from jaxml.matrices.matrix import KernelMatrix
from jaxml.solvers.solver import Solver
from jaxml.svm import labels as solving
from jaxml.svm.tuning import coordinate_search

ONE = {"gamma": 0.2, "C": 1.0, "class_weight": None}
GRID = {"gamma": [0.2, 0.05], "C": [0.5, 4.0], "class_weight": [None, svm.DEC()], "early_dropping": False}
ORACLES = {
    "micro_f1": lambda *pair: f1_score(*pair, average="micro"),
    "macro_f1": lambda *pair: f1_score(*pair, average="macro"),
    "example_f1": lambda *pair: f1_score(*pair, average="samples", zero_division=0),
    "hamming_loss": hamming_loss,
}


def libsvm_scores(X, Y, X_test, gamma, C, alpha, weights):
    columns = []
    for y in Y.T:
        cost = 1 if np.isnan(alpha) else max(1, weights[y == 0].sum() / weights[y == 1].sum() / alpha)
        machine = SVC(gamma=gamma, C=C, tol=1e-7, class_weight={1: cost})
        columns.append(machine.fit(X, y, sample_weight=weights).decision_function(X_test))
    return np.column_stack(columns)


def settings(model):
    return list(zip(*(model.results[name] for name in ("gamma", "C", "dec_alpha")), strict=True))


@pytest.mark.parametrize("metric", ORACLES)
def test_the_table_the_thresholds_and_the_model_are_those_of_a_search_with_libsvm(problem, splits, metric):
    X, Y = problem
    ones = np.ones(len(X))
    model = svm.tune(
        X, Y, metric=metric, cv=splits, min_labels=0, search_tol=1e-5, tol=1e-5, dtype="float64", **GRID
    )
    values, cuts = [], []
    for setting in settings(model):
        scores = np.empty(Y.shape)
        for train, test in splits:
            scores[test] = libsvm_scores(X[train], Y[train], X[test], *setting, ones[train])
        cuts.append(thresholds.tune(Y, scores, metric=metric))
        values.append(ORACLES[metric](Y, scores >= cuts[-1]))
    best = np.argmin(values) if metric == "hamming_loss" else np.argmax(values)
    assert len(values) == 8
    np.testing.assert_allclose(model.results["score"], values)
    assert model.results["rank"][best] == 1
    np.testing.assert_allclose(model.thresholds, cuts[best], atol=1e-3)
    expected = libsvm_scores(X, Y, X, *settings(model)[best], ones)
    np.testing.assert_allclose(svm.decision_function(model, X), expected, atol=1e-3)


def test_the_loose_search_stays_near_the_exact_scores_and_the_model_meets_tol(problem, splits, fold_scores):
    X, Y = problem
    weights = np.random.default_rng(1).uniform(0.5, 2, len(X))
    model = svm.tune(X, Y, cv=splits, sample_weight=weights, **GRID)
    for turn, (_, _, scores) in enumerate(fold_scores):
        train, test = splits[turn % 3]
        exact = libsvm_scores(X[train], Y[train], X[test], *settings(model)[turn // 3], weights[train])
        assert np.abs(scores - exact).mean() < 0.03
    assert len(fold_scores) == 24
    assert model.report.gap.max() <= 1e-3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_weight": "balanced"},
        {
            "reduction": svm.ExtremePoints(keep=0.5),
            "class_weight": [svm.DEC(), svm.DEC(2, "representatives")],
        },
    ],
    ids=["exact", "balanced", "reduced"],
)
@pytest.mark.parametrize("changed", [0, 2])
def test_no_held_out_label_reaches_its_own_folds_fit(problem, splits, fold_scores, options, changed):
    """Fits stop early, so any trace in a box, a weight, a count or a start would show in the scores."""
    X, Y = problem
    other = Y.copy()
    other[splits[changed][1]] ^= 1
    for labels in (Y, other):
        svm.tune(X, labels, cv=splits, search_tol=0.5, **GRID | options)
    before, after = np.array([scores for _, _, scores in fold_scores]).reshape(2, -1, 3, 40, 4)
    np.testing.assert_array_equal(before[:, changed], after[:, changed])
    assert np.abs(before[:, 1] - after[:, 1]).max(axis=(1, 2)).min() > 0.1


def test_a_reduced_search_ends_in_the_model_that_train_gives(problem, splits, fold_scores):
    X, Y = problem
    options = {"reduction": svm.ExtremePoints(keep=0.5), "class_weight": svm.DEC(), "C": 2.0}
    tuned = svm.tune(X, Y, cv=splits, gamma=0.2, **options)
    trained = svm.train(X, Y, kernel=kernels.RBF(0.2), **options)
    np.testing.assert_allclose(svm.decision_function(tuned, X), svm.decision_function(trained, X), atol=5e-3)
    assert tuned.report.n_rows.max() <= 60
    for _, fold, scores in fold_scores:
        assert np.corrcoef(scores.ravel(), svm.decision_function(trained, X[fold.held]).ravel())[0, 1] > 0.6


def test_each_kernel_matrix_is_computed_once(problem, monkeypatch):
    X, Y = np.vstack([problem[0], problem[0] + 0.01]), np.tile(problem[1], (2, 1))
    computed, original = [], KernelMatrix.fill_symmetric

    def matrix(self, out):
        if len(self) == len(X):
            computed.append(self.kernel.gamma)
        return original(self, out)

    monkeypatch.setattr(KernelMatrix, "fill_symmetric", matrix)
    model = svm.tune(X, Y, **GRID | {"gamma": [1.0, 1e-4]})
    assert model.kernel.gamma == 1.0
    assert computed == [1.0, 1e-4]


def test_a_start_from_the_neighbour_saves_steps(problem, splits, monkeypatch):
    steps, original = [], solving.solve

    def solve(*arguments):
        outcomes = original(*arguments)
        steps.append(sum(outcome.steps for outcome in outcomes))
        return outcomes

    monkeypatch.setattr(solving, "solve", solve)
    for C in ([1.0], [1.5, 1.0]):
        svm.tune(*problem, cv=splits, early_dropping=False, **ONE | {"C": C})
    assert sum(steps[7:10]) < 0.7 * sum(steps[:3])


def test_a_hopeless_setting_stops_after_one_fold_and_changes_nothing(problem):
    grid = ONE | {"gamma": [0.1, 1000.0]}
    quick, whole = (svm.tune(*problem, early_dropping=drop, **grid) for drop in (True, False))
    assert quick.results["folds"].tolist() == [3, 1]
    assert whole.results["folds"].tolist() == [3, 3]
    assert quick.results["rank"].tolist() == [1, 2]
    np.testing.assert_array_equal(quick.thresholds, whole.thresholds)


@pytest.mark.slow
@pytest.mark.one_layout
def test_the_least_budget_works_with_one_kernel_at_a_time_and_the_same_result(problem, monkeypatch):
    rng = np.random.default_rng(0)
    X, Y = np.tile(problem[0], (5, 1)) + rng.normal(0, 0.3, (600, 5)), np.tile(problem[1][:, :2], (5, 1))
    grid = ONE | {"gamma": [0.2, 1e-4], "search_tol": 1e-3}
    roomy = svm.tune(X, Y, **grid)
    with pytest.raises(ValueError, match="needs at least") as refusal:
        svm.tune(X, Y, memory_budget=1000, **grid)
    budget = int(re.search(r"(\d+) bytes", str(refusal.value))[1])
    assert budget < 4 * 600**2
    used, original = set(), Solver.solve

    def solve(self, *arguments):
        used.add(self)
        assert not any(other._whole or other._caches for other in used - {self})
        return original(self, *arguments)

    monkeypatch.setattr(Solver, "solve", solve)
    tight = svm.tune(X, Y, memory_budget=budget, **grid)
    np.testing.assert_allclose(svm.predict_proba(tight, X), svm.predict_proba(roomy, X), atol=5e-3)


def test_the_default_grid_follows_the_scale_and_ignores_the_offset_of_the_features(problem):
    X, Y = problem
    plain, moved = svm.tune(X, Y), svm.tune(100 * X + 1e4, Y)
    np.testing.assert_allclose(moved.results["gamma"] * 1e4, plain.results["gamma"])
    np.testing.assert_allclose(moved.results["C"], plain.results["C"])
    assert sorted(plain.results["rank"]) == list(range(1, 19))
    linear = [
        svm.tune(scale * X, Y, kernel=kernels.Linear(), class_weight=None).results for scale in (1, 100)
    ]
    np.testing.assert_allclose(linear[1]["C"] * 1e4, linear[0]["C"])
    assert np.isnan(linear[0]["gamma"]).all()


def test_sparse_precomputed_and_weightless_rows_give_the_same_model(problem):
    X, Y = problem
    exact = ONE | {"search_tol": 1e-3}
    expected = svm.predict_proba(svm.tune(X, Y, **exact), X)
    K, extra = rbf_kernel(X, gamma=0.2), np.r_[0:5, 0:120]
    weightless = svm.tune(X[extra], np.vstack([1 - Y[:5], Y]), sample_weight=np.arange(125) >= 5, **exact)
    for model, rows in (
        (svm.tune(sparse.csr_array(X), Y, **exact), X),
        (svm.tune(K, Y, kernel=kernels.Precomputed(), **exact | {"gamma": None}), K),
        (weightless, X),
    ):
        np.testing.assert_allclose(svm.predict_proba(model, rows), expected, atol=5e-3)


def test_folds_are_seeded_and_stratified(problem, fold_scores):
    X, Y = problem
    for seed in (1, 1, 2):
        svm.tune(X, Y, seed=seed, **ONE)
    first, again, other = (fold.held.tolist() for _, fold, _ in fold_scores[::3])
    assert first == again != other
    assert {Y[fold.held, 3].sum() for _, fold, _ in fold_scores} == {4}


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_a_group_stays_on_one_side(problem, fold_scores, cv):
    groups = np.array([f"site {row % 11}" for row in range(120)])
    svm.tune(*problem, cv=cv, groups=groups, **ONE)
    assert sorted(np.concatenate([fold.held for _, fold, _ in fold_scores])) == list(range(120))
    for _, fold, _ in fold_scores:
        assert not set(groups[fold.held]) & set(groups[fold.weights > 0])


@pytest.mark.parametrize("cv", [TimeSeriesSplit(2), RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)])
def test_a_splitter_need_not_partition_the_rows(problem, fold_scores, cv):
    X, Y = problem
    svm.tune(X, Y, cv=cv, search_tol=1e-3, **ONE)
    for (train, test), (_, _, scores) in zip(cv.split(X), fold_scores, strict=True):
        expected = libsvm_scores(X[train], Y[train], X[test], 0.2, 1.0, np.nan, np.ones(len(train)))
        np.testing.assert_allclose(scores, expected, atol=5e-3)


def test_fits_cut_short_on_folds_are_reported(problem):
    with pytest.warns(ConvergenceWarning) as caught:
        svm.tune(*problem, max_steps=2, **ONE)
    assert "12 fits on folds stopped at max_steps=2" in str(caught[0].message)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "auc"}, "metric is 'auc'"),
        ({"threshold_method": "best"}, "method is 'best'"),
        ({"C": []}, "C is empty"),
        ({"C": [1, -1]}, "C is -1"),
        ({"gamma": [0.1, "wide"]}, "gamma is 'wide'"),
        ({"gamma": 1, "kernel": kernels.Linear()}, "no gamma"),
        ({"class_weight": [None, "balanced"]}, "can be searched"),
        ({"cv": 1}, "cv is 1"),
        ({"cv": 121}, "120 rows cannot make 121 folds"),
        ({"cv": "3"}, "cv is '3'"),
        ({"cv": []}, "holds out no row"),
        ({"cv": [1, 2]}, "must be a pair"),
        ({"cv": [([0, 1], [1, 2])]}, "trains and tests on row 1"),
        ({"cv": [([0, 1], [120])]}, "from 0 to 119"),
        ({"cv": [([], [1])]}, "trains on no row"),
        ({"cv": [([0], [1])], "groups": range(120)}, "no effect"),
        ({"groups": [1, 2]}, "one value per row"),
        ({"groups": np.arange(120) % 2}, "2 groups cannot make 3 folds"),
        ({"search_tol": 0}, "search_tol is 0"),
        ({"early_dropping": "no"}, "early_dropping is 'no'"),
        ({"reduction": 0.1}, "reduction is 0.1"),
    ],
)
def test_bad_options_are_refused_by_name(problem, options, cause):
    with pytest.raises(ValueError, match=cause):
        svm.tune(*problem, **options)


@pytest.mark.one_layout
def test_coordinate_search_on_a_large_problem_finds_a_setting_near_the_grids_best(problem, monkeypatch):
    monkeypatch.setattr(coordinate_search, "_LEAST_ROWS", len(problem[1]))
    monkeypatch.setattr(coordinate_search, "_LEAST_CELLS", problem[1].size)
    searched, whole = (svm.tune(*problem, early_dropping=drop).results for drop in (True, False))
    assert (len(searched["C"]), len(whole["C"])) == (6, 18)
    assert len(set(searched["gamma"])) == 3
    tried, every = (
        [*map(str, zip(r["gamma"], r["C"], r["dec_alpha"], strict=True))] for r in (searched, whole)
    )
    assert len(set(tried) & set(every)) == 6
    assert whole["score"][every.index(tried[searched["rank"].argmin()])] > whole["score"].max() - 0.03
    assert len(svm.tune(*problem, C=[1, 2], class_weight=None).results["C"]) == 6  # a given grid is whole
