"""All that the solver asks of a symmetric kernel matrix: a block of it, and sums of its rows.

Sums are formed in the precision of their weights, which is float64 whenever JAX allows it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from jax import lax

from jaxml.solvers.pairs import at

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# Rows added in one pass over the total: more save passes, but pad further and compile for longer.
ROWS_PER_PASS = 16
# Rows in each partial product of `times`: few, since only the sum of the parts is compensated.
_ROWS_PER_PART = 32


def take(values: Array, *index: Array) -> Array:
    """values[index] for indices known to be valid."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def block(
    K: Float[Array, "rows rows"], rows: Int[Array, " set"], *, at_once: bool
) -> Float[Array, "set set"]:
    """K[rows][:, rows]. A CPU is faster row by row, as it then needs no index for each entry."""
    return take(K, rows[:, None], rows) if at_once else lax.map(lambda row: take(at(K, row), rows), rows)


def add_rows(
    K: Float[Array, "rows columns"],
    total: Float[Array, " columns"],
    rows: Int[Array, " slots"],
    weights: Float[Array, " slots"],
    count: Any = None,
) -> Float[Array, " columns"]:
    """total + weights @ K[rows]. Given `count`, the weights after that many are zero and are skipped."""
    if count is None:
        return total + (weights[:, None] * take(K, rows)).sum(axis=0)

    def add(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        done, total = carry
        these_rows, these_weights = (
            lax.dynamic_slice_in_dim(part, done, ROWS_PER_PASS, allow_negative_indices=False)
            for part in (rows, weights)
        )
        for slot in range(ROWS_PER_PASS):
            total += these_weights[slot] * at(K, these_rows[slot])
        return done + ROWS_PER_PASS, total

    return lax.while_loop(lambda carry: carry[0] < count, add, (jnp.int32(0), total))[1]


def times(K: Float[Array, "rows columns"], coef: Float[Array, " rows"]) -> Float[Array, " columns"]:
    """coef @ K by compensated summation. Under vmap the labels share one pass over the matrix."""
    size = min(_ROWS_PER_PART, len(coef))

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
