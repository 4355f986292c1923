"""Kernel ridge regression as a base model."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from jaxml.auto import block_weights, relevance, transforms
from jaxml.auto.costs import OPERATION
from jaxml.auto.learners.kernel_learner import KernelLearner
from jaxml.auto.learners.learner import BaseModel, Learner
from jaxml.auto.task import Task
from jaxml.auto.transforms import Transform
from jaxml.data.checks import Matrix
from jaxml.model.expansion import Expansion
from jaxml.ridge import fitting
from jaxml.ridge.examples import Examples
from jaxml.ridge.settings import Settings

if TYPE_CHECKING:
    from jaxml.auto.costs import Costs
    from jaxml.auto.plan import Plan

# Leaving a group out in closed form costs the cube of its size, so with larger ones folds are cheaper.
_LARGEST_GROUP = 1024
# The fit that only measures feature relevance needs no more landmarks than this.
_RELEVANCE_LANDMARKS = 2048
# Passing tiles between calls costs as much as this many further landmarks would.
_TILE_OVERHEAD = 1500
_TRIAL_LANDMARKS, _FEWEST_LANDMARKS = (128, 256, 512, 1024, 2048, 4096), 64
# A setting is first tried at a size that takes about this long, or this share of the time left.
_TRIAL_SECONDS, _TRIAL_SHARE = 3.0, 0.25
# More rows in the kernel are expected to take this share off the log loss. Less than the second is no gain.
_SIZE_GAIN, _LEAST_GAIN = 1e-2, 1e-3
# Landmarks serve rows of up to this many columns.
_LANDMARK_COLUMNS = 4096
# With less time than this, more landmarks come before other settings.
_SECONDS_FOR_VARIETY = 20.0
_BLOCK_WEIGHT_SECONDS = 2.0
# Doubling the landmarks twice takes about this many times as long as doubling them once.
_GROWTH = 4
# A fit that is to take the time left has a multiple of this many landmarks, and aims at this share of it.
_LANDMARK_STEP, _LAST_SHARE = 512, 0.75


@dataclass(frozen=True, kw_only=True)
class KernelRidge(KernelLearner):
    key = "kernel_ridge"

    landmarks: int = 4096  # up to twice as many rows are solved exactly, which costs no more
    relevance: bool = False  # whether a first fit scales the features for a second

    def is_exact(self, n_rows: int) -> bool:
        return n_rows <= 2 * self.landmarks

    def train(self, transform: Transform, task: Task) -> BaseModel:
        X, everything = transform.matrix(), np.arange(len(task))
        if self._has_closed_form(task):
            fit = self.solve(X, everything, task, held_out=True)
            if len(fit.held_out) == len(task):  # a small budget may leave room for only a sample
                return BaseModel(self, transform, fit.expansion, fit.held_out)
        if not self.relevance:
            held_out = self._cross_validated(lambda _: X, task)
            return BaseModel(self, transform, self.expansion(X, everything, task), held_out)
        shares = []

        def rescaled(rows: np.ndarray) -> Matrix:
            """Relevance has seen the labels, so each fold measures its own."""
            found = self._relevance(X, rows, task)
            shares.append(found / (found.sum() or 1))
            return relevance.applied(transform, found, X).matrix()

        held_out = self._cross_validated(rescaled, task)
        transform = relevance.applied(transform, np.sum(shares, axis=0), X)
        X = transform.matrix()
        return BaseModel(self, transform, self.expansion(X, everything, task), held_out)

    def solve(self, X: Matrix, rows: np.ndarray, task: Task, *, held_out: bool) -> fitting.RidgeFit:
        X, labels = X if len(rows) == len(task) else X[rows], task.labels.take(rows)
        settings = Settings(
            task.dtype,
            task.backend,
            self._kernel_for(X, labels.weights),
            self.regularisation,
            None if self.is_exact(len(task)) else self.landmarks,
            task.seed,
            held_rows=len(rows) if held_out else 0,
        )
        examples = Examples.of(X, labels, labels.groups)
        # The groups already hold the equal rows. Those that only this transform makes equal must not join.
        return fitting.fit(replace(examples, key=examples.key + examples.group), settings)

    def expansion(self, X: Matrix, rows: np.ndarray, task: Task) -> Expansion:
        return self.solve(X, rows, task, held_out=False).expansion

    def _relevance(self, X: Matrix, rows: np.ndarray, task: Task) -> np.ndarray:
        landmarks = self.landmarks if self.is_exact(len(task)) else min(self.landmarks, _RELEVANCE_LANDMARKS)
        expansion = KernelRidge(landmarks=landmarks).expansion(X, rows, task)
        return relevance.measure(expansion, X[rows], np.random.default_rng(task.seed))

    def _has_closed_form(self, task: Task) -> bool:
        return not self.relevance and bool(np.bincount(task.labels.groups).max() <= _LARGEST_GROUP)

    def seconds(self, costs: Costs) -> float:
        if self._has_closed_form(costs.task):
            return self.fit_seconds(costs, costs.rows, held_out=True)
        return self._cross_validation_seconds(costs, 1 + self.relevance)

    def fit_seconds(self, costs: Costs, rows: int, *, held_out: bool = False) -> float:
        value, patterns, size = self._value_seconds(costs), costs.patterns, self.landmarks
        if self.is_exact(costs.rows):
            operations = patterns * rows**3 * (1 + held_out) / 3 + 2 * rows**2 * costs.labels
            seconds = operations * OPERATION + patterns * (rows**2 * value / 2 + 0.01)
        else:
            stages = 1 + patterns * (1 + held_out)
            operations = rows * size * (stages * (size + _TILE_OVERHEAD) / 2.2 + 2 * costs.labels) + size**3
            seconds = operations * OPERATION + rows * size * value + patterns * 0.01
        return seconds * costs.device_factor

    def words(self, n_rows: int) -> list[str]:
        size = "" if self.is_exact(n_rows) else f"{self.landmarks} landmarks"
        return ["kernel ridge", f"{self.kernel} {self.gamma:g}", size, "feature relevance" * self.relevance]

    def smaller(self) -> KernelRidge | None:
        return replace(self, landmarks=self.landmarks // 2) if self.landmarks > _FEWEST_LANDMARKS else None

    def narrow(self) -> KernelRidge:
        """Return the RBF setting, which suits landmarks. The exponential kernel needs one at every row."""
        return replace(self, kernel="rbf", gamma=3.0, regularisation=0.3)

    def trial(self, plan: Plan) -> KernelRidge:
        """Return this setting at a size for a first try. Landmarks get less time, as more will follow."""
        sizes = [replace(self, landmarks=count) for count in _TRIAL_LANDMARKS]

        def suits(one: KernelRidge) -> bool:
            share = _TRIAL_SHARE if one.is_exact(len(plan.task)) else _TRIAL_SHARE / 2
            extra = plan.costs.of(one) - plan.costs.of(sizes[0])
            return extra <= min(_TRIAL_SECONDS, share * max(plan.spare(), 0))

        return list(filter(suits, sizes))[-1]

    @classmethod
    def candidates(cls, plan: Plan) -> Iterator[Learner]:
        if plan.task.store.embeds:
            yield cls(analysers=("embedding",), kernel="rbf", gamma=2.0, regularisation=1.0).trial(plan)
        plain, first, rows = cls(analysers=plan.analysers), plan.tried[0], len(plan.task)
        same = isinstance(first, cls) and first.analysers == plain.analysers
        plain = replace(plain, landmarks=first.landmarks) if same else plain.trial(plan)  # type: ignore[attr-defined]
        width = plan.transform(plan.analysers).select.width
        if width > _LANDMARK_COLUMNS and not plain.is_exact(rows):
            # Landmarks would span little of so many columns, so it is all rows or none.
            exact = replace(plain, landmarks=1 << (rows // 2).bit_length())
            if plan.is_worth(exact, _SIZE_GAIN):
                yield exact._with_block_weights(plan)
            return
        yield (plain := (plain if plain.is_exact(rows) else plain.narrow())._with_block_weights(plan))
        if plan.spare() < _SECONDS_FOR_VARIETY:
            yield from cls.refinements(plan)  # which pay more surely than other settings
        numbers = plan.task.store.numbers
        if (
            not plain.analysers
            and numbers.shape[1]
            and (not transforms.is_bag(numbers) or transforms.are_uneven(numbers))
        ):
            yield (ranked := replace(plain, quantiles=True))
            plain = plan.best(plain, ranked)
        smooth, narrow = replace(plain, kernel="exponential", gamma=1.0, regularisation=0.1), plain.narrow()
        yield from (smooth, narrow)
        if width > 1:
            yield replace(smooth, relevance=True)
        wide = replace(narrow, gamma=1.0, regularisation=1.0)
        yield replace(narrow, gamma=6.0) if plan.best(smooth, narrow) == narrow else wide

    @classmethod
    def refinements(cls, plan: Plan) -> Iterator[Learner]:
        """Double the landmarks of the best base models, for as long as the last gain justifies the cost."""
        rows, evaluations = len(plan.task), plan.selection.evaluations
        small = [one for one in plan.selection.learners if isinstance(one, cls) and not one.is_exact(rows)]
        for learner in sorted(small, key=lambda one: evaluations[one].loss):
            gain = _SIZE_GAIN
            while not learner.is_exact(rows):
                learner = learner._grown(plan)  # type: ignore[assignment]
                if gain < _LEAST_GAIN or not plan.is_worth(learner, gain):
                    break
                yield learner
                gain = evaluations[learner].gain if learner in plan.selection.learners else 0

    def _grown(self, plan: Plan) -> KernelRidge:
        """Return twice the landmarks, or all that there is time for if they could not double again."""
        doubled, allowed = replace(self, landmarks=2 * self.landmarks), _LAST_SHARE * plan.spare()
        if _GROWTH * plan.costs.of(doubled) < allowed or doubled.is_exact(len(plan.task)):
            return doubled
        counts = range(_LANDMARK_STEP, 8 * self.landmarks + 1, _LANDMARK_STEP)
        larger = (replace(self, landmarks=count) for count in counts if 2 * count >= 3 * self.landmarks)
        return [doubled, *(one for one in larger if plan.costs.of(one) < allowed)][-1]

    def _with_block_weights(self, plan: Plan) -> KernelRidge:
        blocks = plan.transform(self.analysers).blocks
        if len(
            set(map(transforms.group_of, blocks))
        ) < 2 or plan.spare() < _BLOCK_WEIGHT_SECONDS + plan.costs.of(self):
            return self
        solve = functools.partial(self.solve, held_out=True)
        return replace(self, block_weights=block_weights.choose(blocks, plan.task, solve))
