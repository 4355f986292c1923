"""Linear SVMs with the squared hinge, by dual coordinate descent on a block of labels at once.

A row's non-zeros are read once for the whole block. In signed coefficients `a`, a label's weights are
`variances * (X'a)`, which minimise

    sum(w^2 / variances) / 2 + (bias + 1)^2 / (2 BIAS_VARIANCE) + sum(costs * max(0, 1 - y (X w + bias))^2)

The bias is drawn to -1 and not to 0, so the many rows that lack a rare label start out satisfied.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from jaxml.runtime import threads
from jaxml.runtime.backend import jit
from jaxml.runtime.devices import Device
from jaxml.runtime.indexing import at, take

if TYPE_CHECKING:
    from jaxtyping import Array

BIAS_VARIANCE = 0.1
# Non-zeros in a chunk: more pads short rows, and fewer takes more turns of the loop.
_CHUNK = 32
# Rows in one compiled call, between which the host may stop.
_ROWS_PER_CALL = 1024


class Chunks(NamedTuple):
    """Sparse rows in pieces of one size. Row i is the chunks from `starts[i]`, and an empty row follows."""

    columns: Any  # (chunks, _CHUNK)
    values: Any
    starts: Any

    @classmethod
    def of(cls, X: sparse.csr_array, dtype: np.dtype) -> Chunks:
        lengths = np.diff(X.indptr)
        starts = np.r_[0, np.cumsum(np.r_[-(-lengths // _CHUNK), 0])]
        columns, values = (np.zeros((starts[-1] + 1, _CHUNK), kind) for kind in (np.int32, dtype))
        places = np.arange(X.nnz) + np.repeat(starts[:-2] * _CHUNK - X.indptr[:-1], lengths)
        columns.ravel()[places], values.ravel()[places] = X.indices, X.data
        return cls(columns, values, starts.astype(np.int32))


def solve(
    rows: Chunks,
    signs: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    n_features: int,
    device: Device,
    variances: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (features, labels) and biases, after a step on each row of `order` in turn.

    `order` is (passes, rows), and no pass repeats a row. Call this in the device's scope.
    """
    dtype, (n_rows, n_labels) = rows.values.dtype, signs.shape
    signs, dual = np.pad(signs, ((0, 1), (0, 0))), np.zeros((n_rows + 1, n_labels), dtype)
    softness = np.divide(0.5, np.r_[costs, 1], out=np.ones(n_rows + 1), where=np.r_[costs, 1] > 0)
    fit = jax.device_put((np.zeros((n_features, n_labels), dtype), np.full(n_labels, -1, dtype)), device)
    variances, steps = jax.device_put(variances, device), jit(_steps, device, donate=0)
    padded = np.pad(order, ((0, 0), (0, -order.shape[1] % _ROWS_PER_CALL)), constant_values=n_rows)
    for batch in padded.astype(np.int32).reshape(-1, _ROWS_PER_CALL):
        threads.checkpoint()
        visits = batch, signs[batch], dual[batch], softness[batch].astype(dtype)
        fit, dual[batch] = steps(fit, rows, visits, variances)
    return np.asarray(fit[0]), np.asarray(fit[1])


def _steps(fit: tuple[Array, Array], rows: Chunks, visits: Any, variances: Array | None) -> Any:
    def step(fit: tuple[Array, Array], visit: tuple[Array, ...]) -> Any:
        (weights, bias), (row, sign, dual, softness) = fit, visit
        first, end = at(rows.starts, row), at(rows.starts, row + 1)

        def chunk(index: Array) -> tuple[Array, Array, Array]:
            columns, values = at(rows.columns, index), at(rows.values, index)[:, None]
            return columns, values, values if variances is None else values * take(variances, columns)

        def read(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            columns, values, scaled = chunk(index)
            return sums[0] + (values * take(weights, columns)).sum(0), sums[1] + (values * scaled).sum(0)

        score, curvature = lax.fori_loop(first, end, read, (bias, jnp.full_like(bias, BIAS_VARIANCE)))
        free = dual + (sign - score - softness * dual) / (curvature + softness)
        moved = sign * jnp.maximum(sign * free, 0)

        def write(index: Array, weights: Array) -> Array:
            columns, _, scaled = chunk(index)
            change = scaled * (moved - dual)
            return weights.at[columns].add(change, mode="promise_in_bounds", wrap_negative_indices=False)

        return (lax.fori_loop(first, end, write, weights), bias + BIAS_VARIANCE * (moved - dual)), moved

    return lax.scan(step, fit, visits)
