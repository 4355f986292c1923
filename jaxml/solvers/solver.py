"""The way in to the solver: tasks go in, outcomes come out, whatever holds the kernel matrix."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxml.cluster.team import Team, team_of
from jaxml.matrices.rows import Rows, overflow
from jaxml.runtime import threads
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick, no_tick
from jaxml.solvers import blocks, lanes, programs, shards, spreading, sweeps
from jaxml.solvers.cache import RowCache
from jaxml.solvers.optimality import Status
from jaxml.solvers.plan import Plan
from jaxml.solvers.runs import MakeTask, Outcome, Run, Stop

_Begin = Callable[[int], Run]
_Collect = Callable[[Iterator[list[Run]]], None]


class Solver:
    """Solves any number of tasks over one set of rows. Kernel values are kept from call to call."""

    def __init__(self, plan: Plan, rows: Rows, matrix: jax.Array | None = None) -> None:
        """A caller that has the whole matrix, at the plan's size and on its one device, may pass it."""
        self.plan, self.rows = plan, rows
        if matrix is not None:
            self._matrices = {matrix.device: matrix}

    def solve(self, tasks: Sequence[MakeTask], stop: Stop, tick: Tick = no_tick) -> list[Outcome]:
        """Outcomes in the order of `tasks`, which are started in that order: put the hardest first.

        If the plan's devices belong to several processes, each makes this call and gets every outcome.
        """
        if not tasks:
            return []
        plan, diagonal, twins = self.plan, self._diagonal, self._twins
        mine: dict[int, Outcome] = {}

        def begin(key: int) -> Run:
            return Run(key, tasks[key](), diagonal, stop, plan.schedule, twins)

        def report(finished: int) -> None:
            team.check()
            tick(finished)

        def collect(endings: Iterator[list[Run]]) -> None:
            for ended in endings:
                for run in ended:
                    if run.status == Status.NOT_FINITE:
                        raise overflow(diagonal.dtype)
                    mine[run.key] = run.outcome()
                report(len(ended))

        with team_of(plan.devices) as team:
            if plan.sharded:
                self._on_shards(team, len(tasks), begin, collect)
            elif plan.block:
                self._in_blocks(team.deal(len(tasks)), begin, collect, report)
            else:
                self._on_copies(team, len(tasks), begin, collect)
            outcomes = mine if plan.sharded else spreading.pooled(team, mine)
        tick(len(outcomes) - len(mine))
        return [outcomes[key] for key in range(len(tasks))]

    def _on_copies(self, team: Team, count: int, begin: _Begin, collect: _Collect) -> None:
        matrices, queue = self._matrices, threads.Queue(team.claims(count))
        threads.run(
            lambda device: collect(lanes.drive(matrices[device], map(begin, queue), self.plan.schedule)),
            self.plan.engine.seats[:count],
        )

    def _on_shards(self, team: Team, count: int, begin: _Begin, collect: _Collect) -> None:
        K = self._shards
        team.meet()
        with threads.scope(self.plan.engine.seats[0]):
            collect(lanes.drive(K, map(begin, range(count)), self.plan.schedule))

    def _in_blocks(self, keys: list[int], begin: _Begin, collect: _Collect, tick: Tick) -> None:
        plan, caches = self.plan, self._caches

        def sweep(device: Device) -> None:
            own = keys[list(caches).index(device) :: len(caches)]
            for first in range(0, len(own), plan.labels_at_once):
                batch = own[first : first + plan.labels_at_once]
                collect(blocks.drive(caches[device], [*map(begin, batch)], plan.block, tick))

        threads.run(sweep, list(caches))

    @cached_property
    def _diagonal(self) -> np.ndarray:
        diagonal = programs.padded(
            self.plan.engine.diagonal(self.rows), self.plan.size, self.rows.norms.dtype
        )
        if not np.isfinite(diagonal).all():
            raise overflow(diagonal.dtype)
        return diagonal

    @cached_property
    def _twins(self) -> np.ndarray | None:
        if self.rows.twins is None:
            return None
        _, first, group = np.unique(self.rows.ids, return_index=True, return_inverse=True)
        return first[group]

    @cached_property
    def _caches(self) -> dict[Device, RowCache]:
        """One on each accelerator. CPU devices share one."""
        plan, whole = self.plan, self.plan.engine
        engines = [whole] if whole.on_host else map(whole.alone, whole.seats)
        return {
            engine.seats[0]: RowCache(engine, self.rows, plan.cached_rows, plan.size, plan.schedule)
            for engine in engines
        }

    @cached_property
    def _shards(self) -> jax.Array:
        return shards.matrix(self.plan.engine, self.rows, self.plan.size, self.plan.devices)

    @cached_property
    def _matrices(self) -> dict[Device, jax.Array]:
        """The whole matrix on each device. CPU devices share one copy."""
        plan, dtype = self.plan, self.rows.norms.dtype
        devices = list(dict.fromkeys(plan.engine.seats))
        with _compiling(plan, dtype, devices), team_of(plan.devices) as team:
            room = plan.engine.zeros((plan.size, plan.size), dtype)
            K = spreading.matrix(team, plan.engine, room, self.rows)
        with threads.scope(devices[0]):
            return {device: jax.device_put(K, device, may_alias=True) for device in devices}


@contextmanager
def _compiling(plan: Plan, dtype: Any, devices: Sequence[Device]) -> Iterator[None]:
    """Compiles what solving on a whole matrix will call, on other threads, while the caller computes it."""
    shapes = plan.size, dtype, plan.schedule
    with ThreadPoolExecutor(2, thread_name_prefix="jaxml") as pool:
        jobs: list[Future[Any]] = [pool.submit(programs.advance, *shapes, device) for device in devices]
        if not plan.schedule.fixed_trips:
            jobs += [pool.submit(sweeps.prepare, *shapes, device) for device in devices]
        yield
    for job in jobs:
        job.result()
