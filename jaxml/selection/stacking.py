"""The second stage: from several members' scores to one calibrated logit for each cell.

A blend combines the members, label by label. A second layer then sees each cell in its row's context,
which is where labels inform each other. Members score on the scale of 0/1 targets, and the scores that
train a stack must not have seen their own rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jaxml.selection import logistic
from jaxml.selection.logistic import Cells

INPUTS_PER_MEMBER, CONTEXT_INPUTS = 3, 10
# The layers are fitted on about this many cells at most, and on this many of the plainly irrelevant ones.
_MOST_CELLS, _EASY_CELLS = 2**18, 20_000
# An irrelevant cell is sampled with this multiple of its best score as its chance.
_SAMPLING_SLOPE = 3.0
# Only this many of the commonest labels inform the others, which bounds the cost of many labels.
_MOST_INFORMANTS = 256
_LINK_PENALTY, _LINK_FOLDS = 5.0, 5
# Rows are scored this many cells at a time, which keeps the temporary arrays in the cache.
_BLOCK_CELLS = 2**16
# The logit of the best other label when there is none, and a bound that keeps `exp` finite.
_LOWEST_RIVAL, _LARGEST_LOGIT = -12.0, 30.0


class Labelled(NamedTuple):
    """What is known of the training rows. Signs are +1, -1, and 0 for not known."""

    signs: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def take(self, rows: Any) -> Labelled:
        return Labelled(self.signs[rows], self.weights[rows], self.groups[rows])

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each label's weight of relevant and of irrelevant rows."""
        relevant, irrelevant = (np.einsum("i,ij->j", self.weights, self.signs == s) for s in (1, -1))
        return relevant, irrelevant

    def odds(self) -> np.ndarray:
        """Each label's log odds. Half a row of each class keeps them finite."""
        relevant, irrelevant = self.counts()
        return np.log((relevant + 0.5) / (irrelevant + 0.5))


