import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

import jaxml
from jaxml import kernels, ridge

TOLERANCES = [("float32", 2e-3), ("float64", 1e-7)]


@pytest.mark.parametrize("layout", ["threaded", "vmapped"], indirect=True)
@pytest.mark.parametrize(("dtype", "tolerance"), TOLERANCES)
def test_scores_are_those_of_kernel_ridge(sized, dtype, tolerance, layout):
    X, Y, X_new = sized(1100 if dtype == "float32" else 300)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(X))
    mean = np.average(Y, axis=0, weights=weights)
    peer = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.2).fit(X, Y - mean, weights)
    model = ridge.train(X, Y, kernel=kernels.RBF(0.2), alpha=0.1, sample_weight=weights, dtype=dtype)
    scores = jaxml.decision_function(model, X_new)
    assert (model.landmarks, model.alpha, scores.dtype) == (None, 0.1, dtype)
    assert_allclose(scores, peer.predict(X_new) + mean, atol=tolerance, rtol=0)


@pytest.mark.parametrize("layout", ["threaded", "vmapped"], indirect=True)
@pytest.mark.parametrize(("dtype", "tolerance"), TOLERANCES)
def test_scores_with_landmarks_are_those_of_nystroem_and_ridge(sized, dtype, tolerance, layout):
    X, Y, X_new = sized(1100 if dtype == "float32" else 300)
    features = Nystroem(gamma=0.2, n_components=len(X) // 2, random_state=0).fit(X)
    peer = Ridge(0.1, fit_intercept=False).fit(features.transform(X), Y - Y.mean(axis=0))
    model = ridge.train(X, Y, kernel=kernels.RBF(0.2), alpha=0.1, landmarks=features.components_, dtype=dtype)
    expected = peer.predict(features.transform(X_new)) + Y.mean(axis=0)
    assert model.landmarks == len(X) // 2
    assert_allclose(jaxml.decision_function(model, X_new), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (kernels.Exponential(0.3), lambda A, B: np.exp(-0.3 * cdist(A, B))),
        (kernels.Linear(), lambda A, B: A @ B.T),
        (lambda x, z: 1 / (1 + ((x - z) ** 2).sum()), lambda A, B: 1 / (1 + cdist(A, B, "sqeuclidean"))),
    ],
    ids=["exponential", "linear", "custom"],
)
def test_any_kernel_works_and_so_does_its_matrix(problem, kernel, formula):
    X, Y, X_new = problem.X + 1, problem.Y, problem.X_new + 1
    K, K_new, mean = formula(X, X), formula(X_new, X), Y.mean(axis=0)
    expected = KernelRidge(alpha=0.5, kernel="precomputed").fit(K, Y - mean).predict(K_new) + mean
    model = ridge.train(X, Y, kernel=kernel, alpha=0.5, dtype="float64")
    given = ridge.train(K, Y, kernel=kernels.Precomputed(), alpha=0.5, dtype="float64")
    assert_allclose(jaxml.decision_function(model, X_new), expected, atol=1e-7)
    assert_allclose(jaxml.decision_function(given, K_new), expected, atol=1e-7)
    assert_allclose(given.held_out, model.held_out, atol=1e-7)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-9)])
def test_held_out_scores_equal_refits_at_any_weight(problem, fixed, oracle, Z, dtype, tolerance):
    X, Y, weights = problem.X[:12], problem.Y[:12], np.array([0, 0.1, 9, 1, 1, 2, 0, 1, 0.5, 1, 3, 1])
    Y, Z = np.c_[Y[:, :2], np.arange(12) % 2, np.arange(12) % 3 == 1], None if Z is None else Z[:5]
    model = ridge.train(X, Y, **fixed | {"dtype": dtype}, landmarks=Z, sample_weight=weights)
    expected = [oracle(X, Y, X[[i]], Z=Z, weights=weights, without=[i])[0] for i in range(12)]
    assert_allclose(model.held_out, expected, atol=tolerance)


