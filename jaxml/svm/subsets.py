"""Solving labels that each have a few rows of their own, without the matrix of all rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import Any

import numpy as np

from jaxml.matrices.matrix import KernelMatrix, placed
from jaxml.matrices.stored import Whole
from jaxml.runtime import memory, threads
from jaxml.runtime.buffers import Buffer
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick
from jaxml.solvers import programs
from jaxml.solvers.optimality import Problem
from jaxml.solvers.plan import SolverPlan, plan
from jaxml.solvers.runs import Outcome, Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import labels as solving
from jaxml.svm.labels import Label

# Spare places in a label's matrix, as a share of its rows. More let it reuse more of the label
# before it, and make each of the solver's rounds dearer.
_SLACK = 0.0625
# The share of its matrix that a label typically has to compute. It only picks the faster of two ways.
_SHARE_COMPUTED = 0.25
# The height and width of the tiles that complete it. Smaller ones waste less, but take more calls.
_TILE = 112, 688


class SubsetSolver:
    """Every matrix has one size, so that the solver compiles once. Plans, or refuses, when it is made."""

    def __init__(self, matrix: KernelMatrix, most: int, labels: int, held: int) -> None:
        """For `labels` labels of up to `most` rows each, while the caller holds `held` bytes."""
        self.matrix, count, backend = matrix, len(matrix), matrix.backend

        def planned(size: int, labels: int = labels) -> SolverPlan:
            return plan(matrix.take(np.arange(size)), labels, held)

        def whole(size: int) -> bool:
            try:
                found = planned(size)
            except memory.DoesNotFit:  # though a smaller size may
                return False
            return not (found.block or found.sharded)

        # With no threads that keep a matrix of their own, groups of labels go to plain solvers.
        self.size, self.threads = most, 0
        roomy = min(count, int(most * (1 + _SLACK)))
        if widths := range(backend.layout.labels_per_matrix, 1, -1):
            self.size = next(filter(whole, (min(count, most * wide) for wide in widths)), most)
        elif _SHARE_COMPUTED * labels * most**2 >= count**2 and whole(count):
            self.size = count
        elif whole(roomy) and roomy < count:
            self.size, first = roomy, planned(roomy, labels=1)
            values = matrix.dtype.itemsize * first.size**2
            each = values + first.size * matrix.rows.bytes_per_row
            self.threads = min(
                len(first.matrix.backend.workers), (backend.budget - first.bytes + values) // each
            )
        self.plan = planned(self.size, 1 if self.threads else labels)  # a thread solves one label at a time

    def compiling(self) -> AbstractContextManager[None]:
        """Compiles the solver on other threads meanwhile."""
        workers = self.plan.matrix.backend.workers[: self.threads]
        return programs.compiling(self.plan.size, self.matrix.dtype, self.plan.schedule, workers)

    def solve(
        self, subsets: Sequence[np.ndarray], labels: Sequence[Label], stop: Stop, tick: Tick
    ) -> list[Outcome]:
        """`labels[i]` is over the rows `subsets[i]`, but outcomes name positions among all rows."""
        outcomes: list[Any] = [None if label.work > 0 else label.constant() for label in labels]
        todo = {i: subsets[i] for i, outcome in enumerate(outcomes) if outcome is None}
        tick(len(labels) - len(todo))

        def solve_on(solver: Solver, rows: np.ndarray, places: dict[int, np.ndarray]) -> None:
            def task(turn: int) -> Task:
                parts = np.zeros((3, len(rows)))
                parts[:, places[group[turn]]] = labels[group[turn]].task().problem
                return Task(Problem(*parts))

            group = list(places)
            solved = solving.solve(solver, [labels[i] for i in group], stop, tick, task)
            for i, outcome in zip(group, solved, strict=True):
                outcomes[i] = outcome._replace(support=rows[outcome.support].astype(np.int32))

        if todo:
            (self._one_by_one if self.threads else self._in_groups)(todo, solve_on)
        return outcomes

    def _one_by_one(self, subsets: dict[int, np.ndarray], solve_on: Callable[..., None]) -> None:
        """Each thread keeps one matrix. Prefixes only get shorter, so each label finds its own in place."""
        size = self.plan.size
        popular = _Popularity(list(subsets.values()), len(self.matrix), min(size, len(self.matrix)))
        prefix = {i: popular.prefix(subset) for i, subset in subsets.items()}
        queue = threads.Queue(sorted(subsets, key=lambda i: -prefix[i]))

        def work(device: Device) -> None:
            whole, known = Whole(self.matrix.backend.alone(device), size), 0
            whole.buffers.append(whole.backend.zeros((size, size), self.matrix.dtype))
            try:
                for i in queue:
                    rows, places = popular.arranged(subsets[i], prefix[i])
                    own = self._plan_for(rows)
                    _complete(own.matrix.alone(device), whole.buffers[0], min(known, prefix[i]))
                    whole.publish()
                    solve_on(Solver(replace(own, matrix=own.matrix.alone(device)), whole), rows, {i: places})
                    known = prefix[i]
            finally:
                whole.release()

        threads.run(work, self.plan.matrix.backend.workers[: min(self.threads, len(subsets))])

    def _in_groups(self, subsets: dict[int, np.ndarray], solve_on: Callable[..., None]) -> None:
        waiting = list(subsets)
        while waiting:
            used, group = np.zeros(len(self.matrix), bool), []
            while waiting and used.sum() + np.count_nonzero(~used[subsets[waiting[0]]]) <= self.size:
                used[subsets[waiting[0]]] = True
                group.append(waiting.pop(0))
            rows = np.flatnonzero(used)
            with closing(Solver(self._plan_for(rows))) as solver:
                solve_on(solver, rows, {i: np.searchsorted(rows, subsets[i]) for i in group})

    def _plan_for(self, rows: np.ndarray) -> SolverPlan:
        return replace(self.plan, matrix=replace(self.plan.matrix, rows=self.matrix.rows.take(rows)))


class _Popularity:
    """Lays each subset out in `size` places: a prefix of the rows that most labels keep, then its others.

    The prefix may hold rows that the subset lacks. They get a box of width zero.
    """

    def __init__(self, subsets: Sequence[np.ndarray], count: int, size: int) -> None:
        votes = np.bincount(np.concatenate(subsets), minlength=count)
        self.size, self.rows = size, np.argsort(-votes, kind="stable")[:size]
        self.rank = np.full(count, size)
        self.rank[self.rows] = np.arange(size)

    def prefix(self, subset: np.ndarray) -> int:
        """The longest prefix that leaves places for the rest of the subset."""
        unused = np.cumsum(np.bincount(self.rank[subset], minlength=self.size)[: self.size] == 0)
        return int(np.searchsorted(unused, self.size - len(subset), side="right"))

    def arranged(self, subset: np.ndarray, prefix: int) -> tuple[np.ndarray, np.ndarray]:
        """The row in each place, and the place of each row of the subset."""
        places = self.rank[subset]
        others = places >= prefix
        places[others] = prefix + np.arange(others.sum())
        return np.concatenate([self.rows[:prefix], subset[others]]), places


def _complete(matrix: KernelMatrix, out: Buffer, known: int) -> None:
    """`fill_symmetric`, given that `out` is right for the first `known` rows."""
    height, width = (min(side, matrix.side(len(out.values))) for side in _TILE)
    device = matrix.backend.workers[0]
    columns = [placed(block, device, right=True) for block in matrix.blocks(width)]
    for top in range(known, len(matrix), height):
        strip, bottom = matrix.block(top, height), min(top + height, len(matrix))
        for left, block in zip(range(0, bottom, width), columns, strict=False):
            out.write_mirrored(matrix.tile(strip, block), top, left, bottom)
