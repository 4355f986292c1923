import _thread
import re
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from jaxml import kernels, metrics, svm
from jaxml.matrices.training import TrainingData
from jaxml.reduction.batches import Batcher
from jaxml.runtime import limits
from jaxml.runtime.backend import Backend
from jaxml.runtime.progress import no_tick
from jaxml.solvers.runs import Outcome, Stop
from jaxml.solvers.solver import Solver
from jaxml.svm import fitters

GAMMA, C, SMALL = 0.3, 2.0, {"group_size": 120, "block_size": 60}
SPACE = {"kernel": kernels.RBF(GAMMA), "dtype": "float64"}
SETTINGS = {**SPACE, "C": C, "tol": 1e-7}
CLOSE = 1e-4  # LIBSVM keeps its kernel values in float32


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = 3 * rng.random((960, 3))
    scores = np.sin(X @ rng.standard_normal((3, 4))) + 0.3 * rng.standard_normal((960, 4))
    Y = (scores > np.quantile(scores, [0.5, 0.97, 0.7, 0.9], axis=0).diagonal()).astype(float)
    Y[rng.random(960) < 0.2, 2] = np.nan
    return X, Y, rng.uniform(0.2, 3, 960) * (np.arange(960) % 40 != 7)


def libsvm(X, Y, weights, class_weight=lambda y, w: None):
    """Scores on X, with one column of weights for each label."""
    columns = []
    for y, w in zip(Y.T, weights.T, strict=True):
        used = (w > 0) & ~np.isnan(y)
        svc = SVC(C=C, gamma=GAMMA, tol=1e-7, class_weight=class_weight(y[used], w[used]))
        columns.append(svc.fit(X[used], y[used], sample_weight=w[used]).decision_function(X))
    return np.column_stack(columns)


def assert_matches_libsvm_on_its_rows(data, reduction, **options):
    X, Y, w = data
    found = reduction(X, Y, sample_weight=w, **SPACE)
    model = svm.train(X, Y, sample_weight=w, reduction=reduction, **SETTINGS, **options)
    np.testing.assert_allclose(
        svm.decision_function(model, X), libsvm(X, Y, found.beta.toarray()), atol=CLOSE
    )
    assert model.report.converged.all()
    assert (model.report.n_rows == found.n_rows).all()
    np.testing.assert_allclose(model.report.residual, found.residual)
    return model


@pytest.mark.parametrize("size", [{"keep": 0.2}, {"max_rows": 12}, {"epsilon": 0.05}], ids=str)
def test_the_weighted_problem_matches_libsvm_on_the_same_rows_and_weights(data, size):
    model = assert_matches_libsvm_on_its_rows(data, svm.ExtremePoints(**size, **SMALL))
    assert "residual" in str(model.report)


@pytest.mark.one_layout
def test_labels_that_outnumber_the_threads_reuse_a_matrix_in_several_tiles(data, monkeypatch):
    X, Y, w = data
    monkeypatch.setattr("jaxml.svm.subsets._TILE", (16, 48))
    more = np.column_stack([Y, np.random.default_rng(1).random((960, 8)) < np.linspace(0.01, 0.08, 8)])
    assert_matches_libsvm_on_its_rows((X, more, w), svm.ExtremePoints(keep=0.2, **SMALL))


def test_labels_that_share_a_matrix_in_groups_give_the_same_model(data, monkeypatch):
    monkeypatch.setattr(Backend, "forced_layout", replace(Backend.of().layout, labels_per_matrix=2))
    assert_matches_libsvm_on_its_rows(data, svm.ExtremePoints(max_rows=60, **SMALL))


@pytest.mark.parametrize(
    "size",
    [{"keep": 1}, {"max_rows": 10**12}, *({"polish": True} | s for s in ({"keep": 0.2}, {"max_rows": 12}))],
    ids=str,
)
def test_keeping_everything_or_polishing_gives_the_exact_model(data, size):
    X, Y, w = data
    reduction = svm.ExtremePoints(**size, **SMALL)
    model = svm.train(X, Y, sample_weight=w, class_weight=[3] * 4, reduction=reduction, **SETTINGS)
    exact = libsvm(X, Y, np.tile(w[:, None], 4), lambda y, w: {1: 3})
    np.testing.assert_allclose(svm.decision_function(model, X), exact, atol=CLOSE)
    assert model.report.converged.all()


