import _thread
import functools
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from jaxml import kernels, metrics, svm
from jaxml.solvers import lanes
from tests.oracles import KERNELS, all_coefficients, documents, tagged, violation

LINE, HALVES = np.arange(4.0)[:, None], np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
X, Y = tagged()
exact = functools.partial(svm.train, kernel=kernels.RBF(0.5), dtype="float64", tol=1e-8)


def assert_same_scores(one, other, rows=X):
    np.testing.assert_allclose(
        svm.decision_function(one, rows), svm.decision_function(other, rows), atol=1e-6
    )


def test_constant_labels_rank_last_and_first_with_one_warning():
    labels = pd.DataFrame({"never": 0, "left": HALVES[:, 0], "always": 1})
    with pytest.warns(UserWarning, match="labels 'never', 'always'") as caught:
        model = svm.train(LINE, labels, kernel=kernels.Linear())
    assert [warning.filename for warning in caught] == [__file__]
    scores = svm.decision_function(model, [[-1e4], [1e4]])
    assert np.isfinite(scores).all()
    assert np.all(np.diff(scores) > 0)
    assert svm.predict(model, LINE).tolist() == labels.to_numpy().tolist()
    assert model.report.status.tolist() == ["constant", "converged", "constant"]


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("rows", [LINE, documents(rows=4)[0]])
def test_labels_with_no_positive_at_all_give_a_working_model(rows, value):
    with pytest.warns(UserWarning, match="labels 0, 1"):
        model = svm.train(rows, np.full((4, 2), value), min_labels=0)
    assert not svm.predict(model, rows).any()
    assert not jax.jit(svm.predict)(model, np.zeros((3, rows.shape[1]))).any()
    assert model.support.size == 0


