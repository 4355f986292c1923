"""Solving many labels over a whole kernel matrix.

A lane is one label's slot in a compiled call. Calls are bounded, and a finished lane takes the next label.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import jax
import numpy as np

from jaxml.runtime import threads
from jaxml.solvers import programs, sweeps
from jaxml.solvers.dual import DualState
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Run
from jaxml.solvers.schedule import Schedule

Lane = tuple[Any, DualState, Any]  # a box, a state and the gap to reach


def drive(K: jax.Array, waiting: Iterator[Run], schedule: Schedule) -> Iterator[list[Run]]:
    """Solve the `waiting` runs, and yield those that have finished, possibly none, after each device call."""
    runs: list[Run] = []
    for turn in count(1):
        threads.checkpoint()
        free = min(schedule.lanes - len(_ready(runs)), schedule.sweep_labels - len(runs))
        runs += islice(waiting, max(free, 0))
        if not runs:
            return
        if ready := _ready(runs)[: schedule.lanes]:
            for run, state in zip(ready, _turn(K, ready, schedule), strict=True):
                run.review(state)
        if (due := [run for run in runs if run.check_due]) and not (
            ready and turn % schedule.turns_per_check
        ):
            products = sweeps.products(K, [run.nonzero for run in due], schedule)
            for run, product in zip(due, products, strict=True):
                run.check(product)
        yield [run for run in runs if run.status != Status.RUNNING]
        runs = [run for run in runs if run.status == Status.RUNNING]


def _ready(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.ready]


def _turn(K: jax.Array, runs: list[Run], schedule: Schedule) -> list[Any]:
    lanes, limit = [(run.box, run.state, run.target) for run in runs], np.int32(runs[0].stop.max_steps)
    narrow = schedule.narrowed(len(runs))
    return advance(K, lanes, limit, narrow, calls=schedule.calls_per_turn, left_busy=len(runs) // 2)


def advance(
    K: jax.Array, lanes: list[Lane], limit: np.int32, schedule: Schedule, *, calls: int, left_busy: int = 0
) -> list[Any]:
    """Return each lane's state after `calls` calls, or once at most `left_busy` lanes have work left.

    `K` is one matrix for all lanes, or a stack with one for each.
    """
    chunk = programs.advance(K.shape[-1], K.dtype, schedule, K.device, K.ndim == 3)
    idle = [(*lanes[0][:2], np.float64(np.inf))] * (schedule.lanes - len(lanes))
    box, state, target = (
        lanes[0] if schedule.lanes == 1 else jax.tree.map(lambda *p: np.stack(p), *lanes, *idle)
    )
    arguments = box, state, target, limit
    if calls > 1:  # they stay on the device, and only the gaps are read in between
        arguments = programs.beside(K, jax.tree.map(np.asarray, arguments))
    box, state, *ends = arguments
    for call in range(calls):
        programs.checkpoint(K)
        state = chunk(K, box, state, *ends)
        if call + 1 < calls:
            gap, steps = jax.device_get((state.gap, state.steps))
            if np.sum((gap > target) & (steps < limit)) <= left_busy:
                break
    state = jax.tree.map(np.asarray, state)
    if schedule.lanes == 1:
        return [state]
    return [DualState(*(part[lane].copy() for part in state)) for lane in range(len(lanes))]
