"""All that the solver asks of a symmetric kernel matrix: a block of it, and sums of its rows.

Sums are formed in the precision of their weights, which is float64 whenever JAX allows it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.matrices.stored import AXIS
from jaxml.runtime.indexing import at, put, take

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# Rows added in one pass over a total, alone and beside other passes. More save passes, and pad further.
ROWS_PER_PASS, ROWS_PER_WIDE_PASS = 8, 16
# Rows in each partial product of `times`. Only the sum of the parts is compensated, so float32 takes
# the fewest. Float64 can afford larger parts, which save passes over the total and need more scratch.
_FEWEST_PER_PART, _MOST_PER_PART = 32, 512


class Shard(NamedTuple):
    """One device's columns of the matrix under `shard_map`. The reads below return replicated results."""

    columns: Float[Array, "rows share"]


class SetKernel(NamedTuple):
    """The kernel of a set of rows with themselves. Row i is `read(hold(i))`, and reading is free."""

    hold: Callable[[Array], Array]
    read: Callable[[Array], Float[Array, " set"]]
    blank: Any  # anything of the shape that `hold` gives
    diagonal: Float[Array, " set"]

    @classmethod
    def in_place(cls, values: Float[Array, "set set"]) -> SetKernel:
        every: Any = np.arange(len(values), dtype=np.int32)
        return cls(lambda i: i, functools.partial(at, values), np.int32(0), take(values, every, every))

    @classmethod
    def copied(cls, row: Callable[[Array], Array], diagonal: Array) -> SetKernel:
        return cls(row, lambda held: held, diagonal, diagonal)


class Passes(NamedTuple):
    """Each pass adds some weighted rows to the total of one label."""

    label: Any  # (passes,)
    rows: Any  # (passes, rows in a pass)
    weights: Any


def whole_block(K: Float[Array, "rows rows"] | Shard, rows: Int[Array, " set"]) -> SetKernel:
    """Return K[rows][:, rows]."""
    if not isinstance(K, Shard):
        return SetKernel.in_place(take(K, rows[:, None], rows))
    width = K.columns.shape[1]
    here = rows - lax.axis_index(AXIS) * width
    inside = (here >= 0) & (here < width)
    mine = take(K.columns, rows[:, None], jnp.where(inside, here, 0))
    return SetKernel.in_place(lax.psum(jnp.where(inside, mine, 0), AXIS))


def lazy_block(K: Float[Array, "rows rows"] | Shard, rows: Int[Array, " set"]) -> SetKernel:
    """Return K[rows][:, rows], gathering each row only when a step needs it, as many never are."""
    if isinstance(K, Shard):
        return whole_block(K, rows)
    return SetKernel.copied(lambda i: take(at(K, at(rows, i)), rows), take(K, rows, rows))


def _on_shards(add: Callable[..., Array]) -> Callable[..., Array]:
    """Extend a function that adds rows of K to totals to a `Shard`: each device adds its own columns."""

    @functools.wraps(add)
    def added(K: Any, totals: Array, *rest: Any) -> Array:
        if not isinstance(K, Shard):
            return add(K, totals, *rest)
        mine = add(K.columns, jnp.zeros_like(totals[..., : K.columns.shape[1]]), *rest)
        return totals + lax.all_gather(mine, AXIS, axis=totals.ndim - 1, tiled=True)

    return added


