"""All that the solver asks of a symmetric kernel matrix: a block of it, and sums of its rows.

Sums are formed in the precision of their weights, which is float64 whenever JAX allows it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from jaxml.runtime.indexing import at, take
from jaxml.solvers.pairs import SetKernel

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# Rows added in one pass over the total, on a CPU and on a GPU: more save passes, but compile for longer.
ROWS_PER_PASS, _ROWS_PER_FIXED_PASS = 8, 16
# Rows in each partial product of `times`. Only the sum of the parts is compensated, so float32 takes
# the fewest. Float64 can afford larger parts, which save passes over the total and need more scratch.
_FEWEST_PER_PART, _MOST_PER_PART = 32, 512
AXIS = "columns"


class Share(NamedTuple):
    """Stands in for the matrix under `shard_map`. Whatever is read from it is the same on every device."""

    columns: Float[Array, "rows share"]


class Passes(NamedTuple):
    """Each pass adds some weighted rows to the total of one label."""

    label: Any  # (passes,)
    rows: Any  # (passes, ROWS_PER_PASS)
    weights: Any


def block(K: Float[Array, "rows rows"] | Share, rows: Int[Array, " set"], *, at_once: bool) -> SetKernel:
    """K[rows][:, rows]. Unless `at_once`, a row is read when a step needs it, as many never are."""
    if isinstance(K, Share):
        width = K.columns.shape[1]
        here = rows - lax.axis_index(AXIS) * width
        inside = (here >= 0) & (here < width)
        mine = take(K.columns, rows[:, None], jnp.where(inside, here, 0))
        return SetKernel.of(lax.psum(jnp.where(inside, mine, 0), AXIS))
    if at_once:
        return SetKernel.of(take(K, rows[:, None], rows))
    return SetKernel(lambda i: take(at(K, at(rows, i)), rows), take(K, rows, rows))


def add_rows(
    K: Float[Array, "rows columns"] | Share,
    total: Float[Array, " columns"],
    rows: Int[Array, " slots"],
    weights: Float[Array, " slots"],
    count: Any = None,
) -> Float[Array, " columns"]:
    """total + weights @ K[rows]. Given `count`, the weights after that many are zero and are skipped."""
    if isinstance(K, Share):
        added = add_rows(K.columns, jnp.zeros(K.columns.shape[1], total.dtype), rows, weights, count)
        return total + lax.all_gather(added, AXIS, tiled=True)

    size = _ROWS_PER_FIXED_PASS if count is None else ROWS_PER_PASS

    def add(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        done, total = carry
        for slot in range(size):
            # Slots past the count read the last row again, which costs the memory nothing.
            row = at(rows, done + slot if count is None else jnp.minimum(done + slot, count - 1))
            total += at(weights, done + slot) * at(K, row)
        return done + size, total

    start = jnp.int32(0), total
    if count is None:  # one sum over all the rows would make XLA copy them out first
        return lax.fori_loop(0, len(rows) // size, lambda _, carry: add(carry), start)[1]
    return lax.while_loop(lambda carry: carry[0] < count, add, start)[1]


def add_passes(
    K: Float[Array, "rows columns"] | Share,
    totals: Float[Array, "labels columns"],
    passes: Passes,
    count: Any,
) -> Float[Array, "labels columns"]:
    """The totals after the first `count` passes."""
    if isinstance(K, Share):
        added = add_passes(K.columns, jnp.zeros_like(totals[:, : K.columns.shape[1]]), passes, count)
        return totals + lax.all_gather(added, AXIS, axis=1, tiled=True)

    def add(turn: Array, totals: Array) -> Array:
        label, rows, weights = (at(part, turn) for part in passes)
        total = at(totals, label)
        for slot in range(ROWS_PER_PASS):
            total += weights[slot] * at(K, rows[slot])
        return lax.dynamic_update_index_in_dim(totals, total, label, 0, allow_negative_indices=False)

    return lax.fori_loop(jnp.int32(0), count, add, totals)


def rows_per_part(rows: int, dtype: Any) -> int:
    most = _MOST_PER_PART if dtype == jnp.float64 else _FEWEST_PER_PART
    return min(rows, most, max(_FEWEST_PER_PART, rows // 64))


def times(K: Float[Array, "rows columns"] | Share, coef: Float[Array, " rows"]) -> Float[Array, " columns"]:
    """coef @ K by compensated summation. Under vmap the labels share one pass over the matrix."""
    if isinstance(K, Share):
        return lax.all_gather(times(K.columns, coef), AXIS, tiled=True)
    size = rows_per_part(len(coef), coef.dtype)

    def add(part: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        start = jnp.minimum(part * size, len(coef) - size)  # the last part overlaps the one before it
        fresh = start + jnp.arange(size) >= part * size
        weights = jnp.where(fresh, lax.dynamic_slice_in_dim(coef, start, size), 0)
        rows = lax.dynamic_slice_in_dim(K, start, size).astype(coef.dtype)
        total, lost = sums
        term = jnp.matmul(weights, rows, precision="highest") + lost
        return total + term, term - ((total + term) - total)

    zeros = jnp.zeros(K.shape[1], coef.dtype)
    return lax.fori_loop(0, -(-len(coef) // size), add, (zeros, zeros))[0]
