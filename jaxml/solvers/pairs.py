"""Pair steps on a small dense problem, with LIBSVM's second-order choice of the pair."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxml.runtime.indexing import at
from jaxml.solvers import keys
from jaxml.solvers.reads import SetKernel
from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# Stands in for the curvature of equal rows and of kernels that are not positive definite, as in LIBSVM.
_FLAT = 1e-12
# On a GPU a loop's counter is a kernel of its own. This many steps share one, and take longer to compile.
_UNROLLED = 4


class _Walk(NamedTuple):
    coef: Float[Array, " set"]
    gradient: Float[Array, " set"]
    rising: Int[Array, ""]  # the next pair, as keys
    falling: Int[Array, ""]
    row: Float[Array, " set"]  # the kernel row of the one that rises
    steps: Int[Array, ""]


def optimise(
    block: SetKernel,
    coef: Float[Array, " set"],
    gradient: Float[Array, " set"],
    box: tuple[Array, Array],
    target: Float[Array, ""],
    allowed: Int[Array, ""],
    schedule: Schedule,
) -> tuple[Float[Array, " set"], Float[Array, " set"], Int[Array, ""]]:
    """Coefficients, gradient and steps, once the gap is at most `target` or `allowed` steps are taken.

    The gradient should be shifted so that the violating rows lie around 0, where keys are precise.
    """
    lower, upper = box
    size, diagonal = len(coef), block.diagonal
    position = np.arange(size, dtype=np.int32)

    def unfinished(walk: _Walk) -> Array:
        return (walk.falling >= 0) & (walk.steps < allowed)

    def move(walk: _Walk) -> tuple[Array, Array]:
        coef, gradient = walk.coef, walk.gradient
        i, j = keys.position(walk.rising, size), keys.position(walk.falling, size)
        across = at(walk.row, j).astype(coef.dtype)
        curvature = jnp.maximum((at(diagonal, i) - across) + (at(diagonal, j) - across), _FLAT)
        unbounded = (at(gradient, j) - at(gradient, i)) / curvature
        length = jnp.minimum(unbounded, jnp.minimum(at(upper, i) - at(coef, i), at(coef, j) - at(lower, j)))
        length = schedule.if_live(unfinished(walk), length)
        # A coefficient that reaches its bound is set to it, so that it does not stay free by rounding.
        risen = jnp.where(length >= upper - coef, upper, coef + length)
        fallen = jnp.where(length >= coef - lower, lower, coef - length)
        coef = jnp.where(position == i, risen, jnp.where(position == j, fallen, coef))
        return coef, gradient + length * (walk.row.astype(coef.dtype) - block.row(j))

    def choose(coef: Array, gradient: Array) -> tuple[Array, Array, Array]:
        wishes = keys.pack(-gradient, coef < upper, position, size)
        rising, lowest = schedule.best(wishes, gradient)
        i, slope = keys.position(rising, size), gradient - lowest
        row = block.row(i)
        curvature = jnp.maximum(at(diagonal, i) + diagonal - 2 * row, _FLAT)
        gain = slope.astype(row.dtype) ** 2 / curvature
        # Only pairs that break the target compete, so the lack of a winner is the stopping rule.
        violating = (coef > lower) & (slope > target) & (rising != keys.NONE)
        return rising, keys.pack(gain, violating, position, size).max(), row

    def step(walk: _Walk) -> _Walk:
        coef, gradient = move(walk)
        taken = schedule.if_live(unfinished(walk), 1)
        return _Walk(coef, gradient, *choose(coef, gradient), walk.steps + taken)

    # The first step pairs row 0 with itself. It only chooses, which spares compiling `choose` twice.
    walk = _Walk(coef, gradient, jnp.int32(0), jnp.int32(0), diagonal, jnp.int32(-1))
    walk = schedule.repeat(step, walk, unfinished, schedule.steps + 1, _UNROLLED)
    return walk.coef, walk.gradient, walk.steps
