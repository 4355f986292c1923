"""What to try next: something cheap, then other kinds of member, then more of whatever paid."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from jaxml.auto import views, weighing
from jaxml.auto.committee import Committee
from jaxml.auto.costs import Costs
from jaxml.auto.recipes import Recipe

_LANDMARKS = (128, 256, 512, 1024, 2048, 4096)
# Each kind of member is first tried at a size that takes about this long, or this share of the time left.
_TRIAL_SECONDS, _TRIAL_SHARE = 3.0, 0.25
# Without a limit, a second must promise to take this share off the log loss. With one, any real gain will do.
_WORTH_A_SECOND, _LEAST_GAIN = 2e-4, 1e-3
_WEIGHING_SECONDS = 2.0
_FEWEST_PASSES = 0.25
# Doubling the landmarks twice takes about this many times as long as doubling them once.
_GROWTH = 4
# Of the linear SVM. Learnt scales fit the same rows twice, which takes a heavier hand.
_PENALTY, _LEARNT_PENALTY = 2.5, 14.0
# What more rows in the kernel, and character n-grams, are expected to take off the log loss.
_SIZE_PROMISE, _CHARACTERS_PROMISE = 1e-2, 3e-2
# Landmarks serve rows of up to this many columns.
_LANDMARK_COLUMNS = 4096
# With less time than this, more landmarks come before other kinds of member.
_SECONDS_FOR_VARIETY = 20.0
# A member that is to take the time left has a multiple of this many landmarks, and aims at this share of it.
_LANDMARK_STEP, _LAST_SHARE = 512, 0.75


@dataclass
class Plan:
    """It reads the committee as it goes, so each recipe must be tried before the next is asked for."""

    committee: Committee
    costs: Costs
    spare: Callable[[], float]  # the estimated seconds that a member may still take; infinite with no limit

    def first(self, sources: tuple[str, ...]) -> Recipe:
        """The one that is trained whatever the limit."""
        plain = self._sized(Recipe(sources=sources))
        if plain.is_exact(len(self.committee.task)):
            return plain
        if not self._view(plain).is_sparse:
            return _narrow(plain)  # the cusps of the exponential kernel need a landmark at every row
        linear = _linear(plain, learnt=False)
        passes = (self.spare() - self.costs.member(replace(linear, passes=0))) / self.costs.linear_pass(
            linear
        )
        return replace(linear, passes=float(np.floor(4 * np.clip(passes, _FEWEST_PASSES, linear.passes)) / 4))

    def others(self, first: Recipe) -> Iterator[Recipe]:
        task, plain = self.committee.task, Recipe(sources=first.sources)
        rich = replace(plain, sources=(*plain.sources, "characters"))
        if plain.sources and self._is_worth(_linear(rich, learnt=True), _CHARACTERS_PROMISE):
            plain = rich
        if self._view(first).is_sparse:
            yield (learnt := _linear(plain, learnt=True))
            if plain.sources or learnt not in self.committee.evaluations:
                yield _linear(plain, learnt=False)
        if task.store.embeds:
            yield self._sized(Recipe(sources=("embedding",), kernel="rbf", width=2.0, penalty=1.0))
        same = first.learner == "ridge" and first.sources == plain.sources
        yield from self._kernels(replace(plain, landmarks=first.landmarks) if same else self._sized(plain))
        yield from self._larger()

    def _kernels(self, plain: Recipe) -> Iterator[Recipe]:
        task, view = self.committee.task, self._view(plain)
        rows = len(task)
        if len(view.columns) > _LANDMARK_COLUMNS and not plain.is_exact(rows):
            # Landmarks would span little of so many columns, so it is all rows or none.
            exact = replace(plain, landmarks=1 << (rows // 2).bit_length())
            if self._is_worth(exact, _SIZE_PROMISE):
                yield self._weighed(exact)
            return
        plain = self._weighed(plain if plain.is_exact(rows) else _narrow(plain))
        yield plain
        if self.spare() < _SECONDS_FOR_VARIETY:
            yield from self._larger()  # which pays more surely than another kind
        numbers = task.store.numbers
        if (
            not plain.sources
            and numbers.shape[1]
            and (not views.is_bag(numbers) or views.are_uneven(numbers))
        ):
            yield (evened := replace(plain, evened=True))
            plain = self._best(plain, evened)
        smooth, narrow = replace(plain, kernel="exponential", width=1.0, penalty=0.1), _narrow(plain)
        yield from (smooth, narrow)
        if len(view.columns) > 1:
            yield replace(smooth, learnt=True)
        wide = replace(narrow, width=1.0, penalty=1.0)
        yield replace(narrow, width=6.0) if self._best(smooth, narrow) == narrow else wide
        machine = replace(narrow, learner="svm", width=1.5, penalty=0.5)
        # It seldom adds to kernel ridge, so it only gets time that a limit leaves over.
        if 4 * self.costs.member(machine) < self.spare() < np.inf:
            yield machine

    def _is_worth(self, recipe: Recipe, promise: float) -> bool:
        """Whether a gain of this share of the log loss justifies the time. Time within a limit is free."""
        return self.costs.member(recipe) < (
            self.spare() if self.spare() < np.inf else promise / _WORTH_A_SECOND
        )

    def _larger(self) -> Iterator[Recipe]:
        """Doubles the landmarks of the best members, for as long as the last gain justifies the next cost."""
        committee, rows = self.committee, len(self.committee.task)
        recipes = [one.member.recipe for one in committee.members]
        small = [recipe for recipe in recipes if recipe.learner == "ridge" and not recipe.is_exact(rows)]
        for recipe in sorted(small, key=lambda recipe: committee.evaluations[recipe].loss):
            promise = _SIZE_PROMISE
            while not recipe.is_exact(rows):
                recipe = self._grown(recipe)
                if promise < _LEAST_GAIN or not self._is_worth(recipe, promise):
                    break
                yield recipe
                promise = committee.evaluations[recipe].gain if committee.has(recipe) else 0

    def _grown(self, recipe: Recipe) -> Recipe:
        """With twice the landmarks, or with all that there is time for if it could not double again."""
        doubled, allowed = replace(recipe, landmarks=2 * recipe.landmarks), _LAST_SHARE * self.spare()
        if _GROWTH * self.costs.member(doubled) < allowed or doubled.is_exact(len(self.committee.task)):
            return doubled
        counts = range(_LANDMARK_STEP, 8 * recipe.landmarks + 1, _LANDMARK_STEP)
        larger = (replace(recipe, landmarks=count) for count in counts if 2 * count >= 3 * recipe.landmarks)
        return [doubled, *(one for one in larger if self.costs.member(one) < allowed)][-1]

    def _sized(self, recipe: Recipe) -> Recipe:
        """Exact if that suits a first trial. Landmarks get less time, since they will be replaced."""
        sized = [replace(recipe, landmarks=count) for count in _LANDMARKS]

        def suits(one: Recipe) -> bool:
            share = _TRIAL_SHARE if one.is_exact(len(self.committee.task)) else _TRIAL_SHARE / 2
            extra = self.costs.member(one) - self.costs.member(sized[0])
            return extra <= min(_TRIAL_SECONDS, share * max(self.spare(), 0))

        return list(filter(suits, sized))[-1]

    def _best(self, *recipes: Recipe) -> Recipe:
        evaluations = self.committee.evaluations
        return min(recipes, key=lambda recipe: evaluations[recipe].loss if recipe in evaluations else np.inf)

    def _view(self, recipe: Recipe) -> views.View:
        return views.fit(self.committee.task.store.parts(recipe.sources), evened=False, weights={})

    def _weighed(self, plain: Recipe) -> Recipe:
        task = self.committee.task
        blocks = list(dict.fromkeys(map(views.block_of, self._view(plain).keys)))
        if len(blocks) < 2 or self.spare() < _WEIGHING_SECONDS + self.costs.member(plain):
            return plain
        return weighing.weighed(plain, blocks, task)


def _linear(plain: Recipe, *, learnt: bool) -> Recipe:
    return Recipe("linear", plain.sources, learnt=learnt, penalty=_LEARNT_PENALTY if learnt else _PENALTY)


def _narrow(plain: Recipe) -> Recipe:
    return replace(plain, kernel="rbf", width=3.0, penalty=0.3)
