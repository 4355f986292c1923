"""Label problems in, solutions out: exact or reduced, for one fit or for the many of a search."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from jaxml.kernels.base import Kernel
from jaxml.models.data import TrainingData
from jaxml.runtime.progress import Tick, bar
from jaxml.solvers.optimality import Problem, Status
from jaxml.solvers.plan import plan
from jaxml.solvers.runs import Outcome, Sparse, Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import labels
from jaxml.svm.costs import ClassWeight
from jaxml.svm.labels import Label
from jaxml.svm.model import expansion_of
from jaxml.svm.reduced import Reduced
from jaxml.svm.reducer import Rule


class Setting(NamedTuple):
    C: float
    class_weight: ClassWeight


class Fold(NamedTuple):
    weights: np.ndarray  # for each kept row; 0 unless the fold trains on it
    held: np.ndarray  # the rows that it scores


class Fit(NamedTuple):
    outcomes: list[Outcome]  # one for each label
    scores: Any  # (held rows, labels) for a fold, else None
    n_rows: Sequence[int] | None = None  # these two come from a reduction
    residual: Sequence[float] | None = None


class Shortcut(NamedTuple):
    """What a search offers to make a fit cheaper."""

    near: Sequence[Sequence[Outcome]] = ()  # solutions to begin from: `scale` times their sum
    scale: float = 1.0
    tol: float | None = None  # a looser one that would do


_NONE = Shortcut()


class Fitter(ABC):
    """Every fit under one kernel. What the fits share is kept until `release`, or the end of a `with`."""

    def __init__(self, data: TrainingData, kernel: Kernel, stop: Stop, reserved: int) -> None:
        self.matrix = labels.matrix_of(data, kernel)
        self.data, self.stop, self.reserved = data, stop, reserved

    @staticmethod
    def of(
        data: TrainingData, kernel: Kernel, stop: Stop, reduction: Rule | None, reserved: int = 0
    ) -> Fitter:
        """The caller holds `reserved` bytes of the budget."""
        if reduction is None:
            return ExactFitter(data, kernel, stop, reserved)
        return ReducedFitter(data, kernel, stop, reserved, reduction)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def prepare(self, progress: bool | None) -> None:  # noqa: B027
        """Does the work that comes before a fit on all rows and has a bar of its own, if there is any."""

    def make_room(self) -> None:
        """Lets go of what another kernel's fitter needs the memory for."""
        self.release()

    @abstractmethod
    def fit(self, setting: Setting, tick: Tick, fold: Fold | None = None, shortcut: Shortcut = _NONE) -> Fit:
        """On the fold's rows, or on all. Ticks count labels."""

    @abstractmethod
    def release(self) -> None: ...

    def _seen_by(self, fold: Fold | None) -> TrainingData:
        """The held-out signs are erased, so that nothing further down can count them."""
        data = self.data
        return (
            data
            if fold is None
            else replace(data, signs=data.signs * (fold.weights > 0), weights=fold.weights)
        )


class ExactFitter(Fitter):
    """Folds and settings are only other boxes over one matrix."""

    def __init__(self, data: TrainingData, kernel: Kernel, stop: Stop, reserved: int) -> None:
        super().__init__(data, kernel, stop, reserved)
        held = reserved + labels.held_bytes(self.matrix, len(data.signs))
        self._solver = Solver(plan(self.matrix, len(data.signs), held))

    def make_room(self) -> None:
        backend = self.data.backend
        if not backend.processes.least(2 * self._solver.plan.bytes <= backend.budget)[0]:
            self.release()

    def fit(self, setting: Setting, tick: Tick, fold: Fold | None = None, shortcut: Shortcut = _NONE) -> Fit:
        data = self._seen_by(fold)
        problems = [Label.of(y, data.weights, *setting, i) for i, y in enumerate(data.signs)]

        def task(i: int) -> Task:
            problem = problems[i].task().problem
            return Task(problem, _feasible(shortcut, i, problem), None if fold is None else fold.held)

        outcomes = labels.solve(
            self._solver, problems, self.stop._replace(tol=shortcut.tol or self.stop.tol), tick, task
        )
        if fold is None:
            return Fit(outcomes, None)
        scores = np.empty((len(fold.held), len(outcomes)), data.dtype)
        for label, outcome in enumerate(outcomes):
            scores[:, label] = outcome.bias if outcome.status == Status.CONSTANT else outcome.watched
        return Fit([outcome._replace(watched=None) for outcome in outcomes], scores)

    def release(self) -> None:
        self._solver.release()


class ReducedFitter(Fitter):
    """Each fold is reduced once, from its own rows alone, and then solved for any setting."""

    def __init__(self, data: TrainingData, kernel: Kernel, stop: Stop, reserved: int, rule: Rule) -> None:
        super().__init__(data, kernel, stop, reserved)
        self._rule = rule
        self._reduced: dict[int, Reduced] = {}  # by the fold's identity

    def prepare(self, progress: bool | None) -> None:
        with bar(progress, len(self.matrix), "Reducing", "row") as tick:
            self._reduce(None, tick)

    def fit(self, setting: Setting, tick: Tick, fold: Fold | None = None, shortcut: Shortcut = _NONE) -> Fit:
        """It takes no shortcut: a label's few rows are solved as in `train`."""
        data, reduced = self.data, self._reduce(fold, lambda _: tick(0))
        outcomes = reduced.solve(
            [reduced.label(i, *setting) for i in range(len(data.signs))], self.stop, tick
        )
        scores = None
        if fold is not None:
            backend = replace(data.backend.local(), budget=data.backend.budget - self.reserved)
            scores = expansion_of(self.matrix, outcomes, self.stop.tol).scores(
                data.X[data.kept[fold.held]], backend
            )
        return Fit(outcomes, scores, [len(k.rows) for k in reduced.kept], [k.residual for k in reduced.kept])

    def release(self) -> None:
        self._reduced.clear()

    def _reduce(self, fold: Fold | None, tick: Tick) -> Reduced:
        if id(fold) not in self._reduced:
            if fold is None:  # the folds have had their turn
                self.release()
            self._reduced[id(fold)] = Reduced(
                self._seen_by(fold), self.matrix, self._rule, tick, self.reserved
            )
        return self._reduced[id(fold)]


def _feasible(shortcut: Shortcut, label: int, problem: Problem) -> Sparse | None:
    """One label's start, made to fit the box and to add up to zero."""
    if not shortcut.near:
        return None
    total = np.zeros(len(problem.y))
    for outcomes in shortcut.near:
        total[outcomes[label].support] += outcomes[label].coef
    rows = np.flatnonzero(total * (problem.upper + problem.lower) > 0)
    if not len(rows):
        return None
    coef, lower, upper = shortcut.scale * total[rows], problem.lower[rows], problem.upper[rows]
    # In a smaller box the largest coefficients are cut off and the others shrink by less. Going half of
    # the way, on a log scale, took fewer steps over a whole path than scaling all or clipping alone.
    excess = (coef / (upper + lower)).max()
    coef = np.clip(coef / np.sqrt(max(excess, 1)), lower, upper)
    positive, negative = coef[coef > 0].sum(), -coef[coef < 0].sum()
    if not (positive and negative):
        return None
    return rows, coef * (min(positive, negative) / np.where(coef > 0, positive, negative))
