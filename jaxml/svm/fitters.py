"""Label problems in, solutions out: exact or reduced, for one fit or for the many of a search."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxml.kernels.base import Kernel
from jaxml.matrices.scoring import KernelTiles
from jaxml.matrices.training import TrainingData
from jaxml.reduction.reducer import ReductionSettings
from jaxml.runtime.progress import Tick, bar
from jaxml.solvers.optimality import Problem, Status
from jaxml.solvers.plan import plan
from jaxml.solvers.runs import Outcome, Sparse, Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import labels
from jaxml.svm.assembly import expansion_of
from jaxml.svm.costs import ClassWeight
from jaxml.svm.labels import Label
from jaxml.svm.reduced import Reduced

# The rows from which a kernel's variance is estimated. It need be right to only about a tenth.
_SAMPLED_ROWS = 128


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


# Solutions to begin from, each with a factor. Their sum is the start.
Near = Sequence[tuple[Sequence[Outcome], float]]


class Fitter(ABC):
    """Every fit under one kernel. What the fits share is kept until `close`."""

    def __init__(self, data: TrainingData, kernel: Kernel, stop: Stop, reserved: int) -> None:
        self.matrix = labels.matrix_of(data, kernel)
        self.data, self.stop, self.reserved = data, stop, reserved

    @staticmethod
    def of(
        data: TrainingData, kernel: Kernel, stop: Stop, reduction: ReductionSettings | None, reserved: int = 0
    ) -> Fitter:
        """The caller holds `reserved` bytes of the budget."""
        if reduction is None:
            return ExactFitter(data, kernel, stop, reserved)
        return ReducedFitter(data, kernel, stop, reserved, reduction)

    @cached_property
    def variance(self) -> float:
        """The rows' variance in feature space. Coefficients scale with its inverse."""
        matrix = self.matrix
        count = min(len(matrix), _SAMPLED_ROWS)
        sample = matrix.take(np.random.default_rng(0).choice(len(matrix), count, replace=False))
        out = matrix.backend.zeros((_SAMPLED_ROWS, _SAMPLED_ROWS), matrix.dtype)
        sample.fill_symmetric(out)
        K = np.asarray(out.values, np.float64)
        with np.errstate(invalid="ignore"):  # the solver reports an overflow
            own = np.trace(K[:count, :count]) / count
            variance = own - K[:count, :count].mean()
        return float(variance) if variance > np.finfo(matrix.dtype).eps * abs(own) else 1.0

    def prepare(self, progress: bool | None) -> None:  # noqa: B027
        """Does the work that comes before a fit on all rows and has a bar of its own, if there is any."""

    def make_room(self) -> None:
        """Lets go of what another kernel's fitter needs the memory for."""
        self.close()

    @abstractmethod
    def fit(
        self, setting: Setting, tick: Tick, fold: Fold | None = None, near: Near = (), tol: float = 0
    ) -> Fit:
        """On the fold's rows, or on all. A search may offer a start and a looser `tol`."""

    @abstractmethod
    def close(self) -> None: ...

    def _seen_by(self, fold: Fold | None) -> TrainingData:
        """The held-out signs are erased, so that nothing further down can count them."""
        if fold is None:
            return self.data
        return replace(self.data, signs=self.data.signs * (fold.weights > 0), weights=fold.weights)


class ExactFitter(Fitter):
    """Folds and settings are only other boxes over one matrix."""

    def __init__(self, data: TrainingData, kernel: Kernel, stop: Stop, reserved: int) -> None:
        super().__init__(data, kernel, stop, reserved)
        held = reserved + labels.held_bytes(self.matrix, len(data.signs))
        self._solver = Solver(plan(self.matrix, len(data.signs), held))

    def make_room(self) -> None:
        backend = self.data.backend
        if not backend.processes.least(2 * self._solver.plan.bytes <= backend.budget)[0]:
            self.close()

    def fit(
        self, setting: Setting, tick: Tick, fold: Fold | None = None, near: Near = (), tol: float = 0
    ) -> Fit:
        data = self._seen_by(fold)
        problems = [Label.of(y, data.weights, *setting, i) for i, y in enumerate(data.signs)]

        def task(i: int) -> Task:
            problem = problems[i].task().problem
            return Task(problem, _feasible(near, i, problem), None if fold is None else fold.held)

        labels.require_same(self.matrix, problems)
        stop = self.stop._replace(tol=max(tol, self.stop.tol), confirmed=tol <= self.stop.tol)
        outcomes = labels.solve(self._solver, problems, stop, tick, task)
        if fold is None:
            return Fit(outcomes, None)
        scores = np.empty((len(fold.held), len(outcomes)), data.dtype)
        for label, outcome in enumerate(outcomes):
            scores[:, label] = outcome.bias if outcome.status == Status.CONSTANT else outcome.watched
        return Fit([outcome._replace(watched=None) for outcome in outcomes], scores)

    def close(self) -> None:
        self._solver.close()


class ReducedFitter(Fitter):
    """Each fold is reduced once, from its own rows alone, and then solved for any setting."""

    def __init__(
        self, data: TrainingData, kernel: Kernel, stop: Stop, reserved: int, rule: ReductionSettings
    ) -> None:
        super().__init__(data, kernel, stop, reserved)
        self._rule = rule
        self._reduced: dict[int, Reduced] = {}  # by the fold's identity

    def prepare(self, progress: bool | None) -> None:
        with bar(progress, len(self.matrix), "Reducing", "row") as tick:
            self._reduce(None, tick)

    def fit(
        self, setting: Setting, tick: Tick, fold: Fold | None = None, near: Near = (), tol: float = 0
    ) -> Fit:
        """A label's few rows are solved as in `train`."""
        data, reduced = self.data, self._reduce(fold, lambda _: tick(0))
        outcomes = reduced.solve(*setting, self.stop, tick)
        scores = None
        if fold is not None:
            backend = replace(data.backend.local(), budget=data.backend.budget - self.reserved)
            rows = data.X[data.kept[fold.held]]
            scores = expansion_of(self.matrix, outcomes, self.stop.tol).scores(
                rows, engine=KernelTiles(backend)
            )
        return Fit(outcomes, scores, [len(k.rows) for k in reduced.kept], [k.residual for k in reduced.kept])

    def close(self) -> None:
        self._reduced.clear()

    def _reduce(self, fold: Fold | None, tick: Tick) -> Reduced:
        if id(fold) not in self._reduced:
            if fold is None:  # the folds have had their turn
                self.close()
            self._reduced[id(fold)] = Reduced(
                self._seen_by(fold), self.matrix, self._rule, tick, self.reserved
            )
        return self._reduced[id(fold)]


def _feasible(near: Near, label: int, problem: Problem) -> Sparse | None:
    """One label's start, made to fit the box and to add up to zero."""
    if not near:
        return None
    total = np.zeros(len(problem.y))
    for outcomes, factor in near:
        total[outcomes[label].support] += factor * outcomes[label].coef
    rows = np.flatnonzero(total * (problem.upper + problem.lower) > 0)
    if not len(rows):
        return None
    coef, lower, upper = total[rows], problem.lower[rows], problem.upper[rows]
    # In a smaller box the largest coefficients are cut off and the others shrink by less. Going half of
    # the way, on a log scale, took fewer steps over a whole path than scaling all or clipping alone.
    excess = (coef / (upper + lower)).max()
    coef = np.clip(coef / np.sqrt(max(excess, 1)), lower, upper)
    positive, negative = coef[coef > 0].sum(), -coef[coef < 0].sum()
    if not (positive and negative):
        return None
    return rows, coef * (min(positive, negative) / np.where(coef > 0, positive, negative))
