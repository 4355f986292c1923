import dataclasses
import os
import pickle
import signal
import tracemalloc

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import jaxml
from jaxml import elm, kernels, metrics, ridge
from jaxml.ridge import fitting, reading
from jaxml.ridge.examples import Examples, row_keys
from jaxml.ridge.plan import Size
from jaxml.ridge.settings import Settings
from jaxml.runtime.backend import THREADED, VMAPPED, Backend
from jaxml.selection import calibration
from jaxml.solvers import cholesky


@pytest.fixture(scope="module")
def model(problem):
    return ridge.train(problem.X, problem.Y)


def error(model, Y):
    return np.square(model.held_out - Y).sum()


@pytest.mark.parametrize("landmarks", [None, 50])
def test_no_neighbour_of_the_chosen_setting_is_better(problem, landmarks):
    X, Y, _ = problem
    model = ridge.train(X, Y, landmarks=landmarks)
    for wider, stronger in (2, 1), (0.5, 1), (1, 10**0.5), (1, 10**-0.5):
        kernel = dataclasses.replace(model.kernel, gamma=model.kernel.gamma * wider)
        other = ridge.train(X, Y, kernel=kernel, alpha=model.alpha * stronger, landmarks=landmarks)
        assert error(other, Y) > 0.999 * error(model, Y)


def test_the_search_ignores_the_scale_of_the_features(problem, model):
    scaled = ridge.train(1000 * problem.X, problem.Y)
    assert_allclose(scaled.held_out, model.held_out, atol=1e-3)


def test_thresholds_and_probabilities_come_from_the_held_out_scores(problem, model):
    X, Y, X_new = problem
    expected = jaxml.thresholds.tune(Y, model.held_out, method="global", min_labels=model.min_labels)
    assert_allclose(model.thresholds, expected, atol=1e-6)
    slope, intercept = model.calibration
    assert_allclose(expit(slope * model.held_out + intercept).mean(0), Y.mean(0), atol=0.01)
    assert metrics.micro_f1(Y, jaxml.predict(model, X)) > 0.8
    assert jaxml.predict_proba(model, X_new).shape == (40, 4)


