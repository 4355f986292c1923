"""Block decomposition: the exact solver for a kernel matrix that does not fit in memory.

Each label in turn solves a block of its most violating rows, on that block's own small matrix and with
the same compiled solver. Then one sweep of the row cache brings every label's gradient up to date.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.matrices.stored import RowCache
from jaxml.runtime import buffers, compiled, threads
from jaxml.runtime.buffers import Buffer
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick
from jaxml.solvers import dual, lanes, sweeps
from jaxml.solvers.optimality import Status
from jaxml.solvers.programs import padded
from jaxml.solvers.runs import Run, Sparse
from jaxml.solvers.schedule import Schedule

# A block is solved until its gap is this share of the label's; less saves few sweeps and moves more rows.
_SHARE_OF_GAP = 0.15
# The most calls spent on one block, so that a block at its precision limit still comes up for review.
_CALLS_PER_BLOCK = 8
# A row that is not in the cache waits this many times as long for its turn. Labels then tend to move the
# same rows in the same sweep, and fewer are computed. Much more makes for poor blocks, and so for more.
_DELAY = 8

_stack = compiled.jit(jnp.stack)


def drive(
    cache: RowCache, runs: Sequence[Run], size: int, schedule: Schedule, tick: Tick
) -> Iterator[list[Run]]:
    """Solve `runs` in blocks of `size` rows, and yield the finished ones after each round of checks."""
    recent = {run.number: np.zeros(0, int) for run in runs}
    while runs:
        while ready := [run for run in runs if run.ready]:
            states, changes = _solve_blocks(cache, ready, recent, size, schedule, tick)
            add_products(cache, [state.gradient for state in states], changes, schedule, tick)
            for run, state in zip(ready, states, strict=True):
                run.review(state)
        # Checks wait for each other, so that they share a sweep.
        due = [run for run in runs if run.check_due]
        products = [np.zeros(len(run.diagonal)) for run in due]
        add_products(cache, products, [run.nonzero for run in due], schedule, tick)
        for run, product in zip(due, products, strict=True):
            run.check(product)
        yield [run for run in runs if run.status != Status.RUNNING]
        runs = [run for run in runs if run.status == Status.RUNNING]


def add_products(
    cache: RowCache, totals: Sequence[Any], weights: Sequence[Sparse], schedule: Schedule, tick: Tick
) -> None:
    """Add values @ K[rows] to each total in place, for all labels in one sweep of the cache."""
    asked = np.zeros(len(cache.matrix))
    for rows, _ in weights:
        asked[rows] += 1
    workers = [cache.device] * cache.matrix.backend.workers.count(cache.device)
    # Labels come hardest first, so they are dealt out in turn, to as many groups for each worker.
    groups = min(len(weights), -(-len(weights) // (len(workers) * schedule.sweep_labels)) * len(workers))

    def add(K: jax.Array, slot_of: np.ndarray, first: int, _: Device) -> None:
        wanted = [(slot_of[rows], values) for rows, values in weights[first::groups]]
        present = [(slots[slots >= 0], values[slots >= 0]) for slots, values in wanted]
        if any(len(slots) for slots, _ in present):
            for total, product in zip(
                totals[first::groups], sweeps.products(K, present, schedule), strict=True
            ):
                total += product

    for offered in cache.sweep(asked):
        threads.each(functools.partial(add, *offered), range(groups), workers)
        tick(0)


def _solve_blocks(
    cache: RowCache, runs: list[Run], recent: dict[int, np.ndarray], size: int, schedule: Schedule, tick: Tick
) -> tuple[list[dual.DualState], list[Sparse]]:
    """Solve one block for each run, and note its rows in `recent`.

    Returns each run's next state, whose gradient is not updated yet, and the change in its coefficients.
    """
    states: list[Any] = [None] * len(runs)
    changes: list[Any] = [None] * len(runs)
    queue = threads.Queue(enumerate(runs))
    delay = np.full(len(runs[0].diagonal), _DELAY)
    delay[cache.held[cache.held >= 0]] = 1

    def work(device: Device) -> None:
        matrix = cache.matrix.alone(device)
        own = [matrix.backend.zeros((size, size), matrix.dtype) for _ in range(schedule.lanes)]
        for buffer in own:
            releases.callback(buffer.release)
        while group := list(islice(queue, schedule.lanes)):
            for lane, (_, run) in enumerate(group):
                recent[run.number] = _choose(run, recent[run.number], size, delay)
                matrix.take(recent[run.number]).fill_symmetric(own[lane])
            ends = _descend(own, [(run, recent[run.number]) for _, run in group], schedule, device)
            for (place, run), end in zip(group, ends, strict=True):
                rows, coef = recent[run.number], np.array(run.state.coef)
                change, coef[rows] = end.coef[: len(rows)] - coef[rows], end.coef[: len(rows)]
                states[place] = run.state._replace(coef=coef, steps=end.steps)  # type: ignore[arg-type]
                changes[place] = rows[change != 0], change[change != 0]
            tick(0)

    with ExitStack() as releases:
        threads.run(work, cache.matrix.backend.workers[: len(runs)])
    return states, changes


def _choose(run: Run, recent: np.ndarray, size: int, delay: np.ndarray) -> np.ndarray:
    """Choose up to `size` rows: half of the last block, and the worst violators in each direction.

    The rows that stay are those nearest to the margin. They hold the solution in place, and
    without them the blocks zig-zag. `delay` is a factor on each row's place in the queue.
    """
    coef, gradient, (lower, upper) = np.asarray(run.state.coef), np.asarray(run.state.gradient), run.box
    size = _rows_wanted(min((coef < upper).sum(), (coef > lower).sum()), size)
    random = np.random.default_rng(int(run.state.steps))
    turn = np.full(len(coef), np.inf)
    for movable, priority in ((coef < upper, gradient), (coef > lower, -gradient)):
        rows = np.flatnonzero(movable)
        if not len(recent):  # the first gradients all tie, and sorted data would give a block of neighbours
            rows = random.permutation(rows)
        if len(rows) > (most := _DELAY * size):
            rows = rows[np.argpartition(priority[rows], most)[:most]]
        rows = rows[np.argsort(priority[rows])]
        turn[rows] = np.minimum(turn[rows], np.arange(len(rows)) * delay[rows])
    free = (coef[recent] > lower[recent]) & (coef[recent] < upper[recent])
    distance = np.where(free, -random.random(len(recent)), abs(gradient[recent] - run.diagnostics.level))
    turn[recent[np.argsort(distance)[: size // 2]]] = -1
    rows = np.flatnonzero(turn < np.inf)
    return np.sort(rows[np.argsort(turn[rows])[:size]])


def _rows_wanted(movable: int, size: int) -> int:
    """Return twice `movable`, rounded up to thirds of `size`. A block's cost is quadratic in its rows."""
    third = -(-size // 3)
    return min(size, third * -(-2 * max(movable, 1) // third))


def _descend(
    matrices: list[Buffer], blocks: list[tuple[Run, np.ndarray]], schedule: Schedule, device: Device
) -> list[Any]:
    """Solve each run's block on its own matrix in `matrices`, and return the final states."""
    schedule = schedule.narrowed(len(blocks))

    def lane(run: Run, rows: np.ndarray) -> lanes.Lane:
        coef, gradient, *box = (
            padded(part[rows], K.shape[-1]) for part in (run.state.coef, run.state.gradient, *run.box)
        )
        state = dual.resume(dual.init(coef, gradient, schedule), run.diagnostics)._replace(
            steps=run.state.steps
        )
        return tuple(box), state, np.maximum(run.target / 2, _SHARE_OF_GAP * run.diagnostics.gap)

    arrays = [buffers.on(matrix, device) for matrix in matrices[: schedule.lanes]]
    K = arrays[0] if schedule.lanes == 1 else _stack(arrays)
    limit = np.int32(blocks[0][0].stop.max_steps)
    return lanes.advance(K, [lane(*block) for block in blocks], limit, schedule, calls=_CALLS_PER_BLOCK)
