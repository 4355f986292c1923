"""The problem of `linear.py` in the layout for an accelerator, where a step on one row is too little work.

A batch of rows is made dense over its own features. Its coefficients then take several projected steps
together, each a product with the batch's Gram matrix and an exact line search for each label.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from jaxml.runtime import compiled, threads
from jaxml.runtime.arrays import dot
from jaxml.runtime.devices import Device
from jaxml.solvers.linear import Fit, Room, first_figures, gap_of, softness_of

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# The steps that a batch takes. More make up for its rows' disturbing each other, at the cost of products.
_STEPS = 24
# Sizes are padded to a power of 4 times this, since each one compiles.
_SMALLEST = 1024


class BatchDescent:
    """It has the interface of `linear.Descent`. Nothing is summed by atomics, so a result repeats exactly."""

    def __init__(self, room: Room, dtype: Any, device: Device, bias_variance: float, *, rows: int) -> None:
        self._bias_variance, self._rows = np.asarray(bias_variance, dtype), rows

    def solve(
        self,
        X: sparse.csr_array,
        signs: np.ndarray,
        costs: np.ndarray,
        passes: Iterable[np.ndarray],
        is_done: Callable[[Fit], bool],
    ) -> Fit:
        dtype, width = X.dtype, signs.shape[1]
        weights, dual = jnp.zeros((_padded(X.shape[1]), width), dtype), np.zeros(signs.shape, dtype)
        softness, figures = softness_of(costs, dtype), first_figures(width, self._bias_variance)
        for order in passes:
            figures = jax.device_put((*figures[:2], np.zeros(width, dtype)))
            for start in range(0, len(order), self._rows):
                threads.checkpoint()
                own = order[start : start + self._rows]
                visits = (
                    _filled(signs[own], self._rows, 0),
                    _filled(dual[own], self._rows, 0),
                    _filled(softness[own], self._rows, 1),
                )
                cells = _cells(X[own], len(weights), self._rows)
                weights, figures, moved = steps(weights, figures, cells, visits, self._bias_variance)
                dual[own] = np.asarray(moved)[: len(own)]
            if is_done(Fit(None, *(figures := jax.device_get(figures)))):
                break
        return Fit(np.asarray(weights)[: X.shape[1]], *figures)


def _padded(count: int) -> int:
    return _SMALLEST * 4 ** -(-(max(count - 1, 0) // _SMALLEST).bit_length() // 2)


def _filled(values: np.ndarray, size: int, value: int) -> np.ndarray:
    return np.pad(values, [(0, size - len(values))] + [(0, 0)] * (values.ndim - 1), constant_values=value)


def _cells(batch: sparse.csr_array, outside: int, height: int) -> tuple[np.ndarray, ...]:
    """Return the batch's features, and each entry's row, place among them and value. Padding is dropped."""
    (features, places), size = np.unique(batch.indices, return_inverse=True), _padded(batch.nnz)
    rows = np.repeat(np.arange(batch.shape[0]), np.diff(batch.indptr))
    indices = (
        _filled(features, _padded(len(features)), outside),
        _filled(rows, size, height),
        _filled(places, size, 0),
    )
    return *(part.astype(np.int32) for part in indices), _filled(batch.data, size, 0)


@functools.partial(compiled.jit, donate_argnums=0)
@jax.named_scope("linear_batch_steps")
def steps(
    weights: Float[Array, "features labels"], figures: Any, cells: Any, visits: Any, bias_variance: Array
) -> Any:
    (bias, objective, gap), (features, rows, places, values), (sign, dual, softness) = figures, cells, visits
    X = jnp.zeros((len(sign), len(features)), values.dtype).at[rows, places].set(values, mode="drop")
    lines, softness = weights.at[features].get(mode="fill", fill_value=0), softness[:, None]
    gram = dot(X, X.T) + bias_variance + jnp.diag(softness[:, 0])
    first = sign - dot(X, lines) - bias - softness * dual

    def step(_: Any, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        now, slope = carry
        direction = sign * jnp.maximum(sign * (now + slope / jnp.diagonal(gram)[:, None]), 0) - now
        pull = dot(gram, direction)
        curvature = (direction * pull).sum(axis=0)
        length = jnp.minimum((direction * slope).sum(axis=0) / jnp.where(curvature > 0, curvature, 1), 1)
        return now + length * direction, slope - length * pull

    moved, last = lax.fori_loop(0, _STEPS, step, (dual, first))
    change = moved - dual
    figures = (
        bias + bias_variance * change.sum(axis=0),
        objective + (change * (first + last)).sum(axis=0) / 2,
        gap + gap_of(sign, dual, first, softness).sum(axis=0),
    )
    return weights.at[features].set(lines + dot(X.T, change), mode="drop"), figures, moved
