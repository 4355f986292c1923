"""The way in to the solver: tasks go in, outcomes come out, whatever holds the kernel matrix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import jax
import numpy as np

from jaxml import workers
from jaxml.devices import Device
from jaxml.kernels.rows import Rows, overflow
from jaxml.progress import Tick, no_tick
from jaxml.solvers import blocks, lanes, programs
from jaxml.solvers.cache import RowCache
from jaxml.solvers.optimality import Status
from jaxml.solvers.plan import Plan
from jaxml.solvers.runs import MakeTask, Outcome, Run, Stop


class Solver:
    """Solves any number of tasks over one set of rows. Kernel values are kept from call to call."""

    def __init__(self, plan: Plan, rows: Rows) -> None:
        self.plan, self.rows = plan, rows

    def solve(self, tasks: Sequence[MakeTask], stop: Stop, tick: Tick = no_tick) -> list[Outcome]:
        """Outcomes in the order of `tasks`, which are started in that order: put the hardest first."""
        if not tasks:
            return []
        plan, diagonal = self.plan, self._diagonal
        outcomes: list[Any] = [None] * len(tasks)

        def begin(key: int) -> Run:
            return Run(key, tasks[key](), diagonal, stop, plan.schedule)

        def collect(endings: Iterator[list[Run]]) -> None:
            for ended in endings:
                for run in ended:
                    if run.status == Status.NOT_FINITE:
                        raise overflow(diagonal.dtype)
                    outcomes[run.key] = run.outcome()
                tick(len(ended))

        if plan.block:
            for first in range(0, len(tasks), plan.labels_at_once):
                runs = [begin(key) for key in range(len(tasks))[first : first + plan.labels_at_once]]
                collect(blocks.drive(self._cache, runs, plan.block, tick))
                del runs
        else:
            matrices, queue = self._matrices, workers.Queue(range(len(tasks)))
            workers.run(
                lambda device: collect(lanes.drive(matrices[device], map(begin, queue), plan.schedule)),
                plan.engine.seats[: len(tasks)],
            )
        return outcomes

    @cached_property
    def _diagonal(self) -> np.ndarray:
        diagonal = programs.padded(
            self.plan.engine.diagonal(self.rows), self.plan.size, self.rows.norms.dtype
        )
        if not np.isfinite(diagonal).all():
            raise overflow(diagonal.dtype)
        return diagonal

    @cached_property
    def _cache(self) -> RowCache:
        return RowCache(
            self.plan.engine, self.rows, self.plan.cached_rows, self.plan.size, self.plan.schedule
        )

    @cached_property
    def _matrices(self) -> dict[Device, jax.Array]:
        """The whole matrix on each device. CPU devices share one copy."""
        plan, dtype = self.plan, self.rows.norms.dtype
        devices = list(dict.fromkeys(plan.engine.seats))
        with ThreadPoolExecutor(1) as compiler:
            for device in devices:
                compiler.submit(programs.advance, plan.size, dtype, plan.schedule, device)
            K = plan.engine.matrix(plan.engine.zeros((plan.size, plan.size), dtype), self.rows)
        with workers.scope(devices[0]):
            return {device: jax.device_put(K, device, may_alias=True) for device in devices}
