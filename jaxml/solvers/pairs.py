"""SMO steps on a small dense problem, with LIBSVM's second-order choice of the pair."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.runtime.indexing import at, put
from jaxml.solvers import keys
from jaxml.solvers.reads import SetKernel
from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# Stands in for the curvature of equal rows and of kernels that are not positive definite, as in LIBSVM.
_FLAT = 1e-12
# On a GPU a loop's counter is a kernel of its own. This many steps share one, and take longer to compile.
_UNROLLED = 4


class _PairState(NamedTuple):
    coef: Float[Array, " set"]
    gradient: Float[Array, " set"]
    room: tuple[Array, Array]  # which can rise and which can fall: far less to read than the box
    rising: Int[Array, ""]  # the next pair, as keys
    falling: Int[Array, ""]
    held: Array  # what the block keeps of the row of the one that rises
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
    """Take pair steps until the gap is `target` or `allowed` run out. Return coef, gradient and steps.

    The gradient should be shifted so that the violating rows lie around 0, and each step shifts it again.
    There the keys are precise, and the kernel's own precision is enough.
    """
    lower, upper = box
    size, diagonal = len(coef), block.diagonal
    position = np.arange(size, dtype=np.int32)

    def unfinished(state: _PairState) -> Array:
        return (state.falling >= 0) & (state.steps < allowed)

    def move(state: _PairState) -> tuple[Array, Array, Any]:
        coef, gradient, row = state.coef, state.gradient, block.read(state.held)
        i, j = keys.position(state.rising, size), keys.position(state.falling, size)
        low, high, top, bottom = at(coef, i), at(coef, j), at(upper, i), at(lower, j)
        across, shift = at(row, j).astype(coef.dtype), at(gradient, i)
        curvature = jnp.maximum((at(diagonal, i) - across) + (at(diagonal, j) - across), _FLAT)
        length = lax.min((at(gradient, j) - shift) / curvature, lax.min(top - low, high - bottom))
        length, shift = schedule.if_live(unfinished(state), length), shift * (i != j)
        if schedule.writes_in_place:
            # These come first, or writing would have to copy the array that they are read from.
            ends = jnp.stack([_risen(low, length, top), -_risen(-high, length, -bottom), length, shift])
            risen, fallen, length, shift = jnp.unstack(lax.optimization_barrier(ends))
            coef = put(put(coef, i, risen), j, fallen)
            room = (
                put(put(state.room[0], i, risen < top), j, fallen < at(upper, j)),
                put(put(state.room[1], i, risen > at(lower, i)), j, fallen > bottom),
            )
        else:
            risen, fallen = _risen(coef, length, upper), -_risen(-coef, length, -lower)
            coef = jnp.where(position == i, risen, jnp.where(position == j, fallen, coef))
            room = coef < upper, coef > lower
        change = length.astype(row.dtype) * (row - block.read(block.hold(j))) - shift.astype(row.dtype)
        return coef, gradient + change, room

    def choose(gradient: Array, can_rise: Array, can_fall: Array) -> tuple[Array, Array, Array]:
        rising, lowest = schedule.best(keys.pack(-gradient, can_rise, position, size), gradient)
        i, slope = keys.position(rising, size), gradient - lowest
        held = block.hold(i)
        gain = slope * slope / jnp.maximum(at(diagonal, i) + diagonal - 2 * block.read(held), _FLAT)
        # Only pairs that break the target compete, so the lack of a winner is the stopping rule.
        violating = can_fall & (slope > target.astype(slope.dtype)) & keys.found(rising, size)
        return rising, keys.pack(lax.abs(gain), violating, position, size).max(), held

    def step(state: _PairState) -> _PairState:
        coef, gradient, room = move(state)
        taken = schedule.if_live(unfinished(state), 1)
        return _PairState(coef, gradient, room, *choose(gradient, *room), state.steps + taken)

    # The first step pairs row 0 with itself. It only chooses, which spares compiling `choose` twice.
    zero: Any = np.int32(0)
    room = coef < upper, coef > lower
    state = _PairState(coef, gradient.astype(diagonal.dtype), room, zero, zero, block.blank, zero - 1)
    state = schedule.repeat(step, state, unfinished, schedule.steps + 1, _UNROLLED)
    return state.coef, state.gradient, state.steps


def _risen(coef: Array, length: Array, upper: Array) -> Array:
    """Return coef + length, or exactly `upper` if that is reached, so that rounding cannot leave it free."""
    return lax.select(length >= upper - coef, upper, coef + length)
