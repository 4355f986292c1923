"""Solving many labels over a matrix that is held whole: bounded calls, with finished lanes refilled."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import jax
import numpy as np

from jaxml import workers
from jaxml.solvers import programs
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Run
from jaxml.solvers.schedule import Schedule

# Lanes stay on the device for up to this many calls, with only their gaps read in between. More
# saves transfers, and leaves finished lanes idle for longer.
_CALLS_PER_VISIT = 8


def drive(K: jax.Array, waiting: Iterator[Run], schedule: Schedule) -> Iterator[list[Run]]:
    """Yields the runs that have ended, possibly none, after each visit to the device."""
    runs: list[Run] = []
    while runs := runs + list(islice(waiting, schedule.lanes - len(runs))):
        workers.checkpoint()
        if ready := [run for run in runs if run.status == Status.RUNNING and not run.check_due]:
            for run, state in zip(ready, _visit(K, ready, schedule), strict=True):
                run.review(state)
        if due := [run for run in runs if run.check_due]:
            products = programs.products(K, [run.nonzero for run in due], schedule)
            for run, product in zip(due, products, strict=True):
                run.check(product)
        yield [run for run in runs if run.status != Status.RUNNING]
        runs = [run for run in runs if run.status == Status.RUNNING]


def _visit(K: jax.Array, runs: list[Run], schedule: Schedule) -> list[Any]:
    advance = programs.advance(len(K), K.dtype, schedule, K.device)
    limit = np.int32(runs[0].stop.max_steps)
    lanes = [(run.box, run.state, run.target) for run in runs]
    if schedule.lanes == 1:
        return [jax.tree.map(np.asarray, advance(K, *lanes[0], limit))]
    lanes += [(*lanes[0][:2], np.float64(np.inf))] * (schedule.lanes - len(runs))
    box, state, target = jax.tree.map(lambda *parts: np.stack(parts), *lanes)
    resident_box, resident_target = jax.device_put((box, target), K.device)
    for _ in range(_CALLS_PER_VISIT):
        workers.checkpoint()
        state = advance(K, resident_box, state, resident_target, limit)
        gap, steps = jax.device_get((state.gap, state.steps))
        if 2 * ((gap > target) & (steps < limit)).sum() <= len(runs):
            break
    return [type(state)(*parts) for parts in islice(zip(*jax.device_get(state), strict=True), len(runs))]