def test_polishing_starts_from_feasible_coefficients_near_the_exact_ones(data, monkeypatch):
    X, Y, w = data
    solve, starts = Solver.solve, []

    def spy(self, tasks, *rest):
        starts.extend(task for make in tasks if (task := make()).start is not None)
        return solve(self, tasks, *rest)

    monkeypatch.setattr(Solver, "solve", spy)
    reduction = svm.ExtremePoints(keep=0.2, polish=True, **SMALL)
    model = svm.train(X, Y[:, :1], sample_weight=w, reduction=reduction, **SETTINGS)
    ((problem, (rows, coef), _),) = starts
    start, exact = np.zeros((2, len(X)))
    start[np.flatnonzero(w)[rows]], exact[model.support] = coef, model.dual_coef[:, 0]
    assert abs(coef.sum()) < 1e-9
    assert (problem.lower[rows] <= coef).all()
    assert (coef <= problem.upper[rows]).all()
    assert abs(start - exact).sum() < 0.7 * abs(exact).sum()


def dec(negatives, positives):
    return {1: max(1, negatives / (2 * positives))}


@pytest.mark.parametrize(
    ("class_weight", "costs"),
    [
        (svm.DEC(2.0), lambda y, beta: dec(beta @ (y == 0), beta @ (y == 1))),
        (svm.DEC(2.0, "representatives"), lambda y, beta: dec(sum(y == 0), sum(y == 1))),
        ("balanced", lambda y, beta: {c: beta.sum() / (2 * beta @ (y == c)) for c in (0, 1)}),
    ],
    ids=["training", "representatives", "balanced"],
)
def test_class_weights_act_on_the_reduced_problem(data, class_weight, costs):
    X, Y, w = data
    reduction = svm.ExtremePoints(keep=0.2, **SMALL)
    beta = reduction(X, Y, sample_weight=w, **SPACE).beta.toarray()
    model = svm.train(X, Y, sample_weight=w, class_weight=class_weight, reduction=reduction, **SETTINGS)
    np.testing.assert_allclose(svm.decision_function(model, X), libsvm(X, Y, beta, costs), atol=5 * CLOSE)


def test_sparse_and_precomputed_input_train_the_same_model(data):
    X, Y, w = data
    options = {**SETTINGS, "sample_weight": w, "reduction": svm.ExtremePoints(keep=0.2, **SMALL)}
    expected = svm.decision_function(svm.train(X, Y, **options), X)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((960, 5000))], format="csr")
    for Z, kernel in ((wide, SPACE["kernel"]), (rbf_kernel(X, gamma=GAMMA), kernels.Precomputed())):
        model = svm.train(Z, Y, **options | {"kernel": kernel})
        np.testing.assert_allclose(svm.decision_function(model, Z), expected, atol=1e-5)


@pytest.mark.parametrize("polish", [False, True])
@pytest.mark.one_layout
def test_constant_and_unknown_labels_are_named_and_spoil_no_other(data, polish):
    X, Y, _ = data
    options = {**SETTINGS, "reduction": svm.ExtremePoints(keep=0.2, polish=polish, **SMALL)}
    with pytest.warns(UserWarning, match="Only one class"):
        model = svm.train(X, np.column_stack([Y, np.tile([0, 1, np.nan], (960, 1))]), **options)
    scores = svm.decision_function(model, X)
    assert (np.sign(scores[:, 4:]) == [-1, 1, -1]).all()
    np.testing.assert_allclose(scores[:, :4], svm.decision_function(svm.train(X, Y, **options), X), atol=1e-5)


def test_one_reduction_serves_many_values_of_c_and_held_out_rows_reach_nothing(data):
    X, Y, w = data
    reduction, held_out = svm.ExtremePoints(keep=0.2, **SMALL), np.arange(960) % 3 == 0

    def outcomes(weights) -> list[Outcome]:
        checked = TrainingData.check(X, Y, weights, "float64", Backend.of())
        fitter = fitters.Fitter.of(checked, SPACE["kernel"], Stop(1e-7, 10**7), reduction)
        fold = fitters.Fold(weights * ~held_out, np.flatnonzero(held_out))
        return [o for C in (1, 8) for o in fitter.fit(fitters.Setting(C, svm.DEC()), no_tick, fold).outcomes]

    plain, heavy = outcomes(w + 1), outcomes(w + 1 + 50 * held_out)
    for first, second in zip(plain, heavy, strict=True):
        assert not held_out[first.support].any()
        assert first.objective == pytest.approx(second.objective, rel=1e-9)
    assert all(high.objective < low.objective for low, high in zip(plain[:4], plain[4:], strict=True))


