"""What to try next: something cheap, then other kinds of member, then more of whatever paid."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from jaxml.auto import learners, views
from jaxml.auto.committee import Committee
from jaxml.auto.costs import Costs
from jaxml.auto.recipes import Recipe

_LANDMARKS = (128, 256, 512, 1024, 2048, 4096)
# Each kind of member is first tried at a size that takes about this long, or this share of the time left.
_TRIAL_SECONDS, _TRIAL_SHARE = 3.0, 0.25
# Without a limit, a second must promise to take this share off the log loss. With one, any real gain will do.
_WORTH_A_SECOND, _LEAST_GAIN = 1.5e-4, 1e-3
# Blocks are weighed on this many rows. A weight moves by this factor, at most this many times.
_WEIGHING_ROWS, _WEIGHT_STEP, _WEIGHT_MOVES = 1500, 2.0, 3
_WEIGHING_SECONDS = 2.0
_LINEAR_PASSES, _FEWEST_PASSES = 4.0, 0.25


@dataclass
class Plan:
    """It reads the committee as it goes, so each recipe must be tried before the next is asked for."""

    committee: Committee
    costs: Costs
    spare: Callable[[], float]  # the estimated seconds that a member may still take; infinite with no limit

    def first(self, sources: tuple[str, ...]) -> Recipe:
        """The one that is trained whatever the limit."""
        plain = self._sized(Recipe(sources=sources))
        if plain.is_exact(len(self.committee.task)) or not self._view(plain).is_sparse:
            return plain
        linear = self._linear(plain, learnt=False)
        passes = (self.spare() - self.costs.member(replace(linear, passes=0))) / self.costs.linear_pass(linear)
        return replace(linear, passes=float(np.floor(4 * np.clip(passes, _FEWEST_PASSES, _LINEAR_PASSES)) / 4))

    def others(self, first: Recipe) -> Iterator[Recipe]:
        task, plain = self.committee.task, Recipe(sources=first.sources)
        if task.store.embeds:
            yield self._sized(Recipe(sources=("embedding",), kernel="rbf", width=2.0, penalty=1.0))
        if self.spare() > 3 * _WEIGHING_SECONDS:
            plain = self._weighed(plain)
        rich = replace(plain, sources=(*plain.sources, "characters"))
        if plain.sources and self.costs.member(self._linear(rich, learnt=False)) < self.spare():
            plain = rich
        if self._view(first).is_sparse:
            learnt = self._linear(plain, learnt=True)
            if plain.sources or self.costs.member(learnt) > self.spare():
                yield self._linear(plain, learnt=False)
            yield learnt
        yield from self._kernels(self._sized(plain))
        yield from self._larger()

    def _kernels(self, plain: Recipe) -> Iterator[Recipe]:
        committee, view = self.committee, self._view(plain)
        yield plain
        if view.is_sparse and not plain.is_exact(len(committee.task)):
            return  # a few landmarks say little about sparse rows, whatever the kernel
        if views.NUMBERS in view.keys and not plain.sources:
            yield (evened := replace(plain, evened=True))
            plain = self._best(plain, evened)
        yield (narrow := replace(plain, kernel="rbf", width=3.0, penalty=0.3))
        if len(view.columns) > 1:
            yield replace(plain, learnt=True)
        yield replace(narrow, width=6.0) if self._best(plain, narrow) == narrow else replace(narrow, width=1.0, penalty=1.0)
        machine = replace(narrow, learner="svm", width=1.5, penalty=0.5)
        if self.costs.member(machine) < (_TRIAL_SECONDS / 2 if self.spare() == np.inf else self.spare() / 4):
            yield machine

    def _larger(self) -> Iterator[Recipe]:
        """Doubles the landmarks of the best members, for as long as the last gain justifies the next cost."""
        committee, rows = self.committee, len(self.committee.task)
        recipes = [one.member.recipe for one in committee.members]
        small = [recipe for recipe in recipes if recipe.learner == "ridge" and not recipe.is_exact(rows)]
        gain = 1.0
        for recipe in sorted(small, key=lambda recipe: committee.verdicts[recipe].loss):
            promise = gain
            while not recipe.is_exact(rows):
                doubled = replace(recipe, landmarks=2 * recipe.landmarks)
                least = _WORTH_A_SECOND * self.costs.member(doubled) if self.spare() == np.inf else 0
                if promise < max(least, _LEAST_GAIN):
                    break
                yield doubled
                if not committee.has(doubled):
                    break
                recipe, promise = doubled, committee.verdicts[doubled].gain
                gain = min(gain, promise)

    def _sized(self, recipe: Recipe) -> Recipe:
        """With the most landmarks that suit a first trial."""
        sized = [replace(recipe, landmarks=count) for count in _LANDMARKS]
        allowed = self.costs.member(sized[0]) + min(_TRIAL_SECONDS, _TRIAL_SHARE * max(self.spare(), 0))
        return [one for one in sized if self.costs.member(one) <= allowed][-1]

    def _linear(self, plain: Recipe, *, learnt: bool) -> Recipe:
        penalty = 6.0 if learnt else 2.5
        return Recipe("linear", plain.sources, weights=plain.weights, learnt=learnt, penalty=penalty, passes=_LINEAR_PASSES)

    def _best(self, *recipes: Recipe) -> Recipe:
        verdicts = self.committee.verdicts
        return min(recipes, key=lambda recipe: verdicts[recipe].loss if recipe in verdicts else np.inf)

    def _view(self, recipe: Recipe) -> views.View:
        return views.fit(self.committee.task.store.parts(recipe.sources), evened=False, weights={})

    def _weighed(self, plain: Recipe) -> Recipe:
        """Moves each block's weight up or down while kernel ridge's held-out error on some rows falls."""
        task = self.committee.task
        blocks = list(dict.fromkeys(map(views.block_of, self._view(plain).keys)))
        if len(blocks) < 2:
            return plain
        rows = task.some_rows(_WEIGHING_ROWS)
        parts = {key: part[rows] for key, part in task.store.parts(plain.sources).items()}
        sample = replace(task, known=task.known.take(rows), folds=task.folds[rows])

        @functools.cache
        def error(weights: tuple[tuple[str, float], ...]) -> float:
            X = views.fit(parts, evened=False, weights=dict(weights)).features(parts)
            scores = learners.ridge(plain, X, np.arange(len(rows)), sample, held_out=True).held_out
            signs = sample.known.signs
            return float(sample.known.weights @ np.square((scores - (signs > 0)) * (signs != 0)).sum(axis=1))

        best = dict.fromkeys(blocks[:-1], 1.0)
        for block in best:
            for step in (_WEIGHT_STEP, 1 / _WEIGHT_STEP):
                for _ in range(_WEIGHT_MOVES):
                    moved = best | {block: best[block] * step}
                    if error(tuple(moved.items())) >= error(tuple(best.items())):
                        break
                    best = moved
        return replace(plain, weights=tuple((block, weight) for block, weight in best.items() if weight != 1))
