"""Forward selection of base models: each is kept if it lowers the blend's held-out log loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxml.auto.task import Task
from jaxml.model.ensemble import Blend
from jaxml.selection import expected, stacking
from jaxml.selection.logistic import Cells
from jaxml.selection.stacking import BaseScores

if TYPE_CHECKING:
    from jaxml.auto.learners.learner import BaseModel, Learner

# All base models are evaluated on the same rows, which have about this many cells at most.
EVALUATED_CELLS = 2**20
# A base model must lower the log loss by this share of it plus this amount, which chance alone would give.
_LEAST_SHARE, _LEAST_AMOUNT = 3e-4, 0.5


class Evaluation(NamedTuple):
    score: float  # the metric of the base model alone
    together: float  # that of the ensemble, once the base model was kept or dropped
    loss: float  # the log loss of the base model alone, for each cell


@dataclass
class Selection:
    task: Task
    models: tuple[BaseModel, ...] = ()
    evaluations: dict[Learner, Evaluation] = field(default_factory=dict)
    loss: float = np.inf  # the ensemble's log loss, for each cell

    def __post_init__(self) -> None:
        self._rows = self.task.some_rows(EVALUATED_CELLS // self.task.labels.n_labels)
        self._labels = self.task.labels.take(self._rows)

    @property
    def learners(self) -> list[Learner]:
        return [model.learner for model in self.models]

    def consider(self, new: BaseModel, *, always: bool = False) -> Evaluation:
        """Keep the base model if it helps. `models` changes in one step, so Ctrl-C leaves it whole."""
        models = (*self.models, new)
        scores = [model.scores.take(self._rows) for model in models]
        cells = stacking.sample(scores, self._labels, self.task.seed)
        alone, own_loss = self._blend(scores[-1:], cells)
        score = together = self._metric(alone, scores[-1:])
        loss, total = own_loss, cells.weights.sum() or 1
        if self.models:
            (blend, loss), before = self._blend(scores, cells), self._blend(scores[:-1], cells)[1]
            if always or _helps(before, loss):
                together = self._metric(blend, scores)
                models = tuple(one for one, used in zip(models, blend.used | always, strict=True) if used)
            else:
                models, together, loss = self.models, list(self.evaluations.values())[-1].together, before
        self.evaluations[new.learner] = Evaluation(score, together, own_loss / total)
        self.models, self.loss = models or (new,), loss / total
        return self.evaluations[new.learner]

    def rise_without(self, kind: type[Learner], labels: np.ndarray | None = None) -> float:
        """Return the share by which the log loss, of these labels or of all, rises without a learner."""
        scores = [model.scores.take(self._rows) for model in self.models]
        others = [part for part, one in zip(scores, self.learners, strict=True) if not isinstance(one, kind)]
        if not others:
            return np.inf
        cells = stacking.sample(scores, self._labels, self.task.seed)
        cells = cells if labels is None else cells.take(np.isin(cells.labels, labels))
        return self._blend(others, cells)[1] / self._blend(scores, cells)[1] - 1

    def prune(self) -> None:
        """Drop, from the weakest up, each base model that later ones have made needless."""
        scores = {model.learner: model.scores.take(self._rows) for model in self.models}
        cells = stacking.sample(list(scores.values()), self._labels, self.task.seed)
        loss = self._blend(list(scores.values()), cells)[1]
        for learner in sorted(scores, key=lambda one: -self.evaluations[one].loss)[:-1]:
            without = self._blend([part for other, part in scores.items() if other != learner], cells)[1]
            if not _helps(without, loss):
                del scores[learner]
                self.models = tuple(model for model in self.models if model.learner != learner)
                loss = without

    def _blend(self, scores: Sequence[BaseScores], cells: Cells) -> tuple[Blend, float]:
        blend = stacking.fit_blend(scores, self._labels, cells)
        return blend, stacking.log_loss(blend, scores, cells)

    def _metric(self, blend: Blend, scores: Sequence[BaseScores]) -> float:
        logits, metric = blend.logits(stacking.values(scores)), self.task.metric
        rule = expected.fit(logits, self._labels, metric, self.task.classes)
        return expected.value(logits, rule.labels(logits), self._labels, metric)


def _helps(without: float, loss: float) -> bool:
    return without - loss > _LEAST_SHARE * without + _LEAST_AMOUNT
