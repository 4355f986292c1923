import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxml.solvers import keys, matrix


@pytest.mark.parametrize("shift", [-10, 0, 10])
def test_the_largest_key_is_the_largest_eligible_value(shift):
    rng = np.random.default_rng(0)
    values, eligible = rng.permutation(100) / 20 + shift, rng.random(100) < 0.5
    best = keys.pack(jnp.asarray(values), eligible, jnp.arange(100), 100).max()
    assert keys.position(best, 100) == np.where(eligible, values, -np.inf).argmax()
    assert keys.value(best) == pytest.approx(values[eligible].max(), rel=2e-5)


def test_the_compensated_product_is_closer_than_a_running_float32_sum():
    rng = np.random.default_rng(0)
    K = rng.uniform(0.9, 1, (20_001, 8)).astype(np.float32)
    coef = np.repeat(np.float32([100, -100]), [10_000, 10_001])  # sorted by class, so partial sums are huge
    exact = np.array([math.fsum(column) for column in K.T.astype(np.float64) * coef])
    running = np.cumsum(K * coef[:, None], axis=0)[-1]
    assert np.abs(jax.jit(matrix.times)(K, coef) - exact).max() < np.abs(running - exact).max() / 20
