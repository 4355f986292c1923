"""Every fit under one kernel, exact or reduced."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxml.cluster.team import team_of
from jaxml.kernels.functions import Kernel
from jaxml.runtime import devices
from jaxml.runtime.progress import Tick
from jaxml.solvers.optimality import Status
from jaxml.solvers.plan import plan
from jaxml.solvers.runs import Outcome, Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import labels
from jaxml.svm.job import Job
from jaxml.svm.labels import Label
from jaxml.svm.model import assemble
from jaxml.svm.prediction import decision_function
from jaxml.svm.reduced import Reduced
from jaxml.svm.reducer import Rule
from jaxml.svm.report import Report, report_of
from jaxml.svm.tuning import starts
from jaxml.svm.tuning.grid import Setting, kernel_variance
from jaxml.svm.tuning.splits import Fold


class Fit(NamedTuple):
    outcomes: list[Outcome]
    variance: float  # that of the kernel, so that the solution can be scaled for another


class ExactFitter:
    """Folds and settings are only other boxes over one matrix. The search holds `reserved` bytes."""

    def __init__(self, job: Job, kernel: Kernel, reserved: int, tick: Tick) -> None:
        self.job, self.space, self.tick = job, job.space(kernel), tick
        held = job.held_bytes(self.space) + reserved
        layout = plan(job.budget, held, kernel, self.space.rows, len(job.signs), job.devices)
        self._solver, self.variance = Solver(layout, self.space.rows), kernel_variance(job, self.space)

    def make_room(self) -> None:
        """Lets go of the kernel values, unless another kernel's fit in the budget beside them."""
        layout = self._solver.plan
        with team_of(self.job.devices) as team:
            if not team.least(2 * layout.bytes <= self.job.budget)[0]:
                self._solver = Solver(layout, self.space.rows)

    def fold(self, setting: Setting, fold: Fold, tol: float, near: Fit | None) -> tuple[Fit, np.ndarray]:
        """The fold's solution and its held-out scores. `near` must come from the same fold."""
        stop = self.job.stop._replace(tol=tol)
        outcomes = self._solve(setting, fold.weights, stop, [near] if near else [], fold.held)
        scores = np.empty((len(fold.held), len(outcomes)), self.job.dtype)
        for label, outcome in enumerate(outcomes):
            scores[:, label] = outcome.bias if outcome.status == Status.CONSTANT else outcome.watched
        return Fit([outcome._replace(watched=None) for outcome in outcomes], self.variance), scores

    def refit(self, setting: Setting, near: Sequence[Fit]) -> tuple[list[Outcome], Report]:
        """The solution on all rows, to the job's own tolerance, from the mean of those in `near`."""
        outcomes = self._solve(setting, self.job.weights, self.job.stop, near, None)
        return outcomes, report_of(outcomes, self.job.signs, devices.describe(self.job.devices))

    def _solve(
        self, setting: Setting, weights: np.ndarray, stop: Stop, near: Sequence[Fit], watch: np.ndarray | None
    ) -> list[Outcome]:
        problems = [Label.of(y, weights, *setting, i) for i, y in enumerate(_visible(self.job, weights))]
        scale = near[0].variance / self.variance / len(near) if near else 0.0

        def task(i: int) -> Task:
            problem = problems[i].task().problem
            return Task(problem, starts.feasible([fit.outcomes[i] for fit in near], scale, problem), watch)

        return labels.solve(self._solver, problems, stop, self.tick, task)


class ReducedFitter:
    """Each fold is reduced once, from its own rows alone, and solved for each setting as `train` would."""

    def __init__(self, job: Job, kernel: Kernel, reserved: int, tick: Tick, rule: Rule) -> None:
        self.job, self.space, self.tick = job, job.space(kernel), tick
        self.variance = kernel_variance(job, self.space)
        self._rule, self._reserved = rule, reserved
        self._by_fold: dict[int, Reduced] = {}

    def make_room(self) -> None:
        self._by_fold.clear()

    def fold(self, setting: Setting, fold: Fold, tol: float, near: Fit | None) -> tuple[Fit, np.ndarray]:
        job = self.job
        if id(fold) not in self._by_fold:
            self._by_fold[id(fold)] = self._reduce(fold.weights)
        outcomes, report = self._solve(self._by_fold[id(fold)], setting)
        scores = decision_function(
            assemble(job, self.space, outcomes, report, setting.C, 0),
            job.X[job.kept[fold.held]],
            memory_budget=job.budget - self._reserved,
            devices=list(devices.local(job.devices)),
        )
        return Fit(outcomes, self.variance), scores

    def refit(self, setting: Setting, near: Sequence[Fit]) -> tuple[list[Outcome], Report]:
        self.make_room()
        return self._solve(self._reduce(self.job.weights), setting)

    def _reduce(self, weights: np.ndarray) -> Reduced:
        job = dataclasses.replace(self.job, signs=_visible(self.job, weights), weights=weights)
        return Reduced(
            job, self.space, self._rule, list(job.signs), lambda _: self.tick(0), held=self._reserved
        )

    def _solve(self, reduced: Reduced, setting: Setting) -> tuple[list[Outcome], Report]:
        outcomes = reduced.solve([reduced.label(i, *setting, i) for i in range(len(reduced.kept))], self.tick)
        sizes, residuals = [len(kept.rows) for kept in reduced.kept], [kept.residual for kept in reduced.kept]
        return outcomes, report_of(
            outcomes, reduced.job.signs, devices.describe(self.job.devices), sizes, residuals
        )


Fitter = ExactFitter | ReducedFitter


def _visible(job: Job, weights: np.ndarray) -> np.ndarray:
    """The signs with the held-out ones erased, so that nothing further down can count them."""
    return job.signs * (weights > 0)
