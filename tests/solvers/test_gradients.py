"""Derivatives through the solver, against central differences of LIBSVM's and of float64 solutions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from jaxml import svm
from tests.oracles import tagged

pytestmark = pytest.mark.one_layout
X, _ = tagged(40)
X[1] = X[0]  # equal rows make the free rows' matrix singular
SIGNS = np.where(X[:, 0] + np.sin(9 * X[:, 1]) > np.median(X[:, 0] + np.sin(9 * X[:, 1])), 1.0, -1.0)
DISTANCES, MIX = cdist(X, X, "sqeuclidean"), np.random.default_rng(0).normal(size=40)


def outputs(parameters, tol=1e-10):
    """Of gamma, C, and a further factor on the box of every third pair of rows."""
    gamma, C, factor = parameters
    signs = SIGNS.copy()  # JAX remembers an array at the precision in which it first met it
    K, box = jnp.exp(-gamma * DISTANCES.copy()), C * signs * jnp.where(np.arange(40) // 2 % 3 == 0, factor, 1)
    fit = svm.solve_dual(K, signs, jnp.minimum(box, 0), jnp.maximum(box, 0), tol=tol)
    return jnp.stack([MIX.copy() @ (K @ fit.coef), fit.bias, fit.objective])


def differences(function, point, step=1e-5):
    steps = np.diag(step * point)
    return np.column_stack([(function(point + h) - function(point - h)) / (2 * h.sum()) for h in steps])


@pytest.mark.slow
def test_derivatives_match_differences_under_jit_and_vmap_with_and_without_free_vectors():
    points = np.array([[1.0, 3.0, 0.7], [3.0, 50.0, 2.0], [1.0, 0.01, 1.0]])
    with jax.enable_x64(True):
        found = np.asarray(jax.jit(jax.vmap(jax.jacrev(outputs)))(points))
        expected = np.stack([differences(jax.jit(outputs), point) for point in points])
    assert np.all(np.abs(SVC(C=0.01, gamma=1).fit(X, SIGNS).dual_coef_) == 0.01)  # so none is free
    np.testing.assert_allclose(found[:2], expected[:2], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(found[2, :, :2], expected[2, :, :2], rtol=1e-3, atol=1e-5)
    # Unbalancing the boxes makes the bias jump there, but the coefficients and the objective go on.
    np.testing.assert_allclose(found[2, ::2, 2], expected[2, ::2, 2], rtol=1e-3, atol=1e-5)


def test_a_float32_gradient_at_the_usual_tolerance_is_libsvms():
    def libsvm(parameters):
        gamma, C = parameters
        return MIX @ SVC(C=C, gamma=gamma, tol=1e-9).fit(X, SIGNS).decision_function(X)

    def ours(parameters):
        scores, bias, _ = outputs([*parameters, 1.0], tol=1e-3)
        return scores + MIX.sum() * bias

    point = np.array([1.0, 3.0])
    np.testing.assert_allclose(jax.jit(jax.grad(ours))(point), differences(libsvm, point, 1e-3)[0], rtol=0.01)
