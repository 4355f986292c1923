"""Trying base models until the plan, the time or the user's patience ends."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxml.auto.clock import Clock
from jaxml.auto.learners import Learner
from jaxml.auto.plan import Plan
from jaxml.auto.selection import Selection
from jaxml.auto.task import Task
from jaxml.errors import Option, is_out_of_memory
from jaxml.runtime import memory, threads
from jaxml.runtime.warning import warn

# Stacking is fitted on at most this many cells, and on the fewer when time is short.
_MOST_CELLS, _FEWEST_CELLS = 2**24, 2**20
# Work that should take this many seconds is announced before it starts.
_LONG_SECONDS = 10.0
# Estimated seconds for compiling and evaluating any base model, and for stacking one's score of a cell.
_OVERHEAD, _STACKED_CELL = 0.3, 4e-8


@dataclass
class Search:
    task: Task
    clock: Clock
    say: Callable[[str], None]
    repeats: bool = False  # whether time has to be left to train the kept base models once more
    seconds: dict[Learner, float] = field(default_factory=dict)  # also of those that were stopped

    def __post_init__(self) -> None:
        self.task = replace(self.task, spare=self._spare)
        self.selection = Selection(self.task)

    def explore(self, analysers: tuple[str, ...]) -> None:
        plan = Plan(self.selection, self.clock, analysers)
        self._try_what_fits(plan.first())
        with contextlib.suppress(threads.OutOfTime):
            self._try_all(plan.others())
        if len(self.selection.models) > 1 and self._spare() > 0:
            self.selection.prune()

    def repeat(self, learners: Sequence[Learner]) -> None:
        """Train and keep every one of these that there is time for."""
        first, *others = sorted(learners, key=self._estimate)
        self._try(first)
        with contextlib.suppress(threads.OutOfTime):
            self._try_all(others, always=True)
        if missing := [one.name(self.task) for one in learners if one not in self.selection.learners]:
            warn(f"The time limit left no room for these of the earlier base models: {'; '.join(missing)}.")

    def stacked_cells(self) -> int:
        """Return the most cells that there is time to fit the stacking on."""
        cells = _MOST_CELLS
        while cells > _FEWEST_CELLS and self._stacking_seconds(cells) > self.clock.left():
            cells //= 2
        return cells

    def results(self) -> dict[str, np.ndarray]:
        evaluations = [self.selection.evaluations.get(learner) for learner in self.seconds]
        return {
            "score": np.array([one.score if one else math.nan for one in evaluations]),
            "together": np.array([one.together if one else math.nan for one in evaluations]),
            "seconds": np.array(list(self.seconds.values())),
            "kept": np.array([learner in self.selection.learners for learner in self.seconds]),
        }

    def _spare(self) -> float:
        left = self.clock.left() - self._stacking_seconds(_FEWEST_CELLS)
        return (
            (left - sum(map(self.seconds.__getitem__, self.selection.learners))) / 2 if self.repeats else left
        )

    def _stacking_seconds(self, fitted_cells: int) -> float:
        """Estimate the time for a stack on so many cells for each fold and at the end, and for its scores."""
        cells = math.prod(self.task.labels.shape)
        handled = cells / 3 + 1.5 * min(cells, fitted_cells) + 10 * min(cells, 2**18)
        return self.clock.real(_OVERHEAD + _STACKED_CELL * (len(self.selection.models) + 5) * handled)

    def _estimate(self, learner: Learner) -> float:
        return _OVERHEAD + learner.seconds(self.task)

    def _try_all(self, learners: Iterable[Learner], *, always: bool = False) -> None:
        """One that the limit stops is dropped whole, so all that are compared have scored every row."""
        with threads.until(lambda: self._spare() < 0):
            for learner in learners:
                has_time = self.clock.real(self._estimate(learner)) <= self._spare()
                if learner not in self.seconds and has_time and learner.is_available():
                    try:
                        self._try(learner, always=always)
                    except memory.DoesNotFit:
                        if always:
                            raise
                        self.say(f"The memory budget has no room for {learner.name(self.task)}.")

    def _try_what_fits(self, learner: Learner | None) -> None:
        while learner is not None:
            with contextlib.suppress(memory.DoesNotFit):
                return self._try(learner)
            del self.seconds[learner]
            learner = learner.smaller()
        raise memory.DoesNotFit(
            f"Not even the smallest base model fits in {memory.show(self.task.backend.budget)}. Raise ",
            Option("memory_budget"),
            ", or free some memory.",
        )

    def _try(self, learner: Learner, *, always: bool = False) -> None:
        name, estimate, started = learner.name(self.task), self._estimate(learner), time.monotonic()
        if self.clock.real(estimate) > _LONG_SECONDS:
            self.say(f"Trying {name}, for about {self.clock.real(estimate):.0f} s.")
        try:
            evaluation = self.selection.consider(learner.fit(self._within_budget(learner)), always=always)
        except (ValueError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise memory.DoesNotFit(f"The device ran out of memory for {name}. Free some.") from None
        finally:
            self.seconds[learner] = time.monotonic() - started
        if not learner.stops_in_time:
            self.clock.record(estimate + 3 * _OVERHEAD * (len(self.seconds) == 1), self.seconds[learner])
        self.say(
            f"{self.clock.elapsed:6.1f} s  {self.task.metric} {evaluation.together:.4f} so far; "
            f"{evaluation.score:.4f} alone for {name}"
        )

    def _within_budget(self, learner: Learner) -> Task:
        """A learner gets half of what features and scores leave, as the allocator is slow to reuse memory."""
        task, backend = self.task, self.task.backend
        scores = (len(self.selection.models) + 1) * math.prod(task.labels.shape) * task.dtype.itemsize
        held = scores + task.store.held_bytes() + int(learner.feature_bytes(task))
        memory.require(f"Holding the features of {learner.name(task)}", held, backend.budget)
        return replace(task, backend=replace(backend, budget=max((backend.budget - held) // 2, 1)))
