"""What to try next: something cheap, then each learner's candidates, then more of whatever paid."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from jaxml.auto.costs import Costs
from jaxml.auto.learners import LEARNERS, KernelRidge, Learner, LinearSVM
from jaxml.auto.selection import Selection
from jaxml.auto.task import Task
from jaxml.auto.transforms import Transform

L = TypeVar("L", bound=Learner)

# Without a time limit, each second must be expected to take this share off the log loss.
_WORTH_A_SECOND = 2e-4
# Character n-grams are expected to take this share off the log loss.
_CHARACTERS_GAIN = 3e-2


@dataclass
class Plan:
    """The state of the search, which learners read to choose their next candidate."""

    selection: Selection
    costs: Costs
    spare: Callable[
        [], float
    ]  # the estimated seconds that a base model may still take; infinite without a limit
    analysers: tuple[str, ...]  # what candidates should make of text columns

    @property
    def task(self) -> Task:
        return self.selection.task

    @property
    def tried(self) -> list[Learner]:
        """The settings that have been trained and evaluated, in order."""
        return list(self.selection.evaluations)

    def first(self) -> Learner:
        """Return the setting that is trained whatever the time limit."""
        ridge = KernelRidge(analysers=self.analysers).trial(self)
        if ridge.is_exact(len(self.task)):
            return ridge
        return LinearSVM.quickest(self) if self.transform(self.analysers).is_sparse else ridge.narrow()

    def others(self) -> Iterator[Learner]:
        richer = (*self.analysers, "characters")
        if self.analysers and self.is_worth(LinearSVM.with_relevance(richer), _CHARACTERS_GAIN):
            self.analysers = richer
        for learner in LEARNERS:
            yield from learner.candidates(self)
        for learner in LEARNERS:
            yield from learner.refinements(self)

    def is_worth(self, learner: Learner, gain: float) -> bool:
        """Return whether this share of the log loss justifies the time. Time within a limit is free."""
        return self.costs.of(learner) < (self.spare() if self.spare() < math.inf else gain / _WORTH_A_SECOND)

    def best(self, *learners: L) -> L:
        """Return the one with the lowest log loss, or the first if none has been evaluated."""
        evaluations = self.selection.evaluations
        return min(learners, key=lambda one: evaluations[one].loss if one in evaluations else math.inf)

    def transform(self, analysers: tuple[str, ...]) -> Transform:
        """Return the plain feature transform, which tells how wide and how sparse the features are."""
        return Transform.fit(self.task.store.blocks(analysers))
