"""Linear SVMs with the squared hinge, by dual coordinate descent on a block of labels at once.

A row's non-zeros are read once for the whole block. In signed coefficients `a`, a label's weights are
`variances * (X'a)`, which minimise

    sum(w^2 / variances) / 2 + (bias + 1)^2 / (2 BIAS_VARIANCE) + sum(costs * max(0, 1 - y (X w + bias))^2)

The bias is drawn to -1 and not to 0, so the many rows that lack a rare label start out satisfied.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.matrices.products import CSR
from jaxml.runtime import compiled, threads
from jaxml.runtime.backend import jit
from jaxml.runtime.devices import Device
from jaxml.runtime.indexing import at, put

if TYPE_CHECKING:
    from jaxtyping import Array

BIAS_VARIANCE = 0.1
# Rows in one compiled call, between which the host may stop.
_ROWS_PER_CALL = 1024


def solve(
    rows: CSR,
    signs: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    n_features: int,
    device: Device,
    variances: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights (features, labels) and biases, after one step for each row of `order`.

    `order` is (passes, rows), and no pass repeats a row. Call this in the device's scope.
    """
    dtype, (n_rows, n_labels) = rows.value.dtype, signs.shape
    signs, dual = np.pad(signs, ((0, 1), (0, 0))), np.zeros((n_rows + 1, n_labels), dtype)
    softness = np.divide(0.5, np.r_[costs, 1], out=np.ones(n_rows + 1), where=np.r_[costs, 1] > 0)
    fit = jax.device_put((np.zeros((n_features, n_labels), dtype), np.full(n_labels, -1, dtype)), device)
    variances, steps = jax.device_put(variances, device), jit(_steps, device, donate=0)
    # The row that pads a call has no entries, as reading past `starts` gives its last number again.
    padded = np.pad(order, ((0, 0), (0, -order.shape[1] % _ROWS_PER_CALL)), constant_values=n_rows)
    for batch in padded.astype(np.int32).reshape(-1, _ROWS_PER_CALL):
        threads.checkpoint()
        visits = batch, signs[batch], dual[batch], softness[batch].astype(dtype)
        fit, dual[batch] = steps(fit, rows, visits, variances)
    return np.asarray(fit[0]), np.asarray(fit[1])


@compiled.fused
def _steps(fit: tuple[Array, Array], rows: CSR, visits: Any, variances: Array | None) -> Any:
    """Take one coordinate step for each visited row, on all labels at once."""

    def entry(index: Array) -> tuple[Array, Array, Array]:
        column, value = at(rows.column, index), at(rows.value, index)
        return column, value, value if variances is None else value * at(variances, column)

    def step(fit: tuple[Array, Array], visit: tuple[Array, ...]) -> Any:
        (weights, bias), (row, sign, dual, softness) = fit, visit
        first, end = at(rows.starts, row), at(rows.starts, row + 1)

        def read(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            column, value, scaled = entry(index)
            return sums[0] + value * at(weights, column), sums[1] + value * scaled

        flat = jnp.full(() if variances is None else bias.shape, BIAS_VARIANCE, bias.dtype)
        score, curvature = lax.fori_loop(first, end, read, (bias, flat))
        free = dual + (sign - score - softness * dual) / (curvature + softness)
        moved = sign * jnp.maximum(sign * free, 0)
        change = moved - dual

        def write(index: Array, weights: Array) -> Array:
            column, _, scaled = entry(index)
            return put(weights, column, at(weights, column) + scaled * change)

        weights = lax.fori_loop(first, jnp.where(change.any(), end, first), write, weights)
        return (weights, bias + BIAS_VARIANCE * change), moved

    return lax.scan(step, fit, visits)
