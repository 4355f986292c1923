"""The scorer that averages several label trees into one calibrated logit for each row and label."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxml.model.label_tree import LabelTree
from jaxml.model.scorer import Engine, SearchingScorer
from jaxml.model.scores import Scores
from jaxml.runtime.fields import array, require
from jaxml.runtime.pytrees import pytree

# Each tree proposes at least this many labels for a row, since calibration changes their order a little.
PROPOSED = 128
# Added to the trees' mean vote before its logarithm. A label that no tree reaches has only this.
_FLOOR = 1e-6
INPUTS = 8


@pytree
class TreeEnsemble(SearchingScorer):
    """A tree's vote for a label is the exponential of its score. A logistic model reads the mean vote."""

    scorers: tuple[LabelTree, ...]
    weights: Any = array("float64", str(INPUTS))
    rarity: Any = array("model", "labels")  # 1 / sqrt(1 + the label's training rows)

    @property
    def n_labels(self) -> int:
        return len(self.rarity)

    @property
    def widths(self) -> tuple[int, ...]:
        return self.scorers[0].widths

    @property
    def dtype(self) -> np.dtype:
        return self.rarity.dtype

    @property
    def searched(self) -> int:
        return self.scorers[0].searched

    def scores(self, *inputs: Any, engine: Engine | None = None) -> np.ndarray:
        votes: Any = sum(np.exp(tree.scores(*inputs)) for tree in self.scorers)
        return self.logits(Scores(votes / len(self.scorers))).values

    def best(self, *inputs: Any, k: int) -> Scores:
        votes = mean_votes([tree.best(*inputs, k=max(k, PROPOSED)) for tree in self.scorers])
        return self.logits(votes).top(min(k, self.n_labels))

    def logits(self, votes: Scores) -> Scores:
        """A vote of -1 only fills its row, and gets a logit of -inf."""
        parts = zip(np.asarray(self.weights, self.dtype), calibration_inputs(votes, self.rarity), strict=True)
        return votes._replace(values=np.where(votes.values < 0, -np.inf, sum(w * part for w, part in parts)))

    def _validate(self) -> None:
        require(self.scorers and all(tree.widths == self.widths for tree in self.scorers), "its trees differ")


def mean_votes(proposals: Sequence[Scores]) -> Scores:
    """Return the proposed labels with their mean votes. A repeated label has -1 in its other places."""
    labels, votes = (
        np.hstack([one.labels for one in proposals]),
        np.exp(np.hstack([one.values for one in proposals])),
    )
    order = np.argsort(labels, axis=1, kind="stable")
    labels, votes = (np.take_along_axis(part, order, axis=1) for part in (labels, votes))
    firsts, means = np.flatnonzero(np.diff(labels, axis=1, prepend=-1)), np.full(votes.shape, -1, votes.dtype)
    means.flat[firsts] = np.add.reduceat(votes.ravel(), firsts) / len(proposals) if len(firsts) else 0
    return Scores(means, labels)


def calibration_inputs(votes: Scores, rarity: Any) -> list[Any]:
    """Return the logistic model's inputs, which broadcast to the shape of the votes."""
    vote, rarity = np.maximum(votes.values, 0), np.asarray(rarity)
    rarity = rarity if votes.labels is None else rarity[votes.labels]
    size, best = np.log(vote + _FLOOR), vote.max(axis=1, keepdims=True, initial=0)
    return [size, vote, vote * vote, rarity, rarity * vote, np.log(best + _FLOOR), best, np.ones_like(best)]