def test_groups_copies_and_unknown_cells_are_exact_together(problem, fixed, oracle, Z):
    rng = np.random.default_rng(1)
    X, Y, weights = problem.X.copy(), problem.Y.copy(), rng.choice([0, 0.5, 1, 4], 300)
    groups = np.r_[np.zeros(150, int), 1 + np.arange(150) // 3]  # the first spans tiles
    X[299] = X[150]  # which joins their groups
    Y[rng.random(300) < 0.3, :2] = np.nan
    Y[rng.random(300) < 0.6, 2] = np.nan
    model = ridge.train(X, Y, **fixed, landmarks=Z, sample_weight=weights, groups=groups)
    expected = oracle(X, Y, problem.X_new, Z=Z, weights=weights)
    assert_allclose(jaxml.decision_function(model, problem.X_new), expected, atol=1e-7)
    for rows in np.arange(150), np.r_[150:153, 297:300], np.r_[153:156], np.r_[210:213]:
        expected = oracle(X, Y, X[rows], Z=Z, weights=weights, without=rows)
        assert_allclose(model.held_out[rows], expected, atol=1e-7)


def test_a_sample_is_held_out_past_the_stated_size(problem, fixed, oracle, Z, small_samples):
    X, Y = np.r_[problem.X[:150], problem.X[:150]], problem.Y
    model = ridge.train(X, Y, **fixed, landmarks=Z)
    rows = model.held_out_rows
    assert model.held_out.shape == (100, 4)
    assert_array_equal(rows[:50] + 150, rows[50:])
    for i in 0, 31, 99:
        expected = oracle(X, Y, X[rows[[i]]], Z=Z, without=[rows[i] % 150, rows[i] % 150 + 150])
        assert_allclose(model.held_out[[i]], expected, atol=1e-7)


def test_a_group_too_large_for_the_sample_is_still_never_seen(problem, fixed, small_samples, monkeypatch):
    monkeypatch.setattr("jaxml.ridge.sampling.LARGEST_GROUP", 30)
    X, Y, _ = problem
    groups = np.arange(300) // 60
    model = ridge.train(X, Y, **fixed, landmarks=X[:50], groups=groups)
    rows = model.held_out_rows
    group = groups == groups[rows[0]]
    shuffled = Y.copy()
    for part in np.isin(np.arange(300), rows), ~np.isin(np.arange(300), rows):  # the means stay
        shuffled[group & part] = Y[group & part][::-1]
    other = ridge.train(X, shuffled, **fixed, landmarks=X[:50], groups=groups)
    assert_array_equal(np.bincount(groups[rows])[np.unique(groups[rows])], [30] * 4)
    assert_allclose(other.held_out[group[rows]], model.held_out[group[rows]], atol=1e-9)
    assert np.abs(other.held_out - model.held_out).max() > 0.01


@pytest.mark.parametrize("landmarks", [None, 50])
def test_the_form_and_the_order_of_the_rows_do_not_matter(problem, fixed, landmarks):
    X, Y, X_new = problem
    model = ridge.train(X, Y, **fixed, landmarks=landmarks)
    other = ridge.train(sparse.csr_array(X[::-1]), sparse.csc_matrix(Y[::-1]), **fixed, landmarks=landmarks)
    assert_allclose(jaxml.decision_function(other, X_new), jaxml.decision_function(model, X_new), atol=1e-9)
    assert_allclose(other.held_out[::-1], model.held_out, atol=1e-9)


def test_weights_repeat_and_drop_rows_also_in_the_search(problem):
    X, Y, X_new = problem
    counts = np.random.default_rng(2).integers(0, 3, 300)
    weighted = ridge.train(X, Y, sample_weight=counts, dtype="float64")
    repeated = ridge.train(X.repeat(counts, axis=0), Y.repeat(counts, axis=0), dtype="float64")
    assert_allclose(*(jaxml.decision_function(model, X_new) for model in (weighted, repeated)), atol=1e-7)


def test_an_offset_changes_nothing(problem, fixed, oracle):
    X, Y, X_new = problem
    model = ridge.train(X + 10000, Y, **fixed | {"dtype": "float32"})
    assert_allclose(jaxml.decision_function(model, X_new + 10000), oracle(X, Y, X_new), atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), TOLERANCES)
def test_landmarks_that_add_nothing_change_nothing(problem, fixed, oracle, dtype, tolerance):
    X, Y, X_new = problem
    model = ridge.train(X, Y, **fixed | {"dtype": dtype}, landmarks=X[np.arange(140) % 20])
    assert_allclose(jaxml.decision_function(model, X_new), oracle(X, Y, X_new, Z=X[:20]), atol=tolerance)
    model = ridge.train(X, Y, kernel=kernels.Linear(), alpha=1.0, landmarks=140, dtype=dtype)
    expected = Ridge(fit_intercept=False).fit(X, Y - Y.mean(axis=0)).predict(X_new) + Y.mean(axis=0)
    assert_allclose(jaxml.decision_function(model, X_new), expected, atol=tolerance)