class Blend(NamedTuple):
    """`centres` and `spreads` are (members, labels), and standardise the scores."""

    centres: np.ndarray
    spreads: np.ndarray
    odds: np.ndarray
    weights: np.ndarray  # (inputs, labels)

    def logits(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        def block(rows: slice) -> np.ndarray:
            inputs = _member_inputs([part[rows] for part in scores], self.centres, self.spreads, self.odds)
            return np.clip(logistic.logits(self.weights, inputs), -_LARGEST_LOGIT, _LARGEST_LOGIT)

        return _by_blocks(block, scores[0])

    def loss(self, scores: Sequence[np.ndarray], cells: Cells) -> float:
        """The log loss of all cells, as estimated from a sample."""
        inputs = _sampled_inputs(scores, cells, self.centres, self.spreads, self.odds)
        logits = logistic.logits(self.weights[:, cells.labels], inputs)
        return float(cells.weights @ np.logaddexp(0, np.where(cells.relevant, -logits, logits))) or 1e-300

    @property
    def used(self) -> Any:
        """Whether each member has any weight."""
        return self.weights[:-2].reshape(len(self.centres), -1).any(axis=1)


class Stack(NamedTuple):
    """`links` predict each label's residual from the informants' probabilities, less their `means`."""

    blend: Blend
    informants: np.ndarray
    means: np.ndarray
    links: np.ndarray
    weights: np.ndarray  # (inputs, labels)

    def logits(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        first = self.blend.logits(scores)
        hints = (expit(first[:, self.informants]) - self.means) @ self.links

        def block(rows: slice) -> np.ndarray:
            inputs = _context_inputs(first[rows], *_rivals(first[rows]), hints[rows], self.blend.odds)
            return logistic.logits(self.weights, inputs)

        return _by_blocks(block, first)


def fit(scores: Sequence[np.ndarray], known: Labelled, seed: int) -> Stack:
    cells = sample(scores, known, seed)
    blend = fit_blend(scores, known, cells)
    first = blend.logits(scores)
    informants = np.sort(np.argsort(-blend.odds, kind="stable")[:_MOST_INFORMANTS])
    means, links, hints = _fit_links(expit(first), informants, known)
    parts = [part[cells.rows, cells.labels] for part in (first, *_rivals(first), hints)]
    inputs = _context_inputs(*parts, blend.odds[cells.labels])  # type: ignore[call-arg]
    # This layer learns a change to the blend, so that little evidence leaves the blend as it is.
    weights = logistic.fit(inputs, cells, len(blend.odds), rising=1, prior=np.eye(CONTEXT_INPUTS)[0])
    return Stack(blend, informants, means, links, _without_unknown(weights, known))


def fit_blend(scores: Sequence[np.ndarray], known: Labelled, cells: Cells) -> Blend:
    """A member's weights cannot be negative.

    Leaving a row out lowers its labels' means, so held-out scores that carry no signal run against the
    truth. A negative weight would read the labels from that.
    """
    centres, variances = (np.array([f(part, axis=0) for part in scores]) for f in (np.mean, np.var))
    # A rare label's scores hardly vary, so it borrows some spread from the others.
    spreads = 2 * np.sqrt(variances + variances.mean(axis=1, keepdims=True) / 10) + 1e-3
    odds = known.odds().astype(centres.dtype)
    inputs = _sampled_inputs(scores, cells, centres, spreads, odds)
    # With little evidence, a label's probability is its frequency.
    prior = np.eye(len(inputs))[-2]
    weights = logistic.fit(inputs, cells, len(odds), rising=len(inputs) - 2, prior=prior)
    return Blend(centres, spreads, odds, _without_unknown(weights, known))


def sample(scores: Sequence[np.ndarray], known: Labelled, seed: int) -> Cells:
    """The relevant cells, the irrelevant ones that some member likes, and a few for all the rest."""
    chance = np.zeros(known.signs.shape, np.float32)
    for part in scores:
        np.maximum(chance, part, out=chance)
    chance *= _SAMPLING_SLOPE
    chance += _EASY_CELLS / max(chance.size, 1)
    np.clip(chance, known.signs > 0, known.signs != 0, out=chance)
    chance *= min(1.0, _MOST_CELLS / max(chance.sum(dtype=np.float64), 1))
    at = np.flatnonzero(np.random.default_rng(seed).random(chance.shape, np.float32) < chance)
    rows, labels = np.divmod(at, known.signs.shape[1])
    return Cells(rows, labels, known.signs[rows, labels] > 0, known.weights[rows] / chance[rows, labels])


def _without_unknown(weights: np.ndarray, known: Labelled) -> np.ndarray:
    """A label that is known in no row gets the lowest logit, and not the even odds of ignorance."""
    unknown = ~known.signs.any(axis=0)
    weights[:-1, unknown], weights[-1, unknown] = 0, _LOWEST_RIVAL
    return weights


def _member_inputs(scores: Sequence[np.ndarray], centres: Any, spreads: Any, odds: np.ndarray) -> list[Any]:
    """Each member's standardised score has one weight for common labels and one for rare ones."""
    common, inputs = np.clip(1 + odds / 8, 0, 1), []
    for part, centre, spread in zip(scores, centres, spreads, strict=True):
        centred = part - centre
        size = np.abs(centred) / spread
        tempered = np.copysign(np.log(size + np.sqrt(size * size + 1)), centred)  # asinh, but 5x as fast
        inputs += [centred, tempered * common, tempered * (1 - common)]
    return [*inputs, odds, np.ones_like(odds)]


def _sampled_inputs(scores: Sequence[np.ndarray], cells: Cells, *by_label: np.ndarray) -> list[Any]:
    own = (values[..., cells.labels] for values in by_label)
    return _member_inputs([part[cells.rows, cells.labels] for part in scores], *own)


def _rivals(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the best logit among the row's other labels, and their total probability."""
    rows, best = np.arange(len(logits)), logits.argmax(axis=1)
    rival = np.maximum(logits, _LOWEST_RIVAL)
    first, rival[rows, best] = rival[rows, best], _LOWEST_RIVAL
    rival[:], rival[rows, best] = first[:, None], rival.max(axis=1)
    chance = 1 / (1 + np.exp(-logits))
    return rival, np.maximum(chance.sum(axis=1, keepdims=True) - chance, 0)


def _context_inputs(logits: Any, rival: Any, others: Any, hints: Any, odds: Any) -> list[Any]:
    chance, crowd = 1 / (1 + np.exp(-logits)), np.log(others + 1e-3)
    own = [logits, np.log1p(np.exp(logits))]
    competition = [rival, np.log1p(np.exp(rival)), crowd, chance * crowd]
    linked = [10 * hints, hints / np.sqrt(chance * (1 - chance) + 3e-3)]
    return [*own, *competition, *linked, odds, np.ones_like(odds)]


def _fit_links(chance: np.ndarray, informants: np.ndarray, known: Labelled) -> tuple[Any, Any, Any]:
    """Ridge regression of residuals on probabilities, and its predictions for groups that it did not see."""
    inputs = chance[:, informants]
    means = inputs.mean(axis=0)
    inputs -= means
    residuals = ((known.signs > 0) - chance) * (known.signs != 0)
    weighted = inputs * known.weights.astype(chance.dtype)[:, None]
    folds = [np.flatnonzero(known.groups % _LINK_FOLDS == fold) for fold in range(_LINK_FOLDS)]
    grams = np.array([weighted[rows].T @ inputs[rows] for rows in folds], np.float64)
    sides = np.array([weighted[rows].T @ residuals[rows] for rows in folds], np.float64)
    gram, side = grams.sum(axis=0) + _LINK_PENALTY * np.eye(len(informants)), sides.sum(axis=0)
    hints = np.empty_like(chance)
    for rows, own_gram, own_side in zip(folds, grams, sides, strict=True):
        hints[rows] = inputs[rows] @ np.linalg.solve(gram - own_gram, side - own_side).astype(chance.dtype)
    return means, np.linalg.solve(gram, side).astype(chance.dtype), hints


def _by_blocks(work: Callable[[slice], np.ndarray], like: np.ndarray) -> np.ndarray:
    result, height = np.empty_like(like), max(1, _BLOCK_CELLS // like.shape[1])
    for start in range(0, len(like), height):
        result[start : start + height] = work(slice(start, start + height))
    return result
