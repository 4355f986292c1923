"""The SVM solver's entry point: it solves tasks, however the kernel matrix is held."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import jax
import numpy as np

from jaxml.errors import is_out_of_memory
from jaxml.kernels.rows import overflow
from jaxml.matrices.matrix import padded_size
from jaxml.matrices.stored import RowCache, Sharded, Whole
from jaxml.runtime import compiled, memory, threads
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick, no_tick
from jaxml.solvers import blocks, lanes, programs
from jaxml.solvers.optimality import Status
from jaxml.solvers.plan import SolverPlan, plan
from jaxml.solvers.runs import MakeTask, Outcome, Run, Stop

# A task that needs more steps than this is worth compiling for the matrix's own size.
_PADDED_STEPS = 2**15
_Begin = Callable[[int], Run]
_Collect = Callable[[Iterator[list[Run]]], None]


class Solver:
    """Solves any number of tasks over one matrix. Its values are kept from call to call, until `close`."""

    def __init__(self, plan: SolverPlan, whole: Whole | None = None) -> None:
        """A caller that holds the whole matrix, at the plan's size, may lend it."""
        self.plan, self._whole, self._lent = plan, whole, whole is not None
        self._caches: list[RowCache] = []

    def close(self) -> None:
        """Free the kernel values. A later call computes them again."""
        for held in [self._whole] if self._whole else self._caches:
            held.release()
        self._whole, self._caches = None, []

    @compiled.phase("svm_solve")
    def solve(self, tasks: Sequence[MakeTask], stop: Stop, tick: Tick = no_tick) -> list[Outcome]:
        """Return an outcome for each task. They are started in order, so put the hardest first.

        Each of the backend's processes makes this call and gets every outcome.
        """
        if not tasks:
            return []
        matrix, processes = self.plan.matrix, self.plan.matrix.backend.processes
        if not np.isfinite(matrix.diagonal).all():
            raise overflow(matrix.dtype)
        solved: dict[int, Outcome] = {}
        mine = range(len(tasks)) if self.plan.sharded else processes.deal(len(tasks))
        try:
            self._work(tasks, mine, stop, tick, solved)
            if hard := [number for number in mine if number not in solved]:
                self.close()
                self.plan = replace(self.plan, size=padded_size(len(matrix)))
                self._work(tasks, hard, stop, tick, solved)
        except (ValueError, jax.errors.JaxRuntimeError) as error:  # the first comes from a warm call
            if not is_out_of_memory(error) or processes.size > 1 or self._lent:
                raise
            self._shrink(error)
            rest = [number for number in mine if number not in solved]
            solved.update(zip(rest, self.solve([tasks[number] for number in rest], stop, tick), strict=True))
        tick(len(tasks) - len(mine))
        return [solved[number] for number in mine] if self.plan.sharded else processes.pooled(solved, Outcome)

    def _work(
        self,
        tasks: Sequence[MakeTask],
        numbers: Sequence[int],
        stop: Stop,
        tick: Tick,
        solved: dict[int, Outcome],
    ) -> None:
        """Add outcomes to `solved`, except for hard tasks on a matrix that is mostly padding."""
        plan, matrix = self.plan, self.plan.matrix
        diagonal, first_equal = programs.padded(matrix.diagonal, plan.size, matrix.dtype), None
        if matrix.rows.first_equal is not None:
            _, first, group = np.unique(matrix.rows.ids, return_index=True, return_inverse=True)
            first_equal = first[group]
        padded = plan.size > 2 * padded_size(len(matrix)) and not (plan.sharded or plan.block or self._lent)
        if impatient := padded and stop.max_steps > _PADDED_STEPS:
            stop = stop._replace(max_steps=_PADDED_STEPS)

        def begin(number: int) -> Run:
            return Run(number, tasks[number](), diagonal, stop, plan.schedule, first_equal)

        def collect(endings: Iterator[list[Run]]) -> None:
            for ended in endings:
                done = [run for run in ended if not (impatient and run.status == Status.MAX_STEPS)]
                for run in done:
                    if run.status == Status.NOT_FINITE:
                        raise overflow(matrix.dtype)
                    solved[run.number] = run.outcome()
                tick(len(done))

        (self._in_blocks if plan.block else self._on_whole)(numbers, begin, collect, tick)

    def _shrink(self, error: Exception) -> None:
        """Plan again in half of the memory, since the device had less free than it reported."""
        self.close()
        matrix, held = self.plan.matrix, self.plan.held
        backend = replace(matrix.backend, budget=held + (self.plan.bytes - held) // 2)
        try:
            self.plan = plan(matrix.on(backend), self.plan.labels, held)
        except memory.DoesNotFit:
            raise MemoryError(
                "The device ran out of memory even with the matrix in small parts. Stop other programs "
                'that use it, or pass devices="cpu".'
            ) from error

    def _on_whole(self, numbers: Sequence[int], begin: _Begin, collect: _Collect, _: Tick) -> None:
        plan, matrix, queue = self.plan, self.plan.matrix, threads.Queue(numbers)
        if self._whole is None:
            self._whole = (Sharded if plan.sharded else Whole)(matrix.backend, plan.size)
            devices = () if plan.sharded else matrix.backend.workers
            with programs.compiling(plan.size, matrix.dtype, plan.schedule, devices):
                self._whole.fill(matrix)
        arrays, workers = self._whole.arrays, self._whole.workers[: max(1, len(numbers))]
        threads.run(
            lambda device: collect(lanes.drive(arrays[device], map(begin, queue), plan.schedule)), workers
        )

    def _in_blocks(self, numbers: Sequence[int], begin: _Begin, collect: _Collect, tick: Tick) -> None:
        plan, parts = self.plan, self.plan.matrix.backend.by_memory()
        for part in parts[len(self._caches) :]:
            self._caches.append(RowCache(plan.matrix.on(part), plan.cached_rows, plan.size))

        def solve(place: int, _: Device) -> None:
            own = numbers[place :: len(parts)]
            for first in range(0, len(own), plan.labels_at_once):
                runs = [*map(begin, own[first : first + plan.labels_at_once])]
                collect(blocks.drive(self._caches[place], runs, plan.block, plan.schedule, tick))

        threads.each(solve, range(len(parts)), [part.workers[0] for part in parts])
