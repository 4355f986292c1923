"""What to try next: something cheap, then each learner's candidates, then more of whatever paid."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from jaxml.auto.clock import Clock
from jaxml.auto.learners import LEARNERS, KernelRidge, Learner, LinearSVM
from jaxml.auto.selection import Selection
from jaxml.auto.task import Task

L = TypeVar("L", bound=Learner)
# A second of search has to be expected to take this share off the log loss. Any try costs some time.
_GAIN_PER_SECOND, _LEAST_SECONDS = 5e-4, 0.5
# The share that character n-grams are expected to take off.
_GAIN_FROM_CHARACTERS = 0.04


@dataclass
class Plan:
    """The state of the search, which learners read to choose their next candidate."""

    selection: Selection
    clock: Clock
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
        ridge = KernelRidge.plain(self)
        if ridge.is_exact(self.task) or not LinearSVM.suits(self.task):
            return ridge
        return LinearSVM.quickest(self)

    def others(self) -> Iterator[Learner]:
        richer = LinearSVM.with_relevance((*self.analysers, "characters"))
        has_room = (
            self.task.store.held_bytes() + 2 * richer.feature_bytes(self.task) < self.task.backend.budget
        )
        if self.analysers and has_room and self.has_time(richer) and self.pays(richer, _GAIN_FROM_CHARACTERS):
            self.analysers = richer.analysers
        for learner in LEARNERS:
            yield from learner.candidates(self)
        for learner in LEARNERS:
            yield from learner.refinements(self)

    def has_time(self, learner: Learner, share: float = 1.0) -> bool:
        """Return whether the base model should be done within this share of the time left."""
        return self.clock.real(learner.seconds(self.task)) <= share * self.task.spare()

    def pays(self, learner: Learner, gain: float) -> bool:
        """Return whether taking this share off the log loss is worth the base model's estimated time."""
        return gain >= _GAIN_PER_SECOND * (learner.seconds(self.task) + _LEAST_SECONDS)

    def best(self, *learners: L) -> L:
        """Return the one with the lowest log loss, or the first if none has been evaluated."""
        evaluations = self.selection.evaluations
        return min(learners, key=lambda one: evaluations[one].loss if one in evaluations else math.inf)
