"""The walk over the grid: each setting runs fold by fold, until it is done or clearly behind."""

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

# A setting is dropped when it trails the leader on the same folds by this share of the leader's score,
# plus one over the root of the positives seen, which stands for chance. Less is faster, and riskier.
_DROP_MARGIN = 0.02
# Solutions kept for each fold: the latest, the start for the next path, and the leader's.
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
    outcomes: list[Outcome]
    variance: float  # that of the kernel, so that the solution can be scaled for another


class Trial(NamedTuple):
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
class Search:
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
    leader: Trial | None = None
    out_of_steps: int = 0  # fits of one label on one fold that `max_steps` cut short

    @staticmethod
    def size(grid: Grid) -> int:
        """The most settings that are tried."""
        return math.prod(grid.shape)

    def run(self) -> tuple[Trial, Fit]:
        """The best setting, and its fit on all rows. A start only passes from a fold to the same fold."""
        heads: dict[int, Solution] = {}  # by fold, the solution at the largest C
        try:
            for kernel in self.grid.kernels:
                self._try_kernel(kernel, heads)
            best = self.leader
            assert best is not None
            near = [(outcomes, 1 / len(best.fits)) for outcomes, _ in best.fits]
            return best, best.fitter.fit(best.setting, self.tick, near=near)
        finally:
            if self.leader:
                self.leader.fitter.close()

    def results(self) -> dict[str, np.ndarray]:
        table = dict(zip(Entry._fields, map(np.array, zip(*self.entries, strict=True)), strict=True))
        order = np.lexsort((-table.pop("merit"), -table["folds"]))
        return table | {"rank": np.argsort(order) + 1}

    def _try_kernel(self, kernel: Kernel, heads: dict[int, Solution]) -> None:
        """Afterwards only the leader's fitter is left, with its rows and kernel values."""
        earlier = self.leader.fitter if self.leader else None
        if earlier:
            earlier.make_room()
        fitter = Fitter.of(self.data, kernel, self.stop, self.reduction, self._reserved_bytes())
        try:
            self._walk(fitter, heads)
        finally:
            if beaten := earlier if self.leader and self.leader.fitter is fitter else fitter:
                beaten.close()

    def _walk(self, fitter: Fitter, heads: dict[int, Solution]) -> None:
        for first, *rest in self.grid.paths(fitter.variance):
            self._try(fitter, first, heads)
            latest = dict(heads)
            for setting in rest:
                self._try(fitter, setting, latest)

    def _try(self, fitter: Fitter, setting: Setting, near: dict[int, Solution]) -> None:
        """Runs one setting from the solutions in `near`, and leaves its own there."""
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
        if len(fits) == len(self.folds) and (
            self.leader is None or trial.rule.merit > self.leader.rule.merit
        ):
            self.leader = trial

    def _is_hopeless(self, held: HeldOut, rule: Thresholds, done: int) -> bool:
        if self.leader is None or not (positives := held.positives(self.goal.metric)):
            return False
        rival = self.leader.rules[done]
        return rival.merit - rule.merit > max(rival.value, rule.value) * self._margin(positives)

    def _margin(self, positives: float) -> float:
        return _DROP_MARGIN + positives**-0.5

    def _reserved_bytes(self) -> int:
        """Solutions at their largest, what each fold keeps, and the held-out scores with their scratch."""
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
