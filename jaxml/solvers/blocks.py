"""The exact solver for a matrix that does not fit.

Each label in turn solves a block of its most violating rows, on that block's own small matrix and with
the same compiled solver. Then one sweep of the row cache brings every label's gradient up to date.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxml import workers
from jaxml.devices import Device
from jaxml.progress import Tick
from jaxml.solvers import dual, programs
from jaxml.solvers.cache import RowCache
from jaxml.solvers.optimality import Status
from jaxml.solvers.programs import padded
from jaxml.solvers.runs import Run, Sparse

# A block is solved until its gap is this share of the label's. A sweep is dear, so it is small.
_SHARE_OF_GAP = 0.02
# The most calls spent on one block, so that a block at its precision limit still comes up for review.
_CALLS_PER_BLOCK = 8


def drive(cache: RowCache, runs: Sequence[Run], size: int, tick: Tick) -> Iterator[list[Run]]:
    """Yields the runs that have ended after each round of checks. Blocks have `size` rows."""
    recent = {run.key: np.zeros(0, int) for run in runs}
    while runs:
        while ready := [run for run in runs if run.status == Status.RUNNING and not run.check_due]:
            states, changes = _solve_blocks(cache, ready, recent, size, tick)
            cache.add_products([state.gradient for state in states], changes, tick)  # type: ignore[misc]
            for run, state, change in zip(ready, states, changes, strict=True):
                run.review(state)
                recent[run.key] = change[0]
        # Checks wait for each other, so that they share a sweep.
        due = [run for run in runs if run.check_due]
        products = [np.zeros(len(run.diagonal)) for run in due]
        cache.add_products(products, [run.nonzero for run in due], tick)
        for run, product in zip(due, products, strict=True):
            run.check(product)
        yield [run for run in runs if run.status != Status.RUNNING]
        runs = [run for run in runs if run.status == Status.RUNNING]


def _solve_blocks(
    cache: RowCache, runs: list[Run], recent: dict[int, np.ndarray], size: int, tick: Tick
) -> tuple[list[dual.DualState], list[Sparse]]:
    """Each run's next state, with its old gradient, and the change of its coefficients."""
    states: list[Any] = [None] * len(runs)
    changes: list[Any] = [None] * len(runs)
    queue = workers.Queue(enumerate(runs))

    def work(device: Device) -> None:
        engine = cache.engine.alone(device)
        room = engine.zeros((size, size), cache.rows.norms.dtype)
        for place, run in queue:
            rows = _choose(run, recent[run.key], size)
            room = engine.matrix(room, cache.rows.take(rows))
            K = jax.device_put(room, device, may_alias=True)
            after, steps = _descend(K, run, rows, replace(cache.schedule, lanes=1))
            coef = np.array(run.state.coef)
            change, coef[rows] = after - coef[rows], after
            states[place] = run.state._replace(coef=coef, steps=steps)  # type: ignore[arg-type]
            changes[place] = rows[change != 0], change[change != 0]
            tick(0)

    workers.run(work, cache.engine.seats[: len(runs)])
    return states, changes


def _choose(run: Run, recent: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` rows: free ones first, for up to half, and then those that most want to rise or fall."""
    coef, gradient, (lower, upper) = np.asarray(run.state.coef), np.asarray(run.state.gradient), run.box
    # A scattered order breaks ties, or sorted data would fill a block with neighbours.
    scattered = np.random.default_rng(int(run.state.steps)).permutation(len(coef))
    free = (coef > lower) & (coef < upper)
    turn = np.full(len(coef), np.inf)
    for able, wish in ((coef < upper, gradient), (coef > lower, -gradient)):
        rows = scattered[able[scattered]]
        if len(rows) > size:
            rows = rows[np.argpartition(wish[rows], size)[:size]]
        rows = rows[np.argsort(wish[rows])]
        turn[rows] = np.minimum(turn[rows], np.arange(len(rows)))
    staying = np.flatnonzero(free) if 2 * free.sum() <= size else recent[free[recent]]
    turn[np.random.default_rng(0).permutation(staying)[: size // 2]] = -1
    rows = np.flatnonzero(turn < np.inf)
    return np.sort(rows[np.argsort(turn[rows])[:size]])


def _descend(K: jax.Array, run: Run, rows: np.ndarray, schedule: Any) -> tuple[np.ndarray, np.ndarray]:
    advance = programs.advance(len(K), K.dtype, schedule, K.device)
    coef, gradient, *box = (
        padded(part[rows], len(K)) for part in (run.state.coef, run.state.gradient, *run.box)
    )
    state = dual.resume(dual.init(coef, gradient, schedule), run.standing)._replace(steps=run.state.steps)
    target, limit = np.maximum(run.target / 2, _SHARE_OF_GAP * run.standing.gap), np.int32(run.stop.max_steps)
    for _ in range(_CALLS_PER_BLOCK):
        workers.checkpoint()
        state = advance(K, tuple(box), state, target, limit)
        if not (np.asarray(state.gap) > target and np.asarray(state.steps) < limit):
            break
    return np.asarray(state.coef)[: len(rows)], np.asarray(state.steps)
