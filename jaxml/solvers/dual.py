"""The weighted dual coordinate solver for one label; vmap adds the others.

A round takes a small working set, optimises it by pair steps, and then reads the kernel rows of
only those coefficients that changed. Most steps thus cost the size of the set, not of the problem.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.runtime.indexing import take
from jaxml.solvers import keys, pairs, reads
from jaxml.solvers.optimality import Diagnostics
from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# A round ends when its set's gap is this share of the whole gap. Solving a set further is wasted,
# since the next rows to enter will move it again.
_SHARE_OF_GAP = 0.3


class DualState(NamedTuple):
    """One label's progress. Coefficients are signed: y * alpha."""

    coef: Float[Array, " rows"]
    gradient: Float[Array, " rows"]
    working: Int[Array, " set"]  # the next round's rows
    gap: Float[Array, ""]  # approximate: it steers the rounds, but only `optimality` ends a run
    level: Float[Array, ""]  # the gradient in the middle of the gap
    steps: Int[Array, ""]


def init(coef: Any, gradient: Any, schedule: Schedule) -> DualState:
    """Return a state for `resume` to complete. The first round replaces its arbitrary working set."""
    working: Any = np.arange(schedule.working_set, dtype=np.int32) % np.int32(len(coef))
    unknown: Any = np.nan
    steps: Any = np.int32(0)
    return DualState(coef, gradient, working, unknown, unknown, steps)


def resume(state: DualState, now: Diagnostics) -> DualState:
    """Return the state with the gap and level of `now`."""
    return state._replace(gap=now.gap, level=now.level)


@jax.named_scope("svm_pair_steps")
def advance(
    K: Float[Array, "rows rows"],
    box: tuple[Array, Array],
    state: DualState,
    target: Float[Array, ""],
    max_steps: Int[Array, ""],
    schedule: Schedule,
) -> DualState:
    """Run a bounded number of rounds. They change nothing once the gap is at most `target`."""
    rounds = schedule.rounds(len(state.coef))
    if len(state.coef) <= schedule.whole_rows and not isinstance(K, reads.Shard):
        allowed = jnp.minimum(max_steps - state.steps, rounds * schedule.steps)
        return _on_all_rows(K, box, state, target, allowed, schedule)

    def turn(carry: tuple[Array, DualState]) -> tuple[Array, DualState]:
        return carry[0] + 1, _round(K, box, carry[1], target, max_steps, schedule)

    def unfinished(carry: tuple[Array, DualState]) -> Array:
        done, state = carry
        return (done < rounds) & (state.gap > target) & (state.steps < max_steps)

    return schedule.repeat(turn, (jnp.int32(0), state), unfinished, rounds, 1)[1]


def _on_all_rows(
    K: Array, box: tuple[Array, Array], state: DualState, target: Array, allowed: Array, schedule: Schedule
) -> DualState:
    """Run pair steps with all rows as the working set, which is faster for a small problem.

    The gradient is returned minus its level, which changes neither the gap nor the objective.
    """
    coef, shifted, steps = pairs.optimise(
        reads.SetKernel.in_place(K),
        state.coef,
        state.gradient - state.level,
        box,
        0.9 * target,
        allowed,
        schedule,
    )
    gap, level = jnp.where(steps < allowed, 0, state.gap), jnp.zeros((), coef.dtype)
    return DualState(coef, shifted.astype(coef.dtype), state.working, gap, level, state.steps + steps)


def _round(
    K: Array, box: tuple[Array, Array], state: DualState, target: Array, max_steps: Array, schedule: Schedule
) -> DualState:
    """Optimise the working set, update the whole gradient, and replace half of the set."""
    rows, size = state.working, len(state.working)
    position = np.arange(size, dtype=np.int32)
    repeated = jnp.where(rows[:, None] == rows, position[:, None], size).min(axis=0) < position
    before = take(state.coef, rows)
    lower, upper = (jnp.where(repeated, before, take(bound, rows)) for bound in box)
    after, _, steps = pairs.optimise(
        schedule.block(K, rows),
        before,
        take(state.gradient, rows) - state.level,
        (lower, upper),
        jnp.maximum(target / 2, _SHARE_OF_GAP * state.gap),
        schedule.if_live(state.gap > target, jnp.minimum(schedule.steps, max_steps - state.steps)),
        schedule,
    )
    coef = schedule.write(state.coef, rows, after, repeated)

    # One order serves twice: changed rows come first, and of those the free ones, which are the
    # likeliest to move again and so stay in the set. With none staying, the rounds zig-zag.
    changed, free = after != before, (after > lower) & (after < upper)
    rank = jnp.where(changed, 1, 3).astype(jnp.int32) - free + repeated
    order = _argsort(rank * size + position)
    rows, change = take(rows, order), take(after - before, order)
    gradient = schedule.add_rows(K, state.gradient, rows, change, changed.sum(dtype=jnp.int32))

    entering, (below, above) = worst_rows(coef, gradient, state.level, box, schedule)
    working = jnp.concatenate([entering, rows[: size // 2]])
    level = jnp.where(jnp.isfinite(above - below), state.level + (above - below) / 2, state.level)
    return DualState(coef, gradient, working, above + below, level, state.steps + steps)


def _argsort(distinct: Int[Array, " set"]) -> Int[Array, " set"]:
    """Argsort by counting, since a fused kernel cannot sort."""
    position = np.arange(len(distinct), dtype=np.int32)
    place = (distinct[:, None] > distinct).sum(axis=1, dtype=jnp.int32)
    return jnp.where(place == position[:, None], position, 0).max(axis=1)


def worst_rows(
    coef: Float[Array, " rows"],
    gradient: Float[Array, " rows"],
    level: Float[Array, ""],
    box: tuple[Array, Array],
    schedule: Schedule,
) -> tuple[Int[Array, " half_set"], Float[Array, " 2"]]:
    """Return each group's worst violator in each direction, and the worst pair's distances from `level`.

    That is nearly a top k, holds the worst pair, and needs plain maxima only. The groups are
    interleaved, so that a class whose rows lie together is spread over all of them.
    """
    groups, folds = schedule.working_set // 4, schedule.folds
    vectors = [jnp.pad(part, (0, -len(coef) % groups)) for part in (coef, gradient, *box)]
    depth = len(vectors[0]) // groups
    layers = -(-depth // folds)
    layer = np.arange(layers, dtype=np.int32).repeat(groups)

    def fold(turn: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
        first = jnp.minimum(jnp.int32(turn) * layers, depth - layers)  # the last folds may overlap
        coef, gradient, lower, upper = (
            lax.dynamic_slice_in_dim(part, first * groups, len(layer), allow_negative_indices=False)
            for part in vectors
        )
        rising = keys.pack(level - gradient, coef < upper, first + layer, depth)
        falling = keys.pack(gradient - level, coef > lower, first + layer, depth)
        return jnp.maximum(best[0], rising), jnp.maximum(best[1], falling)

    folded = jnp.stack(lax.fori_loop(0, folds, fold, (jnp.full(len(layer), keys.NONE),) * 2))
    best = folded.reshape(2, layers, groups).max(axis=1)
    rows = keys.position(best, depth) * groups + np.arange(groups, dtype=np.int32)
    return jnp.minimum(rows, len(coef) - 1).ravel(), keys.value(best.max(axis=1)).astype(coef.dtype)