def test_other_labels_and_settings_compile_nothing_and_a_repeat_is_identical(data, compilations):
    X, Y, _ = data
    reduction = svm.ExtremePoints(keep=0.2, **SMALL)
    first = svm.train(X, Y, reduction=reduction, **SETTINGS)
    with compilations() as seen:
        svm.train(X, 1 - Y[::-1, :3], reduction=reduction, kernel=kernels.RBF(1.0), C=5, dtype="float64")
        again = svm.train(X, Y, reduction=reduction, **SETTINGS)
    assert not seen
    np.testing.assert_array_equal(first.dual_coef, again.dual_coef)


@pytest.mark.slow
@pytest.mark.one_layout  # it watches the host
@pytest.mark.parametrize("size", [{"keep": 0.8}, {"keep": 0.2, "polish": True}], ids=str)
def test_the_budget_that_a_refusal_names_is_enough_and_is_kept(data, size):
    X, Y, w = data
    options = {**SETTINGS, "sample_weight": w, "reduction": svm.ExtremePoints(**size, **SMALL)}
    with pytest.raises(ValueError, match=r"needs at least \d+ bytes") as refusal:
        svm.train(X, Y, memory_budget=1000, **options)
    needed = int(re.search(r"(\d+) bytes", str(refusal.value))[1])
    assert needed < 8 * 750**2  # so kernel rows are computed on demand
    tight = svm.train(X, Y, memory_budget=needed, **options)
    expected = svm.decision_function(svm.train(X, Y, **options), X)
    np.testing.assert_allclose(svm.decision_function(tight, X), expected, atol=1e-5)
    tracemalloc.start()
    try:
        svm.train(X, Y, memory_budget=needed, **options)
        assert tracemalloc.get_traced_memory()[1] <= needed
    finally:
        tracemalloc.stop()


@pytest.mark.one_layout
def test_progress_covers_both_stages(data, capsys):
    X, Y, _ = data
    svm.train(X, Y, reduction=svm.ExtremePoints(keep=0.2, polish=True, **SMALL), progress=True, **SETTINGS)
    assert re.search(r"Reducing: 100%.*960/960.*Training: 100%.*4/4", capsys.readouterr().err, re.DOTALL)


def test_ctrl_c_stops_the_reduction_and_leaves_no_thread(data, monkeypatch, ctrl_c):
    X, Y, _ = data
    reduce, calls, threads = Batcher.reduce, [], set(threading.enumerate())

    def interrupted(*arguments):
        calls.append(turn := object())
        if calls[0] is turn:
            _thread.interrupt_main()
        threading.Event().wait(0.1)
        return reduce(*arguments)

    monkeypatch.setattr(Batcher, "reduce", interrupted)
    monkeypatch.setattr(limits, "cores", lambda: 2)
    with pytest.raises(KeyboardInterrupt):
        svm.train(X, Y, reduction=svm.ExtremePoints(keep=0.2, block_size=2), **SETTINGS)
    for thread in set(threading.enumerate()) - threads:  # one that was just starting ends by itself
        thread.join(30)
    assert set(threading.enumerate()) <= threads
    assert len(calls) < 30  # of 60 stacks


def test_anything_but_extreme_points_is_refused_as_a_reduction(data):
    with pytest.raises(ValueError, match=r"reduction is 0\.1\. Pass None or"):
        svm.train(*data[:2], reduction=0.1)


@pytest.mark.slow
def test_a_fifth_of_yeast_ranks_labels_nearly_as_well_as_all_of_it(real_data):
    X, Y, X_test, Y_test = real_data("yeast")

    def average_precision(reduction):
        model = svm.train(X, Y, kernel=kernels.RBF(1 / 16), reduction=reduction)
        scores = svm.decision_function(model, X_test)
        return metrics.evaluate(Y_test, svm.predict(model, X_test), scores)["average_precision"]

    assert average_precision(svm.ExtremePoints(keep=0.2)) > average_precision(None) - 0.01
