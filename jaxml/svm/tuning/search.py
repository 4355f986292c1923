"""Grid search with early dropping: each setting runs fold by fold, until it is done or clearly behind."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxml.kernels.base import Kernel
from jaxml.matrices.training import TrainingData
from jaxml.runtime.progress import Tick
from jaxml.selection.heldout import BYTES_PER_CELL, Goal, HeldOut, Thresholds
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Outcome, Stop
from jaxml.svm.costs import DEC
from jaxml.svm.extreme_points import ExtremePoints
from jaxml.svm.fitters import Fit, Fitter, Fold, Setting
from jaxml.svm.tuning.grid import Grid

# A setting is dropped when it trails the best so far on the same folds by this share of the best score,
# plus one over the root of the positives seen, which stands for chance. Less is faster, and riskier.
_DROP_MARGIN = 0.02
# Solutions kept for each fold: the latest, the start for the next path, and the best trial's.
_SOLUTIONS_KEPT = 3


class Entry(NamedTuple):
    """A line of the table of results."""

    gamma: float
    C: float
    dec_alpha: float
    score: float
    folds: int
    merit: float


class Solution(NamedTuple):
    """Every label's solution on one fold, kept as a warm start."""

    outcomes: list[Outcome]
    variance: float  # that of the kernel, so that the solution can be scaled for another


class Trial(NamedTuple):
    """One setting's fits and held-out scores."""

    fitter: Fitter
    setting: Setting
    fits: list[Solution]
    held: HeldOut
    rules: dict[int, Thresholds]  # by the number of folds that were scored

    @property
    def rule(self) -> Thresholds:
        return self.rules[len(self.fits)]

    @property
    def entry(self) -> Entry:
        gamma, (C, weight) = getattr(self.fitter.matrix.kernel, "gamma", np.nan), self.setting
        alpha = weight.alpha if isinstance(weight, DEC) else np.nan
        return Entry(gamma, C, alpha, self.rule.value, len(self.fits), self.rule.merit)


@dataclass
class GridSearch:
    """Tries every setting of the grid, with warm starts."""

    data: TrainingData
    stop: Stop
    grid: Grid
    folds: list[Fold]
    goal: Goal
    tol: float
    early_dropping: bool
    reduction: ExtremePoints | None
    tick: Tick
    entries: list[Entry] = field(default_factory=list)
    best: Trial | None = None
    out_of_steps: int = 0  # fits of one label on one fold that `max_steps` cut short

    @staticmethod
    def size(grid: Grid) -> int:
        """Return the most settings that are tried."""
        return math.prod(grid.shape)

    def run(self) -> tuple[Trial, Fit]:
        """Return the best trial, and its fit on all rows. Warm starts never cross between folds."""
        warm_starts: dict[int, Solution] = {}  # by fold, the solution at the largest C
        try:
            for kernel in self.grid.kernels:
                self._try_kernel(kernel, warm_starts)
            best = self.best
            assert best is not None
            near = [(outcomes, 1 / len(best.fits)) for outcomes, _ in best.fits]
            return best, best.fitter.fit(best.setting, self.tick, near=near)
        finally:
            if self.best:
                self.best.fitter.close()

    def results(self) -> dict[str, np.ndarray]:
        """Return the table of results, as columns."""
        table = dict(zip(Entry._fields, map(np.array, zip(*self.entries, strict=True)), strict=True))
        order = np.lexsort((-table.pop("merit"), -table["folds"]))
        return table | {"rank": np.argsort(order) + 1}

    def _try_kernel(self, kernel: Kernel, warm_starts: dict[int, Solution]) -> None:
        """Try one kernel's settings, and then close every fitter but that of the best trial."""
        earlier = self.best.fitter if self.best else None
        if earlier:
            earlier.make_room()
        fitter = Fitter.of(self.data, kernel, self.stop, self.reduction, self._reserved_bytes())
        try:
            self._try_settings(fitter, warm_starts)
        finally:
            if beaten := earlier if self.best and self.best.fitter is fitter else fitter:
                beaten.close()

    def _try_settings(self, fitter: Fitter, warm_starts: dict[int, Solution]) -> None:
        for first, *rest in self.grid.paths(fitter.variance):
            self._try(fitter, first, warm_starts)
            latest = dict(warm_starts)
            for setting in rest:
                self._try(fitter, setting, latest)

    def _try(self, fitter: Fitter, setting: Setting, near: dict[int, Solution]) -> None:
        """Cross-validate one setting from the warm starts in `near`, and replace those with its solutions."""
        # Scores shrink with a small C, so the tolerance has to shrink with them.
        tol = self.tol * min(1, setting.C * fitter.variance)
        fits, scores, rules = [], [], {}
        for done, fold in enumerate(self.folds, start=1):
            start = [(near[done].outcomes, near[done].variance / fitter.variance)] if done in near else []
            fit = fitter.fit(setting, self.tick, fold, start, tol)
            near[done] = Solution(fit.outcomes, fitter.variance)
            fits.append(near[done])
            scores.append(fit.scores)
            self.out_of_steps += sum(outcome.status == Status.MAX_STEPS for outcome in fits[-1].outcomes)
            # Looking after 1, 2, 4, ... folds keeps the cost of scoring in proportion to the folds.
            if done == len(self.folds) or (self.early_dropping and done.bit_count() == 1):
                rows = np.concatenate([fold.held for fold in self.folds[:done]])
                held = HeldOut(self.data.signs.T[rows], np.concatenate(scores), self.data.weights[rows])
                if held.signs.any():
                    rules[done] = held.rule(self.goal)
                    if self._is_hopeless(held, rules[done], done):
                        break
        self.tick((len(self.folds) - len(fits)) * len(self.data.signs))
        trial = Trial(fitter, setting, fits, held, rules)
        self.entries.append(trial.entry)
        if len(fits) == len(self.folds) and (self.best is None or trial.rule.merit > self.best.rule.merit):
            self.best = trial

    def _is_hopeless(self, held: HeldOut, rule: Thresholds, done: int) -> bool:
        if self.best is None or not (positives := held.positives(self.goal.metric)):
            return False
        rival = self.best.rules[done]
        return rival.merit - rule.merit > max(rival.value, rule.value) * self._margin(positives)

    def _margin(self, positives: float) -> float:
        return _DROP_MARGIN + positives**-0.5

    def _reserved_bytes(self) -> int:
        """Return the most memory that solutions, folds and held-out scores take, with their scratch."""
        labels, count = self.data.signs.shape
        support = np.array([np.count_nonzero(fold.weights) for fold in self.folds])
        held = sum(len(fold.held) for fold in self.folds)
        each_label = count + held * (BYTES_PER_CELL + 3 * (self.data.dtype.itemsize + 1))
        if (reduction := self.reduction) is not None:
            # Each fold's representatives with their weights, its signs, and the proxies for polishing.
            kept = reduction.allowance([fold.weights for fold in self.folds])
            each_label += int((16 * kept + 5 * count).sum())
            support = support if reduction.polish else kept
        each_label += 12 * _SOLUTIONS_KEPT * int(support.sum())
        return labels * each_label + 12 * count * len(self.folds)