def test_reversed_rows_and_an_offset_change_nothing():
    scores = svm.decision_function(svm.train(LINE, HALVES, kernel=kernels.RBF(1)), LINE)
    backwards = svm.train(LINE[::-1], HALVES[::-1], kernel=kernels.RBF(1))
    np.testing.assert_allclose(svm.decision_function(backwards, LINE), scores, atol=2e-3)
    shifted = svm.train(LINE + 1e4, HALVES, kernel=kernels.RBF(1))
    np.testing.assert_allclose(svm.decision_function(shifted, LINE + 1e4), scores, atol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.usefixtures("either_round")
def test_equal_rows_with_opposite_labels_end_at_once(dtype):
    model = svm.train([[0], [0], [1], [1]], [[1], [0], [1], [0]], C=1e10, tol=1e-15, dtype=dtype)
    assert model.report.objective[0] == -4e10  # every coefficient is at its bound
    assert model.report.steps[0] < 100
    assert np.isfinite(svm.decision_function(model, LINE)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_contradicting_copies_of_long_rows_cost_float32_no_accuracy(form):
    rows = (np.random.default_rng(0).random((100, 900)) < 0.6).astype(float)
    rows, y = np.vstack([rows, rows[:20]]), np.append(Y[:100, 0], 1 - Y[:20, 0])
    model = svm.train(form(rows), y[:, None], kernel=kernels.RBF(0.01), C=1e4)
    K = np.exp(-0.01 * np.square(rows[:, None] - rows).sum(axis=2))
    coef, signs = all_coefficients(model, 120)[:, 0].astype(np.float64), 2 * y - 1
    net = coef[:20] + coef[100:]  # the model holds each pair's sum, and one of the two is at its bound
    coef[:20] = 1e4 * signs[:20] + np.where(net * signs[:20] < 0, net, 0)
    coef[100:] = net - coef[:20]
    assert violation(K, signs, coef, model.bias[0], 1e4) <= 1e-3


def test_contradicting_copies_at_a_huge_c_leave_the_scores_exact():
    rows, labels = np.vstack([X[:60], X[:3]]), np.vstack([Y[:60], 1 - Y[:3]])
    narrow, wide = (
        svm.train(rows, labels, kernel=kernels.RBF(2), C=1e10, dtype=d) for d in ("float32", "float64")
    )
    assert narrow.report.converged.all()
    np.testing.assert_allclose(svm.decision_function(narrow, X), svm.decision_function(wide, X), atol=1e-2)


@pytest.mark.usefixtures("either_round")
def test_a_tol_below_float32_is_never_reported_as_reached():
    with pytest.warns(ConvergenceWarning, match='labels 0, 1, 2.*dtype="float64"'):
        model = svm.train(X, Y, kernel=kernels.RBF(0.3), C=100, tol=1e-9)
    assert set(model.report.status) == {"precision_limit"}
    assert not model.report.converged.any()
    K, coef = KERNELS["rbf"][1](X, X), all_coefficients(model, len(X))
    assert 1e-9 < violation(K, 2 * Y[:, 0] - 1, coef[:, 0], model.bias[0], 100) < 1e-3


@pytest.mark.usefixtures("either_round")
def test_max_steps_warns_with_the_labels(real_data):
    features, labels, _, _ = real_data("yeast")
    with pytest.warns(ConvergenceWarning, match="max_steps=5 for labels 0, 1, .* and 4 more"):
        model = svm.train(features, labels, max_steps=5)
    assert model.report.steps.tolist() == [5] * 14
    assert set(model.report.status) == {"max_steps"}


@pytest.mark.one_layout
def test_ctrl_c_stops_every_thread_after_its_current_call(monkeypatch, ctrl_c):
    calls, visit, first = [], lanes._turn, threading.Lock()

    def interrupting(*arguments):
        calls.append(1)
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        return visit(*arguments)

    monkeypatch.setattr(lanes, "_turn", interrupting)
    noise = np.random.default_rng(0).integers(2, size=(len(X), 20_000))
    with pytest.raises(KeyboardInterrupt):
        svm.train(X, noise, C=100)
    assert len(calls) < 10_000
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("jaxml")]


@pytest.mark.parametrize("gamma", ["scale", 1.0])
def test_features_far_from_the_origin_get_a_hint_at_scaling(gamma):
    with pytest.warns(UserWarning, match="[Ss]cale the features"):
        svm.train([[1, 99999], [2, 99999]], [[1], [0]], kernel=kernels.Polynomial(degree=2, gamma=gamma))


@pytest.mark.parametrize("data", [tagged, documents])
def test_weight_two_repeats_a_row_and_weight_zero_drops_it(data):
    rows, labels = data()
    weights = np.arange(120) % 3
    repeated = np.repeat(np.arange(120), weights)
    model, plain = exact(rows, labels, sample_weight=weights), exact(rows[repeated], labels[repeated])
    assert_same_scores(model, plain, rows)
    assert set(model.support) == set(repeated[plain.support])


def test_a_cost_changes_its_own_label_only_also_when_y_is_square():
    rows, square = X[:12], np.eye(12, dtype=int) + np.eye(12, k=1, dtype=int)
    costs = np.where(np.arange(12) == 4, 9.0, 1.0)
    change = svm.decision_function(exact(rows, square, class_weight=costs), rows)
    change -= svm.decision_function(exact(rows, square), rows)
    assert np.flatnonzero(np.abs(change).max(axis=0) > 1e-9).tolist() == [4]


@pytest.mark.parametrize("by_name", [{"b": 5}, pd.Series({"c": 1, "a": 1, "b": 5})])
def test_costs_can_be_given_by_label_name(by_name):
    named = pd.DataFrame(Y, columns=list("abc"))
    assert_same_scores(exact(X, named, class_weight=by_name), exact(X, Y, class_weight=[1, 5, 1]))


def test_an_unknown_cell_drops_its_row_for_that_label_only():
    partial = Y.astype(float)
    partial[:30, 1] = np.nan
    model = exact(X, partial)
    scores = svm.decision_function(model, X)
    np.testing.assert_allclose(scores[:, 1], svm.decision_function(exact(X[30:], Y[30:]), X)[:, 1], atol=1e-6)
    np.testing.assert_allclose(scores[:, 0], svm.decision_function(exact(X, Y), X)[:, 0], atol=1e-6)
    wrong = (svm.predict(model, X) != partial)[~np.isnan(partial)]
    assert metrics.evaluate(partial, svm.predict(model, X))["hamming_loss"] == pytest.approx(wrong.mean())


@pytest.mark.parametrize(
    "labels",
    [
        2 * Y - 1,
        Y.astype(bool),
        Y.tolist(),
        sparse.csr_matrix(Y),
        jnp.asarray(Y),
        pd.DataFrame(Y, dtype="Int8"),
    ],
)
def test_every_spelling_of_the_labels_gives_the_same_model(labels):
    assert_same_scores(exact(X, labels), exact(X, Y))


def test_the_model_is_independent_of_its_input_and_of_global_settings():
    rows, labels = X.astype(np.float32), Y.copy()
    model = svm.train(rows, labels, kernel=kernels.Polynomial(), dtype="float64")
    before = svm.decision_function(model, X)
    np.testing.assert_array_equal(rows, X.astype(np.float32))
    rows[:], labels[:], model.dual_coef[:], model.report.gap[:] = 0, 0, 0, 9
    np.testing.assert_array_equal(svm.decision_function(model, X), before)
    assert model.report.gap.max() <= 1e-3
    assert jnp.zeros(1).dtype == np.float32


def test_the_report_counts_each_label():
    model = svm.train(X, Y)
    report = model.report
    assert report.n_positive.tolist() == Y.sum(axis=0).tolist()
    assert report.n_support.tolist() == (model.dual_coef != 0).sum(axis=0).tolist()
    assert np.all(np.diff(model.support) > 0)
    assert (model.dual_coef != 0).any(axis=1).all()
    assert report.device == jax.devices()[0].device_kind
    assert str(report).count("converged") == 3


@pytest.mark.parametrize("data", [tagged, documents])
def test_another_c_gamma_or_tol_compiles_nothing(data, compilations):
    rows, labels = data(rows=131, features=7 if data is tagged else 5000)
    svm.train(rows, labels, kernel=kernels.RBF(0.5))
    with compilations() as seen:
        svm.train(rows, labels[:, ::-1], kernel=kernels.RBF(2), C=30, tol=1e-2, max_steps=10**6)
    assert seen == []


def test_progress_goes_to_standard_error_when_asked(capsys):
    svm.train(X, Y)
    assert capsys.readouterr() == ("", "")
    svm.train(X, Y, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "3/3" in err


def with_cell(value):
    return np.where(np.arange(4)[:, None] == 2, value, LINE)


@pytest.mark.parametrize(
    ("rows", "labels", "options", "cause"),
    [
        (with_cell(np.nan), HALVES, {}, r"X\[2, 0\] is NaN"),
        (sparse.csr_array(with_cell(-np.inf)), HALVES, {}, r"X\[2, 0\] is -inf"),
        (with_cell(1e40), HALVES, {}, "too large for float32"),
        (with_cell(1e30), HALVES, {"kernel": kernels.RBF(1)}, "overflows float32"),
        (with_cell(1e9), HALVES, {"kernel": kernels.Polynomial(gamma=1)}, "overflows float32"),
        (LINE, HALVES, {"kernel": lambda x, z: jnp.sqrt(1 - jnp.abs(x - z).sum())}, "NaN"),
        (LINE[:0], HALVES[:0], {}, "at least one row"),
        (LINE[:3], HALVES, {}, "X has 3 rows but Y has 4"),
        (LINE[:, 0], HALVES, {}, "reshape"),
        (LINE, HALVES[:, 0], {}, "indicator matrix"),
        (LINE.astype(str), HALVES, {}, "real numbers"),
        (LINE + 1j, HALVES, {}, "real numbers"),
        (LINE, 2 * HALVES, {}, r"Y\[0, 0\] is 2"),
        (LINE, HALVES - [1, 0], {}, "both -1 and 0"),
        (LINE, HALVES, {"C": 0}, "C is 0"),
        (LINE, HALVES, {"C": np.inf}, "C is inf"),
        (LINE, HALVES, {"C": 1e300, "sample_weight": 1e300}, "overflows"),
        (LINE, HALVES, {"tol": -1}, "tol is -1"),
        (LINE, HALVES, {"max_steps": 0}, "max_steps is 0"),
        (LINE, HALVES, {"min_labels": -1}, "min_labels is -1"),
        (LINE, HALVES, {"dtype": "float16"}, "dtype is 'float16'"),
        (LINE, HALVES, {"sample_weight": [1, 1, -1, 1]}, r"sample_weight\[2\] is -1"),
        (LINE, HALVES, {"sample_weight": np.zeros(4)}, "Every sample_weight is zero"),
        (LINE, HALVES, {"sample_weight": [1, 1]}, "one value per row"),
        (LINE, HALVES, {"class_weight": [1, 1, 1, 1]}, "one value per label"),
        (LINE, HALVES, {"class_weight": {0: 1, 1: 5}}, "not label names"),
        (LINE, HALVES, {"class_weight": "even"}, "balanced"),
        (LINE, HALVES, {"kernel": kernels.Precomputed()}, "must be square"),
        (np.tri(4), HALVES, {"kernel": kernels.Precomputed()}, "not symmetric"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, labels, options, cause):
    with pytest.raises(ValueError, match=cause):
        svm.train(rows, labels, **options)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, z: x @ z + x[0] * z[1], "not symmetric"),
        (lambda x, z: np.exp(-np.linalg.norm(x - z)), "cannot trace"),
        (lambda x, z: 1.0 if x[0] == z[0] else 0.0, "cannot trace"),
    ],
)
def test_a_function_that_cannot_be_a_kernel_is_refused(function, cause):
    with pytest.raises(ValueError, match=cause):
        svm.train(X, Y, kernel=function)


def test_the_callers_strict_rules_do_not_reach_the_solver():
    expected = svm.decision_function(svm.train(X, Y), X)
    with (
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.transfer_guard("disallow"),
    ):
        np.testing.assert_array_equal(svm.decision_function(svm.train(X, Y), X), expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_outlier_is_warned_of_and_spoils_no_other_row(form):
    rows = X.copy()
    rows[0, 0] = 99999
    with pytest.warns(UserWarning, match='far from the rest.*dtype="float64"'):
        narrow = svm.train(form(rows), Y, kernel=kernels.RBF(0.3))
    wide = svm.train(rows, Y, kernel=kernels.RBF(0.3), dtype="float64")
    np.testing.assert_allclose(svm.decision_function(narrow, X), svm.decision_function(wide, X), atol=1e-2)
