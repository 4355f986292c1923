"""Kernel ridge regression as a base model."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from jaxml import kernels
from jaxml.auto import block_weights, means, relevance, transforms
from jaxml.auto.blocks import INDICATORS
from jaxml.auto.learners.learner import BaseModel, Learner
from jaxml.auto.task import FOLDS, Task
from jaxml.auto.transforms import Transform
from jaxml.data.checks import Matrix
from jaxml.features.categories import MOST_DENSE_CATEGORIES
from jaxml.matrices.scoring import KernelTiles
from jaxml.model.expansion import Expansion
from jaxml.ridge import fitting, search
from jaxml.ridge.examples import Examples
from jaxml.ridge.plan import most_landmarks
from jaxml.ridge.settings import Settings
from jaxml.runtime.arrays import dense

if TYPE_CHECKING:
    from jaxml.auto.plan import Plan

# Leaving a group out in closed form costs the cube of its size, so with larger ones folds are cheaper.
_LARGEST_GROUP = 1024
# The fit that only measures feature relevance needs no more landmarks than this.
_RELEVANCE_LANDMARKS = 2048
_TRIAL_LANDMARKS, _FEWEST_LANDMARKS = (128, 256, 512, 1024, 2048, 4096), 64
# A setting is first tried at a size that takes about this long, or this share of the time left.
_TRIAL_SECONDS, _TRIAL_SHARE = 3.0, 0.15
# Landmarks serve rows of up to this many columns. Wider ones are solved exactly, up to this many rows.
_LANDMARK_COLUMNS, _EXACT_ROWS = 4096, 20_000
# With less time than this, more landmarks come before other settings.
_SECONDS_FOR_VARIETY = 20.0
# Other settings cannot make up for a log loss that is this multiple of the ensemble's.
_OUT_OF_REACH = 1.2
# Without kernel ridge the log loss would rise by some share, which counts up to the first of these. Another
# setting is expected to gain the second times that, and more landmarks the third.
_LARGEST_RISE, _SHARE_FROM_CHANGE, _SHARE_FROM_LANDMARKS = 0.06, 0.1, 0.4
# A dense value is held in float64 by the transform, the search for landmarks and the solver.
_DENSE_BYTES = 32
# Operations in a second. A tile costs as much as this many further landmarks would.
_SPEED, _TILE_OVERHEAD = 70e9, 1500


@dataclass(frozen=True, kw_only=True)
class KernelRidge(Learner):
    key = "kernel_ridge"

    kernel: Literal["exponential", "rbf"] = "exponential"
    gamma: float = 1.0  # for rows that are on average a distance of 1 apart
    regularisation: float = 0.1  # alpha
    landmarks: int = 4096  # where rows may be kept, up to twice as many are solved exactly, at no more cost
    relevance: bool = False  # whether a first fit scales the features for a second

    def is_exact(self, task: Task) -> bool:
        return task.keep_rows and len(task) <= 2 * self.landmarks

    def is_largest(self, task: Task) -> bool:
        """Return whether more landmarks would change nothing."""
        return len(task) <= self.landmarks * (2 if task.keep_rows else means.ROWS_PER_MEAN)

    def needs_rows(self, task: Task) -> bool:
        """The mean of three texts still lists their words."""
        if self.analysers == ("embedding",):
            return False
        return bool(self.analysers) or transforms.is_bag(task.store.numbers)

    def fit(self, task: Task) -> BaseModel:
        transform = self._transform(task)
        X, everything = transform.matrix(), np.arange(len(task))
        if self._has_closed_form(task):
            fit = self.solve(X, everything, task, held_out=True)
            if len(fit.held_out) == len(task):  # a small budget may leave room for only a sample
                return BaseModel(self, transform.step, fit.expansion, fit.held_out)
        if not self.relevance:
            held_out = self._cross_validated(lambda _: X, task)
            return BaseModel(self, transform.step, self.expansion(X, everything, task), held_out)
        shares = []

        def rescaled(rows: np.ndarray) -> Matrix:
            """Relevance has seen the labels, so each fold measures its own."""
            found = self._relevance(X, rows, task)
            shares.append(found / (found.sum() or 1))
            return relevance.applied(transform, found, X).matrix()

        held_out = self._cross_validated(rescaled, task)
        transform = relevance.applied(transform, np.sum(shares, axis=0), X)
        return BaseModel(self, transform.step, self.expansion(transform.matrix(), everything, task), held_out)

    def solve(self, X: Matrix, rows: np.ndarray, task: Task, *, held_out: bool) -> fitting.RidgeFit:
        X, labels = X if len(rows) == len(task) else X[rows], task.labels.take(rows)
        family = kernels.RBF if self.kernel == "rbf" else kernels.Exponential
        landmarks: Any = None if self.is_exact(task) else self.landmarks
        if not task.keep_rows:
            landmarks = means.of_near_rows(dense(X), self.landmarks, np.random.default_rng(task.seed))
        settings = Settings(
            task.dtype,
            task.device,
            search.at_scale(family, self.gamma, search.mean_squared_distance(X, labels.weights)),
            self.regularisation,
            landmarks,
            task.seed,
            held_rows=len(rows) if held_out else 0,
        )
        examples = Examples.of(X, labels, labels.groups)
        # The groups already hold the equal rows. Those that only this transform makes equal must not join.
        return fitting.fit(replace(examples, key=examples.key + examples.group), settings)

    def expansion(self, X: Matrix, rows: np.ndarray, task: Task) -> Expansion:
        return self.solve(X, rows, task, held_out=False).expansion

    def _transform(self, task: Task) -> Transform:
        """A rare category in a mean would point to one of its rows."""
        weights = dict(self.block_weights)
        return Transform.fit(
            self.blocks(task), quantiles=self.quantiles, weights=weights, rare_categories=task.keep_rows
        )

    def _cross_validated(self, features: Callable[[np.ndarray], Matrix], task: Task) -> np.ndarray:
        """Return held-out scores. `features` makes all rows' matrix from a fold's training rows."""
        held_out, engine = np.empty(task.labels.shape, task.dtype), KernelTiles(task.device)
        for fold in range(FOLDS):
            trained, held = np.flatnonzero(task.folds != fold), np.flatnonzero(task.folds == fold)
            X = features(trained)
            held_out[held] = self.expansion(X, trained, task).scores(X[held], engine=engine)
        return held_out

    def _relevance(self, X: Matrix, rows: np.ndarray, task: Task) -> np.ndarray:
        """This first fit is not kept, so it may hold rows."""
        landmarks = self.landmarks if self.is_exact(task) else min(self.landmarks, _RELEVANCE_LANDMARKS)
        expansion = KernelRidge(landmarks=landmarks).expansion(X, rows, replace(task, keep_rows=True))
        return relevance.measure(expansion, X[rows], np.random.default_rng(task.seed))

    def _has_closed_form(self, task: Task) -> bool:
        return not self.relevance and bool(np.bincount(task.labels.groups).max() <= _LARGEST_GROUP)

    def seconds(self, task: Task) -> float:
        rows, labels = task.labels.shape
        size = rows if self.is_exact(task) else min(self.landmarks, rows // 2)
        solving = rows * 2 / 3 if self.is_exact(task) else (size + _TILE_OVERHEAD) * 4 / 3
        values = 10 * task.store.values_in_row(self.analysers) + 2 * labels
        fits = 1 if self._has_closed_form(task) else 2.5 + 2 * self.relevance
        speed = _SPEED * (most_landmarks(task.device) / _TRIAL_LANDMARKS[-1]) ** 2
        return fits * rows * size * (task.unknown_patterns * solving + values) / speed

    def feature_bytes(self, task: Task) -> float:
        """Its one-hot columns are dense."""
        one_hot = sum(block.width for block in task.store.blocks() if block.kind in INDICATORS)
        return super().feature_bytes(task) + len(task) * _DENSE_BYTES * min(one_hot, MOST_DENSE_CATEGORIES)

    def words(self, task: Task) -> list[str]:
        size = "" if self.is_largest(task) else f"{self.landmarks} landmarks"
        return ["kernel ridge", f"{self.kernel} {self.gamma:g}", size, "feature relevance" * self.relevance]

    def smaller(self) -> KernelRidge | None:
        return replace(self, landmarks=self.landmarks // 2) if self.landmarks > _FEWEST_LANDMARKS else None

    def narrow(self) -> KernelRidge:
        """Return the RBF setting, which suits landmarks. The exponential kernel needs one at every row."""
        return replace(self, kernel="rbf", gamma=3.0, regularisation=0.3)

    def wide(self) -> KernelRidge:
        """Return the setting for noisy labels."""
        return replace(self, kernel="rbf", gamma=1.0, regularisation=1.0)

    def exponential(self) -> KernelRidge:
        return replace(self, kernel="exponential", gamma=1.0, regularisation=0.1)

    def trial(self, plan: Plan) -> KernelRidge:
        """Return this setting at a size for a first try."""
        sizes = [replace(self, landmarks=count) for count in _TRIAL_LANDMARKS]

        def suits(one: KernelRidge) -> bool:
            seconds = one.seconds(plan.task)
            return seconds <= _TRIAL_SECONDS and plan.has_time(one, _TRIAL_SHARE)

        return [sizes[0], *filter(suits, sizes)][-1]

    @classmethod
    def plain(cls, plan: Plan) -> KernelRidge:
        first = cls(analysers=plan.analysers).trial(plan)
        if plan.tried and not first.needs_rows(plan.task):  # a table, with many categories
            return replace(first.wide(), quantiles=True)
        return first if first.is_largest(plan.task) else first.narrow()

    @classmethod
    def candidates(cls, plan: Plan) -> Iterator[Learner]:
        task, first = plan.task, plan.tried[0]
        plain = first if isinstance(first, cls) and first.analysers == plan.analysers else cls.plain(plan)
        if task.keep_rows or not plain.needs_rows(task):
            yield from plain._variations(plan)
        if task.store.embeds:
            yield cls(analysers=("embedding",), kernel="rbf", gamma=2.0, regularisation=1.0).trial(plan)

    def _variations(self, plan: Plan) -> Iterator[Learner]:
        task = plan.task
        width = sum(block.width for block in self.blocks(task))
        if task.keep_rows and width > _LANDMARK_COLUMNS + MOST_DENSE_CATEGORIES and not self.is_exact(task):
            if len(task) <= _EXACT_ROWS:  # landmarks would span little of so many columns
                yield KernelRidge(analysers=self.analysers, landmarks=_EXACT_ROWS)._with_block_weights(plan)
            return
        yield (plain := self._with_block_weights(plan) if self.analysers else self)
        if plain not in plan.tried:
            return
        if not plain.is_largest(task) and task.spare() < _SECONDS_FOR_VARIETY:
            yield from self.refinements(plan)  # which pay more surely than other settings
        for change in self._changes(plan):
            own, rise = plan.selection.evaluations[plain].loss, plan.selection.rise_without(KernelRidge)
            gain = _SHARE_FROM_CHANGE * min(rise, _LARGEST_RISE)
            if own > _OUT_OF_REACH * plan.selection.loss or not plan.pays(plain, gain):
                return
            yield (changed := change(plain))
            plain = plan.best(plain, changed)

    def _changes(self, plan: Plan) -> Iterator[Callable[[KernelRidge], KernelRidge]]:
        """Yield changes to the best setting so far, starting with those that most often pay."""
        task, numbers = plan.task, plan.task.store.numbers
        can_be_ranked = not transforms.is_bag(numbers) or transforms.are_uneven(numbers)
        if not self.analysers and numbers.shape[1] and can_be_ranked:
            yield lambda best: replace(best, quantiles=not best.quantiles)
        yield KernelRidge.wide
        if not self.analysers:
            yield lambda best: best._with_block_weights(plan)
        yield KernelRidge.narrow
        if self.is_largest(task):
            yield lambda best: replace(best, gamma=6.0) if best == best.narrow() else best
            if sum(block.width for block in self.blocks(task)) > 1:
                yield lambda best: replace(best.exponential(), relevance=True)

    @classmethod
    def refinements(cls, plan: Plan) -> Iterator[Learner]:
        """Give the best base model of each kind of feature more landmarks, if the ensemble needs its kind."""
        task, kept = plan.task, [one for one in plan.selection.learners if isinstance(one, cls)]
        for analysers in dict.fromkeys(one.analysers for one in kept):
            best = plan.best(*(one for one in kept if one.analysers == analysers))
            while not best.is_largest(task):
                gain = _SHARE_FROM_LANDMARKS * min(plan.selection.rise_without(cls), _LARGEST_RISE)
                counts = range(2 * best.landmarks, min(4 * best.landmarks, most_landmarks(task.device)) + 1)
                larger = [
                    replace(best, landmarks=count) for count in counts[:: math.ceil(best.landmarks / 2)]
                ]
                if not (
                    larger := [one for one in larger if plan.has_time(one, 0.8) and plan.pays(one, gain)]
                ):
                    break
                yield (best := larger[-1])
                if best not in plan.selection.learners:
                    break

    def _with_block_weights(self, plan: Plan) -> KernelRidge:
        """The fits that choose the weights are not kept, so they may hold rows."""
        blocks = {block: X for block, X in self.blocks(plan.task).items() if block.width}
        if len(set(map(transforms.group_of, blocks))) < 2 or not plan.has_time(self, _TRIAL_SHARE):
            return self
        solve, task = functools.partial(self.solve, held_out=True), replace(plan.task, keep_rows=True)
        return replace(self, block_weights=block_weights.choose(blocks, task, solve))
