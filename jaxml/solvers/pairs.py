"""Pair steps on a small dense problem, with LIBSVM's second-order choice of the pair."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from jax import lax

from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# Stands in for the curvature of equal rows and of kernels that are not positive definite, as in LIBSVM.
_FLAT = 1e-12


class _Walk(NamedTuple):
    coef: Float[Array, " set"]
    gradient: Float[Array, " set"]
    steps: Int[Array, ""]
    moved: Array


def at(values: Array, index: Any) -> Array:
    """values[index], without the code for negative indices."""
    return lax.dynamic_index_in_dim(values, index, keepdims=False, allow_negative_indices=False)


def optimise(
    block: Float[Array, "set set"],
    coef: Float[Array, " set"],
    gradient: Float[Array, " set"],
    box: tuple[Array, Array],
    target: Float[Array, ""],
    allowed: Int[Array, ""],
    schedule: Schedule,
) -> tuple[Float[Array, " set"], Int[Array, ""]]:
    """The coefficients once the gap is at most `target` or `allowed` steps are taken, and the steps."""
    lower, upper = box
    diagonal, position = jnp.diagonal(block).astype(coef.dtype), jnp.arange(len(coef), dtype=jnp.int32)

    def step(walk: _Walk) -> _Walk:
        coef, gradient = walk.coef, walk.gradient
        rising = jnp.where(coef < upper, gradient, jnp.inf)
        lowest = rising.min()
        i = jnp.where(rising == lowest, position, len(coef) - 1).min()
        slope = jnp.where(coef > lower, gradient - lowest, 0)
        curvature = jnp.maximum(at(diagonal, i) + diagonal - 2 * at(block, i), _FLAT)
        j = _nearly_largest(slope * slope / curvature, slope > 0)
        moved = (slope.max() > target) & (walk.steps < allowed)
        room = jnp.minimum(at(upper - coef, i), at(coef - lower, j))
        length = jnp.where(moved, jnp.minimum(at(slope / curvature, j), room), 0)
        # A coefficient that reaches its bound is set to it, so that it does not stay free by rounding.
        risen = jnp.where(length >= upper - coef, upper, coef + length)
        fallen = jnp.where(length >= coef - lower, lower, coef - length)
        coef = jnp.where(position == i, risen, jnp.where(position == j, fallen, coef))
        change = at(block, i).astype(coef.dtype) - at(block, j)
        return _Walk(coef, gradient + length * change, walk.steps + moved, moved)

    walk = _Walk(coef, gradient, jnp.zeros((), jnp.int32), jnp.ones((), bool))
    if schedule.fixed_trips:
        walk = lax.fori_loop(0, schedule.steps, lambda _, walk: step(walk), walk)
    else:
        walk = lax.while_loop(lambda walk: walk.moved, step, walk)
    return walk.coef, walk.steps


def _nearly_largest(gain: Float[Array, " set"], eligible: Array) -> Int[Array, ""]:
    """An argmax in one plain reduction: each position replaces the last bits of its positive gain."""
    mask = (1 << (len(gain) - 1).bit_length()) - 1
    bits = lax.bitcast_convert_type(gain.astype(jnp.float32), jnp.int32)
    keys = (bits & ~mask) | jnp.arange(len(gain), dtype=jnp.int32)
    return jnp.where(eligible, keys, -1).max() & mask