def test_binning_hardly_moves_the_sigmoids():
    rng = np.random.default_rng(0)
    signs = rng.choice(np.int8([-1, 0, 1]), (1000, 4), p=[0.8, 0.1, 0.1])
    scores, weights = rng.normal(size=signs.shape) + signs, rng.uniform(0, 4, 1000)
    binned = calibration.fit(*calibration.binned(signs, scores, weights))
    assert_allclose(binned, calibration.fit(signs, scores, weights), atol=2e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_that_are_all_equal_score_the_means(problem, form):
    model = ridge.train(form(np.full((300, 6), 0.1)), problem.Y)
    assert model.kernel.gamma <= 2
    assert_allclose(jaxml.decision_function(model, problem.X_new), [problem.Y.mean(axis=0)] * 40, atol=1e-4)


def test_the_smallest_problem_is_learnt():
    X, Y = [[0], [1], [2], [3]], [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert_array_equal(jaxml.predict(ridge.train(X, Y), X), Y)


@pytest.mark.parametrize("landmarks", [None, 50])
def test_constant_labels_are_named_and_predicted_as_they_are(problem, fixed, landmarks):
    Y = np.c_[problem.Y[:, 0], np.zeros(300), np.ones(300), np.full(300, np.nan)]
    with pytest.warns(UserWarning, match="labels 1, 2, 3"):
        model = ridge.train(problem.X, Y, **fixed, landmarks=landmarks)
    assert (jaxml.predict(model, problem.X_new)[:, 1:] == [0, 1, 0]).all()
    assert_allclose(jaxml.predict_proba(model, problem.X_new)[:, 1:3], [[0, 1]] * 40, atol=0.01)
    assert np.isfinite(np.log(jaxml.predict_proba(model, problem.X_new))).all()
    fitted = jaxml.decision_function(model, problem.X)[:, 0]
    assert fitted.min() < 0 < 1 < fitted.max()
    assert (jaxml.predict(model, problem.X, top_k=1) == [0, 0, 1, 0]).all()
    assert (jaxml.predict(model, problem.X, top_k=2) == [1, 0, 1, 0]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "alpha is 0"),
        ({"sample_weight": np.full(300, 1e40)}, "would overflow float32"),
        ({"landmarks": 0}, "landmarks is 0"),
        ({"landmarks": "all"}, "landmarks is 'all'.*None for exact"),
        ({"landmarks": np.zeros((5, 2))}, "rows of 6 features"),
        ({"kernel": "rbf"}, "kernel is 'rbf'"),
        ({"kernel": lambda x, z: x[0] * z[1]}, "not symmetric"),
        ({"metric": "auc"}, "metric is 'auc'"),
        ({"groups": [0, 1]}, "one value per row"),
        ({"groups": np.zeros(300)}, "groups has one value"),
        ({"sample_weight": np.zeros(300)}, "Every sample_weight is zero"),
        ({"memory_budget": "100KiB"}, r"needs at least \d+ bytes"),
        ({"kernel": kernels.Sigmoid(gamma=1.0), "alpha": 0.1}, "not positive definite"),
        ({"kernel": kernels.Sigmoid(gamma=1.0), "landmarks": 50}, "not positive definite"),
        ({"kernel": kernels.RBF(0.01), "alpha": 1e-7}, 'raise alpha.*dtype="float64"'),
        ({"kernel": kernels.RBF(0.2), "alpha": 1e-9, "landmarks": 300}, 'raise alpha.*dtype="float64"'),
        ({"kernel": kernels.Precomputed(), "landmarks": 5}, "cannot use landmarks"),
        ({"kernel": kernels.Precomputed()}, "must be square"),
    ],
)
def test_bad_options_are_refused(problem, options, message):
    with pytest.raises(ValueError, match=message):
        ridge.train(problem.X, problem.Y, **options)


def test_bad_labels_are_refused(problem):
    for Y, message in [(2 * problem.Y, r"Y\[\d+, \d\] is 2"), (problem.Y[1:], "300 rows but Y has 299")]:
        for form in np.asarray, sparse.csr_array:
            with pytest.raises(ValueError, match=message):
                ridge.train(problem.X, form(Y))


@pytest.mark.parametrize("landmarks", [None, 50])
def test_a_small_alpha_is_right_or_refused(problem, landmarks):
    X, Y, X_new = problem
    solved = 0
    for alpha in 10.0 ** -np.arange(1, 9):
        options = {"kernel": kernels.RBF(0.02), "alpha": alpha, "landmarks": landmarks}
        try:
            scores = jaxml.decision_function(ridge.train(X, Y, **options), X_new)
        except ValueError:
            continue
        solved += 1
        assert_allclose(
            scores, jaxml.decision_function(ridge.train(X, Y, **options, dtype="float64"), X_new), atol=0.02
        )
    assert solved >= 2


def test_auto_follows_the_rows_the_labels_the_budget_and_the_device():
    def landmarks(rows, labels=10, patterns=1, budget=2**34, layout=THREADED, form=np.asarray):
        backend = dataclasses.replace(Backend.of(), budget=budget, layout=layout)
        size = Size(rows, labels, patterns, 8192, form(np.eye(20)), np.dtype("float32"), backend)
        return size.plan("auto").landmarks

    assert [landmarks(rows) for rows in (10, 8192, 30_000, 10**6, 10**8)] == [None, None, 4096, 2048, 1024]
    assert landmarks(20_000, form=sparse.csr_array) is None
    assert landmarks(30_000, layout=VMAPPED, budget=2**36) is None
    assert landmarks(30_000, labels=30_000) == 2048
    assert landmarks(30_000, patterns=100) == 1024
    assert landmarks(8192, budget=2**25) < 2048


