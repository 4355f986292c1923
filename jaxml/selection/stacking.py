"""Fitting the two layers of an `Ensemble`, from base models' scores of rows that they did not see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jaxml.data.labels import Labels
from jaxml.model import ensemble
from jaxml.model.ensemble import Blend, Stack
from jaxml.selection import logistic
from jaxml.selection.logistic import Cells

# The layers are fitted on about this many cells at most, and on this many of the plainly negative ones.
_MOST_CELLS, _EASY_CELLS = 2**18, 20_000
# A negative cell is sampled with this multiple of its best score as its probability.
_SAMPLING_SLOPE = 3.0
# Only this many of the most frequent labels are inputs for the others, which bounds the cost of many labels.
_MOST_FREQUENT = 256
_LINK_REGULARISATION, _LINK_FOLDS = 5.0, 5


class BaseScores(NamedTuple):
    """One base model's held-out scores."""

    values: np.ndarray  # (rows, labels)
    are_logits: bool = False  # if not, they are on the scale of 0/1 targets

    def take(self, rows: Any) -> BaseScores:
        return self._replace(values=self.values[rows])


def values(scores: Sequence[BaseScores]) -> list[np.ndarray]:
    return [part.values for part in scores]


def fit(scores: Sequence[BaseScores], known: Labels, seed: int) -> Stack:
    cells = sample(scores, known, seed)
    blend = fit_blend(scores, known, cells)
    first = blend.logits(values(scores))
    frequent = np.sort(np.argsort(-blend.odds, kind="stable")[:_MOST_FREQUENT])
    means, links, residuals = _fit_links(expit(first), frequent, known)
    parts = [part[cells.rows, cells.labels] for part in (first, *ensemble.rivals(first), residuals)]
    inputs = ensemble.dependence_inputs(*parts, blend.odds[cells.labels])  # type: ignore[call-arg]
    # This layer learns a change to the blend, so that little evidence leaves the blend as it is.
    weights = logistic.fit(inputs, cells, len(blend.odds), rising=1, prior=np.eye(len(inputs))[0])
    return Stack(blend, frequent, means, links, _without_unknown(weights, known))


def fit_blend(scores: Sequence[BaseScores], known: Labels, cells: Cells) -> Blend:
    """Fit the first layer, in which a base model's weights cannot be negative.

    Leaving a row out lowers its labels' means, so held-out scores that carry no signal run against the
    truth. A negative weight would read the labels from that.
    """
    centres, variances = (np.array([f(part, axis=0) for part in values(scores)]) for f in (np.mean, np.var))
    # A rare label's scores hardly vary, so it borrows some spread from the others.
    spreads = 2 * np.sqrt(variances + variances.mean(axis=1, keepdims=True) / 10) + 1e-3
    odds = known.log_odds().astype(centres.dtype)
    # Trees may leave a label alone. Labels share their weights only with those that the same trees speak of.
    speaks = np.zeros(centres.shape, bool)
    for i, part in enumerate(scores):
        if part.are_logits:
            speaks[i] = np.ptp(part.values, axis=0) > 0
            centres[i] = np.where(speaks[i], odds, part.values[0])
    inputs = _sampled_inputs(scores, cells, centres, spreads, odds)
    # With little evidence, a label's probability is its frequency.
    prior, weights = np.eye(len(inputs))[-2], np.empty((len(inputs), len(odds)), odds.dtype)
    kinds = np.unique(speaks, axis=1, return_inverse=True)[1].ravel()
    for kind in range(kinds.max() + 1):
        own = kinds[cells.labels] == kind
        some = [part[own] for part in inputs], cells.take(own)
        weights[:, kinds == kind] = logistic.fit(*some, len(odds), len(inputs) - 2, prior)[:, kinds == kind]
    return Blend(centres, spreads, odds, _without_unknown(weights, known))


def log_loss(blend: Blend, scores: Sequence[BaseScores], cells: Cells) -> float:
    """Estimate the blend's total log loss from a sample of the cells."""
    inputs = _sampled_inputs(scores, cells, blend.centres, blend.spreads, blend.odds)
    logits = ensemble.weighted_sum(blend.weights[:, cells.labels], inputs)
    return float(cells.weights @ np.logaddexp(0, np.where(cells.relevant, -logits, logits))) or 1e-300


def sample(scores: Sequence[BaseScores], known: Labels, seed: int) -> Cells:
    """Draw the positive cells, the negative ones that some base model scores highly, and a few others."""
    chance = np.zeros(known.signs.shape, np.float32)
    for part in scores:
        np.maximum(chance, expit(part.values) if part.are_logits else part.values, out=chance)
    chance *= _SAMPLING_SLOPE
    chance += _EASY_CELLS / max(chance.size, 1)
    np.clip(chance, known.signs > 0, known.signs != 0, out=chance)
    chance *= min(1.0, _MOST_CELLS / max(chance.sum(dtype=np.float64), 1))
    at = np.flatnonzero(np.random.default_rng(seed).random(chance.shape, np.float32) < chance)
    rows, labels = np.divmod(at, known.signs.shape[1])
    return Cells(rows, labels, known.signs[rows, labels] > 0, known.weights[rows] / chance[rows, labels])


def _without_unknown(weights: np.ndarray, known: Labels) -> np.ndarray:
    """A label that is known in no row gets the lowest logit, and not the even odds of ignorance."""
    unknown = ~known.signs.any(axis=0)
    weights[:-1, unknown], weights[-1, unknown] = 0, ensemble.LOWEST_LOGIT
    return weights


def _sampled_inputs(scores: Sequence[BaseScores], cells: Cells, *by_label: np.ndarray) -> list[Any]:
    own = (part[..., cells.labels] for part in by_label)
    return ensemble.blend_inputs([part[cells.rows, cells.labels] for part in values(scores)], *own)


def _fit_links(chance: np.ndarray, frequent: np.ndarray, known: Labels) -> tuple[Any, Any, Any]:
    """Ridge regression of residuals on probabilities, and its predictions for groups that it did not see."""
    inputs = chance[:, frequent]
    means = inputs.mean(axis=0)
    inputs -= means
    residuals = ((known.signs > 0) - chance) * (known.signs != 0)
    weighted = inputs * known.weights.astype(chance.dtype)[:, None]
    folds = [np.flatnonzero(known.groups % _LINK_FOLDS == fold) for fold in range(_LINK_FOLDS)]
    grams = np.array([weighted[rows].T @ inputs[rows] for rows in folds], np.float64)
    sides = np.array([weighted[rows].T @ residuals[rows] for rows in folds], np.float64)
    gram, side = grams.sum(axis=0) + _LINK_REGULARISATION * np.eye(len(frequent)), sides.sum(axis=0)
    held_out = np.empty_like(chance)
    for rows, own_gram, own_side in zip(folds, grams, sides, strict=True):
        held_out[rows] = inputs[rows] @ np.linalg.solve(gram - own_gram, side - own_side).astype(chance.dtype)
    return means, np.linalg.solve(gram, side).astype(chance.dtype), held_out
