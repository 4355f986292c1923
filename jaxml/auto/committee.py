"""The members so far, and whether another adds to them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxml.auto.members import Member
from jaxml.auto.recipes import Recipe
from jaxml.auto.task import Task
from jaxml.selection import expected, stacking
from jaxml.selection.logistic import Cells

# Members are judged on the same rows, which have about this many cells at most.
JUDGED_CELLS = 2**20
# A member must lower the log loss by this share of it plus this amount, which chance alone would give.
_LEAST_SHARE, _LEAST_AMOUNT = 3e-4, 0.5


class Trained(NamedTuple):
    member: Member
    held_out: np.ndarray


class Evaluation(NamedTuple):
    """`score` is the metric of the member alone, and `best` that of the committee after it was judged."""

    recipe: Recipe
    score: float
    best: float
    loss: float  # the log loss of the member alone, for each cell
    gain: float  # the share of the committee's log loss that it took away


@dataclass
class Committee:
    task: Task
    members: tuple[Trained, ...] = ()
    evaluations: dict[Recipe, Evaluation] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._rows = self.task.some_rows(JUDGED_CELLS // self.task.known.signs.shape[1])
        self._known = self.task.known.take(self._rows)

    def has(self, recipe: Recipe) -> bool:
        return any(one.member.recipe == recipe for one in self.members)

    def consider(self, new: Trained, *, always: bool = False) -> Evaluation:
        """Takes the member if it helps. The committee changes in one step, so Ctrl-C leaves it whole."""
        members = (*self.members, new)
        scores = [one.held_out[self._rows] for one in members]
        cells = stacking.sample(scores, self._known, self.task.seed)
        alone, own_loss = self._blend(scores[-1:], cells)
        score = best = self._metric(alone, scores[-1:])
        gain = 1.0
        if self.members:
            (blend, loss), before = self._blend(scores, cells), self._blend(scores[:-1], cells)[1]
            gain = 1 - loss / before
            if always or _helps(before, loss):
                best = self._metric(blend, scores)
                members = tuple(one for one, used in zip(members, blend.used | always, strict=True) if used)
            else:
                members, best = self.members, list(self.evaluations.values())[-1].best
        recipe = new.member.recipe
        self.evaluations[recipe] = Evaluation(
            recipe, score, best, own_loss / (cells.weights.sum() or 1), gain
        )
        self.members = members or (new,)
        return self.evaluations[recipe]

    def prune(self) -> None:
        """Drops, from the weakest up, each member that later ones have made needless."""
        scores = {one.member.recipe: one.held_out[self._rows] for one in self.members}
        cells = stacking.sample(list(scores.values()), self._known, self.task.seed)
        loss = self._blend(list(scores.values()), cells)[1]
        for recipe in sorted(scores, key=lambda recipe: -self.evaluations[recipe].loss)[:-1]:
            without = self._blend([part for other, part in scores.items() if other != recipe], cells)[1]
            if not _helps(without, loss):
                del scores[recipe]
                self.members = tuple(one for one in self.members if one.member.recipe != recipe)
                loss = without

    def _blend(self, scores: Sequence[np.ndarray], cells: Cells) -> tuple[stacking.Blend, float]:
        blend = stacking.fit_blend(scores, self._known, cells)
        return blend, blend.loss(scores, cells)

    def _metric(self, blend: stacking.Blend, scores: Sequence[np.ndarray]) -> float:
        logits, metric = blend.logits(scores), self.task.metric
        return expected.value(expected.fit(logits, self._known, metric).labels(logits), self._known, metric)


def _helps(without: float, loss: float) -> bool:
    return without - loss > _LEAST_SHARE * without + _LEAST_AMOUNT