def test_many_sparse_labels_stay_sparse(monkeypatch):
    rows, labels = 6000, 4000
    X = np.random.default_rng(0).normal(size=(rows, 6))
    Y = sparse.csr_array((np.ones(rows), (np.arange(rows), np.arange(rows) % labels)))
    monkeypatch.setattr("jaxml.ridge.plan.HELD_ROWS", 256)
    settings = Settings(np.dtype("float32"), Backend.of(), kernels.RBF(0.2), 1.0, 50)
    tracemalloc.start()
    try:
        fit = fitting.fit(Examples.of(X, reading.as_targets(Y, np.ones(rows))), settings)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert fit.expansion.coef.shape == (50, labels)
    assert peak < rows * labels


@pytest.mark.parametrize("options", [{}, {"top_k": 2}, {"top_k": 9}, {"threshold": 0.9, "min_labels": 2}])
def test_sparse_output_holds_the_same_labels(problem, model, options, monkeypatch):
    monkeypatch.setattr("jaxml.model.running._BLOCK_CELLS", 4 * 24)
    monkeypatch.setattr("jaxml.matrices.scoring.LOWEST_FULL_TILE", 1)
    found = jaxml.predict(model, problem.X_new, sparse_output=True, **options)
    assert_array_equal(found.toarray(), jaxml.predict(model, problem.X_new, **options))
    assert jaxml.predict(model, problem.X_new[:0], sparse_output=True, **options).shape == (0, 4)


def test_a_model_passes_through_jit_and_pickle(problem, model):
    scores = jaxml.decision_function(model, problem.X_new)
    assert_allclose(jax.jit(jaxml.decision_function)(model, problem.X_new), scores, atol=1e-5)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(jaxml.decision_function(copy, problem.X_new), scores)
    assert ridge.update(copy, problem.X_new[:1], [[1, 0, 0, 1]]).held_out.shape == (301, 4)


def test_the_top_level_functions_take_any_model(problem):
    X_new = problem.X_new
    state = elm.init(jax.random.key(0), 6, 4, n_hidden=32)
    assert_array_equal(jaxml.predict(state, X_new, top_k=2), elm.predict(state, X_new, top_k=2))
    with pytest.raises(ValueError, match="no probabilities"):
        jaxml.predict_proba(state, X_new)
    assert jaxml.decision_function(state, X_new, memory_budget="1GiB").shape == (len(X_new), 4)
    with pytest.raises(ValueError, match="model is a ndarray"):
        jaxml.predict(X_new, state)


def test_other_rows_and_settings_compile_nothing(problem, model, compilations):
    with compilations() as seen:
        ridge.train(problem.X[:270], problem.Y[:270], kernel=kernels.RBF(0.37), alpha=0.7)
    assert seen == []


@pytest.mark.parametrize("landmarks", [None, 140])
def test_ctrl_c_ends_a_fit(problem, fixed, ctrl_c, monkeypatch, landmarks):
    calls, original = [], cholesky._diagonal_tile

    def interrupted(*arguments):
        if not calls:
            os.kill(os.getpid(), signal.SIGINT)
        calls.append(1)
        return original(*arguments)

    monkeypatch.setattr(cholesky, "_diagonal_tile", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ridge.train(problem.X, problem.Y, landmarks=landmarks)
    assert len(calls) <= 3  # the search alone would make dozens


def test_progress_counts_the_rows(problem, fixed, capsys):
    ridge.train(problem.X, problem.Y, **fixed, progress=True)
    assert "300/300" in capsys.readouterr().err


def test_groups_that_leave_nothing_to_fit_on_are_refused(problem):
    X, groups = problem.X.copy(), np.arange(300) % 3
    with pytest.raises(ValueError, match="groups has one value"):
        ridge.train(X, problem.Y, groups=groups, sample_weight=groups == 1)
    X[:3] = 0
    with pytest.raises(ValueError, match="join all groups into one"):
        ridge.train(X, problem.Y, groups=groups)


def test_rows_that_differ_only_in_their_signs_are_not_taken_for_copies():
    signs = 2.0 * (np.arange(2**19)[:, None] >> np.arange(19) & 1) - 1
    assert len(np.unique(row_keys(signs))) == len(signs)
