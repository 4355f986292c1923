"""Solving labels that each have a few rows of their own, without the matrix of all rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxml.runtime import devices, memory, threads
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick
from jaxml.solvers.optimality import Problem
from jaxml.solvers.plan import Plan, plan
from jaxml.solvers.runs import Outcome, Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import labels as solving
from jaxml.svm.job import Job, Space
from jaxml.svm.labels import Label
from jaxml.svm.pool import Pool, complete

# Spare places in a label's matrix, as a share of its rows. More let it reuse more of the label
# before it, and make each of the solver's rounds dearer.
_SLACK = 0.0625
# The share of its matrix that a label typically has to compute. It only picks the faster of two ways.
_SHARE_COMPUTED = 0.25
# An accelerator wants many labels at once, so they share a matrix of up to this many labels' rows.
_LABELS_WIDE = 10


class Gathered:
    """Every matrix has one size, so that the solver compiles once. Plans, or refuses, when it is made."""

    def __init__(self, job: Job, space: Space, most: int, labels: int, held: int) -> None:
        """For `labels` labels of up to `most` rows each, while the caller holds `held` bytes."""
        self.job, self.rows, count = job, space.rows, len(space.rows)

        def planned(size: int, labels: int = labels) -> Plan:
            return plan(job.budget, held, space.kernel, self.rows.take(np.arange(size)), labels, job.devices)

        def whole(size: int) -> bool:
            try:
                layout = planned(size)
            except ValueError:  # refused, though a smaller size may do
                return False
            return not (layout.block or layout.sharded)

        item, on_host = self.rows.norms.itemsize, devices.on_host(job.devices[0])
        self.size, self.seats = most, 0  # with no seats of its own, groups of labels go to plain solvers
        roomy = min(count, int(most * (1 + _SLACK)))
        if not on_host:
            sizes = (min(count, most * wide) for wide in range(_LABELS_WIDE, 1, -1))
            self.size = next(filter(whole, sizes), most)
        elif _SHARE_COMPUTED * labels * most**2 >= count**2 and whole(count):
            self.size = count
        elif whole(roomy) and roomy < count:
            self.size, first = roomy, planned(roomy, labels=1)
            each = item * first.size**2 + first.size * self.rows.bytes_per_row
            self.seats = min(
                len(first.engine.seats), (job.budget - first.bytes + item * first.size**2) // each
            )
        self.plan = planned(self.size, 1 if self.seats else labels)  # a seat solves one label at a time

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Compiles the solver on another thread meanwhile, by solving a problem of two rows."""

        @memory.released
        def rehearse(device: Device) -> None:
            y = np.array([-1.0, 1.0])
            task = Task(Problem(y, np.minimum(y, 0), np.maximum(y, 0)))
            with threads.scope(device):
                self._solver(self._room(), np.zeros(2, int), device).solve([lambda: task], Stop(1.0, 1))

        with ThreadPoolExecutor(1) as compiler:
            for device in dict.fromkeys(self.plan.engine.seats[: self.seats]):
                compiler.submit(rehearse, device)
            yield

    def solve(self, subsets: Sequence[np.ndarray], labels: Sequence[Label], tick: Tick) -> list[Outcome]:
        """`labels[i]` is over the rows `subsets[i]`, but outcomes name positions among all rows."""
        outcomes: list[Any] = [None if label.work > 0 else label.constant() for label in labels]
        todo = [i for i, outcome in enumerate(outcomes) if outcome is None]
        tick(len(labels) - len(todo))

        def solve_on(solver: Solver, layout: np.ndarray, places: dict[int, np.ndarray]) -> None:
            def task(turn: int) -> Task:
                return _spread(labels[keys[turn]].task(), places[keys[turn]], len(layout))

            keys = list(places)
            solved = solving.solve(solver, [labels[i] for i in keys], self.job.stop, tick, task)
            for i, outcome in zip(keys, solved, strict=True):
                outcomes[i] = outcome._replace(support=layout[outcome.support].astype(np.int32))

        (self._one_by_one if self.seats else self._in_groups)({i: subsets[i] for i in todo}, solve_on)
        return outcomes

    def _one_by_one(self, subsets: dict[int, np.ndarray], solve_on: Callable[..., None]) -> None:
        """Each seat keeps one matrix. Prefixes only get shorter, so each label finds its own in place."""
        pool = Pool(list(subsets.values()), len(self.rows), min(self.plan.size, len(self.rows)))
        prefix = {i: pool.prefix(subset) for i, subset in subsets.items()}
        queue = threads.Queue(sorted(subsets, key=lambda i: -prefix[i]))

        @memory.released
        def work(device: Device) -> None:
            engine, room, fresh = self.plan.engine.alone(device), self._room(), True
            for i in queue:
                layout, places = pool.layout(subsets[i], prefix[i])
                complete(engine, room, self.rows.take(layout), 0 if fresh else prefix[i])
                solve_on(self._solver(room, layout, device), layout, {i: places})
                fresh = False

        if subsets:
            threads.run(work, self.plan.engine.seats[: min(self.seats, len(subsets))])

    def _in_groups(self, subsets: dict[int, np.ndarray], solve_on: Callable[..., None]) -> None:
        @memory.released
        def solve_group(group: list[int], layout: np.ndarray) -> None:
            places = {i: np.searchsorted(layout, subsets[i]) for i in group}
            solve_on(Solver(self.plan, self.rows.take(layout)), layout, places)

        waiting = list(subsets)
        while waiting:
            used, group = np.zeros(len(self.rows), bool), []
            while waiting and used.sum() + np.count_nonzero(~used[subsets[waiting[0]]]) <= self.size:
                used[subsets[waiting[0]]] = True
                group.append(waiting.pop(0))
            solve_group(group, np.flatnonzero(used))

    def _room(self) -> np.ndarray:
        return self.plan.engine.zeros((self.plan.size, self.plan.size), self.rows.norms.dtype)

    def _solver(self, room: np.ndarray, layout: np.ndarray, device: Device) -> Solver:
        alone = replace(self.plan, engine=self.plan.engine.alone(device))
        return Solver(alone, self.rows.take(layout), jax.device_put(room, device, may_alias=True))


def _spread(task: Task, places: np.ndarray, size: int) -> Task:
    parts = np.zeros((3, size))
    parts[:, places] = task.problem
    return Task(Problem(*parts))
