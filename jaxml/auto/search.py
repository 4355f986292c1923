"""Trying members until the plan, the time or the user's patience ends."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxml.auto import learners
from jaxml.auto.committee import Committee
from jaxml.auto.costs import COMPILING, Clock, Costs
from jaxml.auto.plan import Plan
from jaxml.auto.recipes import Recipe
from jaxml.auto.task import Task
from jaxml.runtime import memory, threads
from jaxml.runtime.warning import warn

# The second stage is fitted on at most this many cells, and on the fewer when time is short.
_MOST_CELLS, _FEWEST_CELLS = 2**24, 2**20
# Work that should take this many seconds is announced before it starts.
_LONG_SECONDS = 10.0
_FEWEST_LANDMARKS = 64


@dataclass
class Search:
    task: Task
    clock: Clock
    say: Callable[[str], None]
    seconds: dict[Recipe, float] = field(default_factory=dict)  # also of those that were stopped

    def __post_init__(self) -> None:
        self.committee, self.costs = Committee(self.task), Costs(self.task)

    def explore(self, sources: tuple[str, ...]) -> None:
        plan = Plan(self.committee, self.costs, self._spare)
        first = self._try_smaller(plan.first(sources))
        with contextlib.suppress(threads.OutOfTime):
            self._try_all(plan.others(first))
        if len(self.committee.members) > 1 and self._spare() > 0:
            self.committee.prune()

    def repeat(self, recipes: Sequence[Recipe]) -> None:
        """Keeps every member that there is time for."""
        first, *others = sorted(recipes, key=self.costs.member)
        self._try(first)
        with contextlib.suppress(threads.OutOfTime):
            self._try_all(others, always=True)
        if missing := [recipe.name(len(self.task)) for recipe in recipes if not self.committee.has(recipe)]:
            warn(f"The time limit left no room for these members of the earlier model: {'; '.join(missing)}.")

    def fitted_cells(self) -> int:
        """The most that the second stage has time for."""
        cells, members = _MOST_CELLS, len(self.committee.members)
        while cells > _FEWEST_CELLS and self.costs.finishing(members, cells) > self.clock.left():
            cells //= 2
        return cells

    def results(self) -> dict[str, np.ndarray]:
        evaluations = [self.committee.evaluations.get(recipe) for recipe in self.seconds]
        return {
            "member": np.array([recipe.name(len(self.task)) for recipe in self.seconds]),
            "score": np.array([evaluation.score if evaluation else math.nan for evaluation in evaluations]),
            "together": np.array([evaluation.best if evaluation else math.nan for evaluation in evaluations]),
            "seconds": np.array(list(self.seconds.values())),
            "kept": np.array([self.committee.has(recipe) for recipe in self.seconds]),
        }

    def _spare(self) -> float:
        return self.clock.left() - self.costs.finishing(len(self.committee.members) + 1, _FEWEST_CELLS)

    def _try_all(self, recipes: Iterable[Recipe], *, always: bool = False) -> None:
        """A member that the limit ends is dropped whole, so all that are compared have scored every row."""
        with threads.until(lambda: self._spare() < 0):
            for recipe in recipes:
                if recipe not in self.seconds and self.costs.member(recipe) <= self._spare():
                    try:
                        self._try(recipe, always=always)
                    except memory.DoesNotFit:
                        if always:
                            raise
                        self.say(f"The memory budget has no room for {recipe.name(len(self.task))}.")

    def _try_smaller(self, recipe: Recipe) -> Recipe:
        """With as many of its landmarks as the memory allows."""
        while True:
            try:
                self._try(recipe)
            except memory.DoesNotFit:
                if recipe.learner != "ridge" or recipe.landmarks <= _FEWEST_LANDMARKS:
                    raise memory.DoesNotFit(
                        f"Not even the smallest member fits in {memory.show(self.task.backend.budget)}. "
                        "Raise memory_budget, or free some memory."
                    ) from None
                del self.seconds[recipe]
                recipe = replace(recipe, landmarks=recipe.landmarks // 2)
            else:
                return recipe

    def _try(self, recipe: Recipe, *, always: bool = False) -> None:
        name, estimate, started = recipe.name(len(self.task)), self.costs.member(recipe), time.monotonic()
        if self.clock.real(estimate) > _LONG_SECONDS:
            self.say(f"Trying {name}, for about {self.clock.real(estimate):.0f} s.")
        try:
            evaluation = self.committee.consider(learners.train(recipe, self._within_budget()), always=always)
        finally:
            self.seconds[recipe] = time.monotonic() - started
        self.clock.record(estimate + COMPILING * (len(self.seconds) == 1), self.seconds[recipe])
        self.say(
            f"{self.clock.elapsed:6.1f} s  {self.task.metric} {evaluation.best:.4f} so far; "
            f"{evaluation.score:.4f} alone for {name}"
        )

    def _within_budget(self) -> Task:
        """A learner gets half of what the held-out scores leave, as the allocator is slow to reuse memory."""
        backend = self.task.backend
        held = (len(self.committee.members) + 1) * self.task.known.signs.size * self.task.dtype.itemsize
        return replace(self.task, backend=replace(backend, budget=max((backend.budget - held) // 2, 1)))
