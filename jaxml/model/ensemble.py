"""The scorer that stacks several base models into one calibrated logit for each row and label.

A logistic layer blends the base models' scores, label by label. A second one adds label-dependence
features, which come from the blended probabilities of the row's other labels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from jaxml.model.scorer import Engine, Scorer
from jaxml.runtime.fields import array, require, require_positions
from jaxml.runtime.pytrees import pytree

INPUTS_PER_MODEL, DEPENDENCE_INPUTS = 3, 10
# The logit of the best other label when there is none, and a bound that keeps `exp` finite.
LOWEST_LOGIT, _LARGEST_LOGIT = -12.0, 30.0
# Rows are scored this many cells at a time, which keeps the temporary arrays in the cache.
_BLOCK_CELLS = 2**16


@pytree
class Blend:
    """The first layer. `centres` and `spreads` standardise each base model's scores."""

    centres: Any = array("model", "models labels")
    spreads: Any = array("model", "models labels")
    odds: Any = array("model", "labels")  # each label's log odds in training
    weights: Any = array("model", "inputs labels")

    def logits(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        def block(rows: slice) -> np.ndarray:
            inputs = blend_inputs([part[rows] for part in scores], self.centres, self.spreads, self.odds)
            return np.clip(weighted_sum(self.weights, inputs), -_LARGEST_LOGIT, _LARGEST_LOGIT)

        return _by_blocks(block, scores[0])

    @property
    def used(self) -> Any:
        """Whether each base model has any weight."""
        return self.weights[:-2].reshape(len(self.centres), -1).any(axis=1)

    def _validate(self) -> None:
        require((self.spreads > 0).all(), "spreads is not positive")
        require(len(self.weights) == INPUTS_PER_MODEL * len(self.centres) + 2, "weights has the wrong shape")


@pytree
class Stack:
    """Both layers. `links` predict each label's residual from the probabilities of the `frequent` labels."""

    blend: Blend
    frequent: Any = array("index", "frequent")
    means: Any = array("model", "frequent")
    links: Any = array("model", "frequent labels")
    weights: Any = array("model", f"{DEPENDENCE_INPUTS} labels")

    def logits(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        first = self.blend.logits(scores)
        residuals = (expit(first[:, self.frequent]) - self.means) @ self.links

        def block(rows: slice) -> np.ndarray:
            inputs = dependence_inputs(first[rows], *rivals(first[rows]), residuals[rows], self.blend.odds)
            return weighted_sum(self.weights, inputs)

        return _by_blocks(block, first)

    def _validate(self) -> None:
        require_positions("frequent", self.frequent, len(self.blend.odds))


@pytree
class Ensemble(Scorer):
    """Base models, each of which takes a feature matrix of its own."""

    scorers: tuple[Scorer, ...]
    stack: Stack

    @property
    def n_labels(self) -> int:
        return self.scorers[0].n_labels

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(width for scorer in self.scorers for width in scorer.widths)

    @property
    def dtype(self) -> np.dtype:
        return self.scorers[0].dtype

    @property
    def numpy_rows(self) -> float:
        return min(scorer.numpy_rows for scorer in self.scorers)

    @property
    def holds_rows(self) -> bool:
        return any(scorer.holds_rows for scorer in self.scorers)

    def checked(self, *inputs: Any) -> list[Any]:
        return [scorer.checked(X)[0] for scorer, X in zip(self.scorers, inputs, strict=True)]

    def base_scores(self, *inputs: Any, engine: Engine | None = None) -> list[np.ndarray]:
        return [scorer.scores(X, engine=engine) for scorer, X in zip(self.scorers, inputs, strict=True)]

    def scores(self, *inputs: Any, engine: Engine | None = None) -> np.ndarray:
        return self.stack.logits(self.base_scores(*inputs, engine=engine))

    def _validate(self) -> None:
        require(self.scorers, "it has no base model")
        count = len(self.stack.blend.centres)
        require(len(self.scorers) == len(self.widths) == count, "its base models do not match their blend")


def weighted_sum(weights: np.ndarray, inputs: Sequence[Any]) -> np.ndarray:
    """Sum inputs that broadcast to the shape of the first, (rows, labels), with weights (inputs, labels)."""
    total = weights[0] * inputs[0]
    for weight, values in zip(weights[1:], inputs[1:], strict=True):
        total += weight * values
    return total


def blend_inputs(scores: Sequence[np.ndarray], centres: Any, spreads: Any, odds: np.ndarray) -> list[Any]:
    """Return the first layer's inputs. A standardised score has one for common labels and one for rare."""
    common, inputs = np.clip(1 + odds / 8, 0, 1), []
    for part, centre, spread in zip(scores, centres, spreads, strict=True):
        centred = part - centre
        size = np.abs(centred) / spread
        tempered = np.copysign(np.log(size + np.sqrt(size * size + 1)), centred)  # asinh, but 5x as fast
        inputs += [centred, tempered * common, tempered * (1 - common)]
    return [*inputs, odds, np.ones_like(odds)]


def rivals(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each cell, the best logit among the row's other labels and their total probability."""
    rows, best = np.arange(len(logits)), logits.argmax(axis=1)
    rival = np.maximum(logits, LOWEST_LOGIT)
    first, rival[rows, best] = rival[rows, best], LOWEST_LOGIT
    rival[:], rival[rows, best] = first[:, None], rival.max(axis=1)
    chance = 1 / (1 + np.exp(-logits))
    return rival, np.maximum(chance.sum(axis=1, keepdims=True) - chance, 0)


def dependence_inputs(logits: Any, rival: Any, others: Any, residuals: Any, odds: Any) -> list[Any]:
    """Return the second layer's inputs."""
    chance, crowd = 1 / (1 + np.exp(-logits)), np.log(others + 1e-3)
    own = [logits, np.log1p(np.exp(logits))]
    competition = [rival, np.log1p(np.exp(rival)), crowd, chance * crowd]
    linked = [10 * residuals, residuals / np.sqrt(chance * (1 - chance) + 3e-3)]
    return [*own, *competition, *linked, odds, np.ones_like(odds)]


def _by_blocks(work: Callable[[slice], np.ndarray], like: np.ndarray) -> np.ndarray:
    result, height = np.empty_like(like), max(1, _BLOCK_CELLS // like.shape[1])
    for start in range(0, len(like), height):
        result[start : start + height] = work(slice(start, start + height))
    return result
