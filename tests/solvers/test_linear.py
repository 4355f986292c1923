import jax
import numpy as np
import pytest
from scipy import optimize, sparse

from jaxml.runtime import threads
from jaxml.solvers import linear


@pytest.mark.parametrize("scaled", [False, True])
def test_each_label_reaches_the_minimum_of_its_primal(scaled):
    rng, device = np.random.default_rng(0), jax.devices("cpu")[0]
    # Rows of no, one and two chunks.
    X = sparse.csr_array(
        rng.normal(size=(30, 50)) * (rng.random((30, 50)) < np.linspace(0, 1, 30)[:, None]) / 5
    )
    signs, costs = rng.choice(np.int8([-1, -1, 0, 1]), (30, 3)), rng.uniform(0.2, 2, 30)
    variances, used = rng.uniform(0.1, 2, (50, 3)) if scaled else None, np.arange(25)
    order = np.array([rng.permutation(used) for _ in range(60)])
    with threads.scope(device):
        descent = linear.Descent(linear.Room(*X.shape, X.nnz, 3), X.dtype, device)
        weights, bias, *_ = descent.solve(X, signs, costs, order, variances=variances)

    for label, y in enumerate(signs[used].T):

        def primal(point, label=label, y=y):
            w, b = point[:-1], point[-1]
            hinges = np.maximum(0, 1 - y * (X[used] @ w + b)) * (y != 0)
            penalty = (
                np.sum(w**2 / (variances[:, label] if scaled else 1)) + (b + 1) ** 2 / linear.BIAS_VARIANCE
            )
            return penalty / 2 + costs[used] @ hinges**2

        best = optimize.minimize(primal, np.zeros(51), method="BFGS").x
        np.testing.assert_allclose(np.r_[weights[:, label], bias[label]], best, atol=1e-4)
