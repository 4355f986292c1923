"""Linear SVMs with the squared hinge, by dual coordinate descent on a block of labels at once.

A row's non-zeros are read once for the whole block. In signed coefficients `a`, a label's weights are
`variances * (X'a)`, which minimise

    sum(w^2 / variances) / 2 + (bias + 1)^2 / (2 bias_variance) + sum(costs * max(0, 1 - y (X w + bias))^2)

The bias is drawn to -1 and not to 0, so the many rows that lack a rare label start out satisfied.
With a `bias_variance` of 0 there is no bias.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from jaxml.matrices.products import CSR
from jaxml.runtime import compiled, threads
from jaxml.runtime.backend import jit
from jaxml.runtime.devices import Device
from jaxml.runtime.indexing import at, put
from jaxml.runtime.memory import aligned_zeros

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# For rows of unit length.
BIAS_VARIANCE = 0.1
# Rows in one compiled call, between which the host may stop.
_ROWS_PER_CALL = 1024
# The lines of weights that one turn of a loop adds up. Their waits for memory then overlap.
_READS_AT_ONCE = 8


class Room(NamedTuple):
    """The largest problem that a solver will meet. All smaller ones share its compiled program."""

    rows: int
    features: int
    entries: int
    labels: int


class Fit(NamedTuple):
    """One value for each label, and weights with a line for each feature."""

    weights: Any
    bias: Any
    objective: Any  # of the dual
    gap: Any  # the duality gap, summed from each row as the latest pass met it


class Descent:
    """Solves one block of labels after another on a CPU core. Use it in the device's scope."""

    def __init__(self, room: Room, dtype: Any, device: Device, bias_variance: float = BIAS_VARIANCE) -> None:
        self._device, self._bias_variance = device, np.asarray(bias_variance, dtype)
        sizes = (room.entries, dtype), (room.entries, np.int32), (room.rows, np.int32)
        self._buffers = [aligned_zeros((size + 1,), kind) for size, kind in sizes]
        self._weights, self._dirty = jax.device_put(np.zeros((room.features, room.labels), dtype), device), 0

    def solve(
        self,
        X: sparse.csr_array,
        signs: np.ndarray,
        costs: np.ndarray,
        passes: Iterable[np.ndarray],
        is_done: Callable[[Fit], bool] = lambda fit: False,
        variances: np.ndarray | None = None,
    ) -> Fit:
        """Take a step for each row of each pass, until `is_done`. No pass repeats a row.

        The weights are a view of the solver's own. Let go of them before the next call, or it has to copy.
        """
        dtype, width, device = X.dtype, signs.shape[1], self._device
        for buffer, values in zip(self._buffers, (X.data, X.indices, X.indptr), strict=True):
            buffer[: len(values)] = values
        rows, variances = jax.device_put((CSR(*self._buffers), variances), device)
        dual, softness, steps = (
            np.zeros(signs.shape, dtype),
            softness_of(costs, dtype),
            jit(_steps, device, donate=0),
        )
        figures = first_figures(width, self._bias_variance)
        batch = np.zeros(_ROWS_PER_CALL, np.int32)
        for order in passes:
            figures = jax.device_put((*figures[:2], np.zeros(width, dtype)), device)
            for start in range(0, max(len(order), 1), _ROWS_PER_CALL):
                threads.checkpoint()
                own = order[start : start + _ROWS_PER_CALL]
                batch[: len(own)] = own
                visits = batch, signs.take(batch, 0), dual.take(batch, 0), softness[batch]
                counts = np.array([len(own), self._dirty], np.int32)
                self._weights, figures, moved = steps(
                    self._weights, figures, rows, visits, counts, self._bias_variance, variances
                )
                dual[own], self._dirty = np.asarray(moved)[: len(own)], 0
            if is_done(Fit(None, *(figures := jax.device_get(figures)))):
                break
        self._dirty = X.shape[1]
        return Fit(np.asarray(self._weights)[: X.shape[1]], *figures)


def softness_of(costs: np.ndarray, dtype: Any) -> np.ndarray:
    """Return what each row adds to the diagonal of the dual."""
    return np.divide(0.5, costs, out=np.ones(len(costs)), where=costs > 0).astype(dtype)


def first_figures(width: int, bias_variance: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the bias, the objective and the gap before any step."""
    zeros = np.zeros(width, bias_variance.dtype)
    return zeros - (bias_variance > 0), zeros, zeros


def gap_of(sign: Array, dual: Array, slope: Array, softness: Array) -> Array:
    """Return a row's share of the duality gap, from the slope of the dual along its coefficient."""
    alpha, rise = sign * dual, sign * slope
    return jnp.where(
        rise > -softness * alpha, rise * rise / (2 * softness), -alpha * (rise + softness * alpha / 2)
    )


@jax.named_scope("linear_coordinate_steps")
@compiled.fused
def _steps(
    weights: Float[Array, "features labels"],
    figures: tuple[Array, Array, Array],
    rows: CSR,
    visits: Any,
    counts: Array,
    bias_variance: Array,
    variances: Array | None,
) -> Any:
    """Clear `counts[1]` lines of the weights. Then take a step on all labels for each of `counts[0]` rows."""

    def entry(index: Array) -> tuple[Array, Array, Array]:
        column, value = at(rows.column, index), at(rows.value, index)
        return column, value, value if variances is None else value * at(variances, column)

    def step(turn: Array, carry: Any) -> Any:
        weights, (bias, objective, gap), results = carry
        row, sign, dual, softness = (at(part, turn) for part in visits)
        first, end = at(rows.starts, row), at(rows.starts, row + 1)

        def read(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            start, score, curvature = carry
            for slot in range(_READS_AT_ONCE):
                column, value, scaled = entry(jnp.minimum(start + slot, end - 1))
                value = jnp.where(start + slot < end, value, 0)
                score, curvature = score + value * at(weights, column), curvature + value * scaled
            return start + _READS_AT_ONCE, score, curvature

        flat = jnp.full(() if variances is None else bias.shape, bias_variance + softness)
        _, score, curvature = lax.while_loop(lambda carry: carry[0] < end, read, (first, bias, flat))
        slope = sign - score - softness * dual
        moved = sign * jnp.maximum(sign * (dual + slope / curvature), 0)
        change = moved - dual

        def write(index: Array, weights: Array) -> Array:
            column, _, scaled = entry(index)
            return put(weights, column, at(weights, column) + scaled * change)

        weights = lax.fori_loop(first, jnp.where(change.any(), end, first), write, weights)
        objective += change * (slope - curvature * change / 2)
        figures = bias + bias_variance * change, objective, gap + gap_of(sign, dual, slope, softness)
        return weights, figures, put(results, turn, moved)

    zero = jnp.int32(0)
    weights = lax.fori_loop(zero, counts[1], lambda i, w: put(w, i, jnp.zeros_like(figures[0])), weights)
    return lax.fori_loop(zero, counts[0], step, (weights, figures, visits[2]))