@_on_shards
def add_rows(
    K: Float[Array, "rows columns"],
    total: Float[Array, " columns"],
    rows: Int[Array, " slots"],
    weights: Float[Array, " slots"],
    count: Int[Array, ""],
) -> Float[Array, " columns"]:
    """Return total + weights @ K[rows]. The weights after the first `count` are zero, and are skipped."""

    def add(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        done, total = carry
        for slot in range(ROWS_PER_PASS):
            # Slots past the count read the last row again, which costs the memory nothing.
            total += at(weights, done + slot) * at(K, at(rows, jnp.minimum(done + slot, count - 1)))
        return done + ROWS_PER_PASS, total

    return lax.while_loop(lambda carry: carry[0] < count, add, (jnp.int32(0), total))[1]


_add_rows_in_lanes = jax.custom_batching.custom_vmap(add_rows)
add_rows_in_lanes = _on_shards(_add_rows_in_lanes)


@_add_rows_in_lanes.def_vmap
def _pool_lanes(lanes: int, batched: list[bool], K: Array, *parts: Array) -> tuple[Array, bool]:
    """Batch `add_rows` over one list of passes. Plain vmap would make each lane as slow as the busiest."""
    totals, rows, weights, counts = (
        part if mapped else jnp.broadcast_to(part, (lanes, *part.shape))
        for part, mapped in zip(parts, batched[1:], strict=True)
    )
    each = rows.shape[1] // ROWS_PER_WIDE_PASS
    if batched[0]:  # each lane has a matrix of its own
        rows, K = rows + K.shape[1] * jnp.arange(lanes, dtype=rows.dtype)[:, None], K.reshape(-1, K.shape[2])
    needed = (jnp.arange(each) * ROWS_PER_WIDE_PASS < counts[:, None]).ravel()
    order = jnp.argsort(~needed, stable=True).astype(jnp.int32)
    passes = Passes(order // each, *(take(p.reshape(lanes * each, -1), order) for p in (rows, weights)))
    return add_passes_together(K, totals, passes, needed.sum(dtype=jnp.int32)), True


@_on_shards
@jax.named_scope("svm_gradient_sweep")
def add_passes(
    K: Float[Array, "rows columns"], totals: Float[Array, "labels columns"], passes: Passes, count: Any
) -> Float[Array, "labels columns"]:
    """Return the totals after the first `count` passes, made one at a time."""

    def add(turn: Array, totals: Array) -> Array:
        label, rows, weights = (at(part, turn) for part in passes)
        total = at(totals, label)
        for slot in range(len(rows)):
            total += weights[slot] * at(K, rows[slot])
        return put(totals, label, total)

    return lax.fori_loop(jnp.int32(0), count, add, totals)


def passes_at_once(labels: int) -> int:
    """Return the passes in one loop turn. More mean fewer waits for the host, and more padding."""
    return min(128, 8 * labels)


@_on_shards
@jax.named_scope("svm_gradient_sweep")
def add_passes_together(
    K: Float[Array, "rows columns"], totals: Float[Array, "labels columns"], passes: Passes, count: Any
) -> Float[Array, "labels columns"]:
    """Return `add_passes`, many at a time. A matrix product sums them in a fixed order, with no atomics."""
    size = passes_at_once(len(totals))

    def add(turn: Array, totals: Array) -> Array:
        index = turn * size + jnp.arange(size, dtype=jnp.int32)
        label, rows, weights = (take(part, jnp.minimum(index, count - 1)) for part in passes)
        sums: Any = sum(weights[:, slot, None] * take(K, rows[:, slot]) for slot in range(rows.shape[1]))
        own = (jnp.arange(len(totals))[:, None] == label) & (index < count)
        # In the product, 0 times an overflow would spoil the other labels too.
        finite = jnp.isfinite(sums).all(axis=1)
        added = jnp.matmul(own.astype(totals.dtype), jnp.where(finite[:, None], sums, 0), precision="highest")
        return totals + jnp.where((own & ~finite).any(axis=1, keepdims=True), jnp.nan, added)

    return lax.fori_loop(jnp.int32(0), -(-count // size), add, totals)


@jax.named_scope("svm_gradient_sweep")
def times(K: Float[Array, "rows columns"], coef: Float[Array, " rows"]) -> Float[Array, " columns"]:
    """Return coef @ K by compensated summation. Under vmap the labels share one pass over the matrix."""
    most = _MOST_PER_PART if coef.dtype == jnp.float64 else _FEWEST_PER_PART
    size = min(len(coef), most, max(_FEWEST_PER_PART, len(coef) // 64))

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
