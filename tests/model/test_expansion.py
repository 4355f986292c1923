"""NumPy's scores of a kernel model, against float64 algebra."""

import math

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import jaxml
from jaxml import kernels, svm
from jaxml.kernels.distances import ByDifferences
from jaxml.model import expansion


def chi_squared(A, B):
    sums = A[:, None] + B
    return np.exp(-0.3 * ((A[:, None] - B) ** 2 / np.where(sums > 0, sums, 1)).sum(axis=2))


FORMULAS = {
    kernels.RBF(0.3): lambda A, B: np.exp(-0.3 * cdist(A, B, "sqeuclidean")),
    kernels.Exponential(0.3): lambda A, B: np.exp(-0.3 * cdist(A, B)),
    kernels.Laplacian(0.3): lambda A, B: np.exp(-0.3 * cdist(A, B, "cityblock")),
    kernels.ChiSquared(0.3): chi_squared,
    kernels.Linear(): lambda A, B: A @ B.T,
    kernels.Polynomial(gamma=0.3, degree=2, coef0=1.0): lambda A, B: (0.3 * A @ B.T + 1) ** 2,
    kernels.Sigmoid(gamma=0.05): lambda A, B: np.tanh(0.05 * A @ B.T),
}


@pytest.fixture(autouse=True)
def numpy_in_small_parts(monkeypatch):
    monkeypatch.setattr(expansion, "_VALUES_AT_ONCE", 500)
    monkeypatch.setattr(expansion.Expansion, "numpy_rows", math.inf)


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.random((100, 6)) * (rng.random((100, 6)) < 0.7)
    return X[:60], X[:60, :2] + 0.2 * rng.normal(size=(60, 2)) > 0.4, X[60:]


def expected(model, K):
    return K[:, model.support] @ model.dual_coef.astype(np.float64) + model.bias


@pytest.mark.parametrize("kernel", FORMULAS, ids=repr)
@pytest.mark.parametrize("trained_on", [np.asarray, sparse.csr_array])
def test_each_kernel_scores_dense_and_sparse_rows(rows, kernel, trained_on):
    X, Y, new = rows
    model = svm.train(trained_on(X), Y, kernel=kernel)
    for form in np.asarray, sparse.csr_array:
        found = jaxml.decision_function(model, form(new))
        np.testing.assert_allclose(found, expected(model, FORMULAS[kernel](new, X)), atol=2e-5)


def test_a_precomputed_kernel_is_looked_up(rows):
    X, Y, new = rows
    model = svm.train(X @ X.T, Y, kernel=kernels.Precomputed())
    for form in np.asarray, sparse.csr_array:
        found = jaxml.decision_function(model, form(new @ X.T))
        np.testing.assert_allclose(found, expected(model, new @ X.T), atol=2e-5)


def test_features_that_very_wide_training_rows_lack_still_count_in_distances(rows):
    X = sparse.random_array((100, 5000), density=0.003, rng=np.random.default_rng(0), format="csr")
    model = svm.train(X[:60], rows[1], kernel=kernels.RBF(0.3))
    assert model._scorer.centring.width < 1000
    K = FORMULAS[kernels.RBF(0.3)](X[60:].toarray(), X[:60].toarray())
    np.testing.assert_allclose(jaxml.decision_function(model, X[60:]), expected(model, K), atol=2e-5)


def test_rows_in_clusters_far_apart_keep_their_digits(rows):
    X, Y, new = rows
    X, new = (part + 100 * (np.arange(len(part)) % 2)[:, None] for part in (X, new))
    model = svm.train(X, Y, kernel=kernels.RBF(0.3))
    assert isinstance(model._scorer._formula, ByDifferences)
    K = FORMULAS[kernels.RBF(0.3)](new, X)
    np.testing.assert_allclose(jaxml.decision_function(model, new), expected(model, K), atol=5e-5)
