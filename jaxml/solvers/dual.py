"""The weighted dual coordinate solver for one label; vmap adds the others.

A round takes a small working set, optimises it by pair steps, and then reads the kernel rows of
only those coefficients that changed. Most steps thus cost the size of the set, not of the problem.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.solvers import matrix, pairs
from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# A round ends when its set's gap is this share of the whole gap. Solving a set further is wasted,
# since the next rows to enter will move it again.
_SHARE_OF_GAP = 0.1


class DualState(NamedTuple):
    coef: Float[Array, " rows"]
    gradient: Float[Array, " rows"]
    working: Int[Array, " set"]  # the next round's rows
    gap: Float[Array, ""]
    steps: Int[Array, ""]


def init(coef: Any, gradient: Any, gap: Any, schedule: Schedule) -> DualState:
    """Any rows do for the first round: it ends by choosing good ones."""
    working: Any = np.arange(schedule.working_set, dtype=np.int32) % np.int32(len(coef))
    steps: Any = np.int32(0)
    return DualState(coef, gradient, working, gap, steps)


def advance(
    K: Float[Array, "rows rows"],
    box: tuple[Array, Array],
    state: DualState,
    target: Float[Array, ""],
    max_steps: Int[Array, ""],
    schedule: Schedule,
) -> DualState:
    """A bounded number of rounds, which leave the state as it is once its gap is at most `target`."""
    rounds = schedule.rounds(len(state.coef))

    def turn(state: DualState) -> DualState:
        return _round(K, box, state, target, max_steps, schedule)

    def unfinished(carry: tuple[Array, DualState]) -> Array:
        done, state = carry
        return (done < rounds) & (state.gap > target) & (state.steps < max_steps)

    if schedule.fixed_trips:
        return lax.fori_loop(0, rounds, lambda _, state: turn(state), state)
    return lax.while_loop(unfinished, lambda carry: (carry[0] + 1, turn(carry[1])), (jnp.int32(0), state))[1]


def _round(
    K: Array, box: tuple[Array, Array], state: DualState, target: Array, max_steps: Array, schedule: Schedule
) -> DualState:
    rows, position = state.working, jnp.arange(len(state.working), dtype=jnp.int32)
    repeated = ((rows[:, None] == rows) & (position < position[:, None])).any(axis=1)
    before = matrix.take(state.coef, rows)
    lower, upper = (jnp.where(repeated, before, matrix.take(bound, rows)) for bound in box)
    after, steps = pairs.optimise(
        matrix.block(K, rows),
        before,
        matrix.take(state.gradient, rows),
        (lower, upper),
        jnp.maximum(target / 2, _SHARE_OF_GAP * state.gap),
        jnp.where(state.gap > target, jnp.minimum(schedule.steps, max_steps - state.steps), 0),
        schedule,
    )
    coef = state.coef.at[jnp.where(repeated, len(state.coef), rows)].set(after, mode="drop")

    # One order serves twice: changed rows come first, and of those the free ones, which are the
    # likeliest to move again and so stay in the set. With none staying, the rounds zig-zag.
    changed, free = after != before, (after > lower) & (after < upper)
    rank = jnp.where(changed, 1, 3).astype(jnp.int32) - free + repeated
    order = lax.sort(rank * len(rows) + position) % len(rows)
    rows, change = matrix.take(rows, order), matrix.take(after - before, order)
    count = None if schedule.fixed_trips else changed.sum(dtype=jnp.int32)
    gradient = matrix.add_rows(K, state.gradient, rows, change, count)

    entering, gap = _worst_rows(coef, gradient, box, len(rows) // 4)
    working = jnp.concatenate([entering, rows[: len(rows) // 2]])
    return DualState(coef, gradient, working, gap, state.steps + steps)


def _worst_rows(coef: Array, gradient: Array, box: tuple[Array, Array], groups: int) -> tuple[Array, Array]:
    """The row that most wants to rise and to fall in each of `groups` interleaved groups, and the gap.

    That is nearly a top k, always holds the worst pair, and needs plain reductions only.
    """
    lower, upper = box
    wishes = jnp.stack(
        [jnp.where(coef < upper, -gradient, -jnp.inf), jnp.where(coef > lower, gradient, -jnp.inf)]
    )
    wishes = jnp.pad(wishes, ((0, 0), (0, -len(coef) % groups)), constant_values=-jnp.inf).reshape(
        2, -1, groups
    )
    best = wishes.max(axis=1)
    row = jnp.arange(wishes[0].size, dtype=jnp.int32).reshape(-1, groups)
    rows = jnp.where(wishes == best[:, None], row, len(coef)).min(axis=1)
    return jnp.minimum(rows, len(coef) - 1).ravel(), best.max(axis=1).sum()
