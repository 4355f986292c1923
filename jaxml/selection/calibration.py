"""Platt scaling: one increasing sigmoid per label, from scores to probabilities.

Each label minimises its weighted log loss against softened targets, plus a Gaussian prior that draws its
slope towards the labels' typical one. The prior decides for a rare label and fades for a common one.
The constants were chosen by nested cross-validation on the training splits of nine public data sets.
"""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from jaxml.data.checks import as_observations

# Rows of the other class imagined for each class, which keeps a separable label finite. Platt's 1
# gives a label with no positive twice this probability, and did slightly worse.
_IMAGINED_ROWS = 0.5
# The prior's standard deviation as a share of the typical slope. Less is steadier but blurs real differences.
_SLOPE_SPREAD = 0.5
# A label's say in the typical slope stops growing at this many rows in its smaller class.
_FULL_SAY = 20.0
# Keeps the first, unshrunk fit well posed when the scores are constant.
_WEAK_PRECISION = 1e-2
# Scores that mislead get this share of the typical slope: nearly flat, and still in the same order.
_FLAT_SHARE = 1e-3
# Labels are fitted in blocks of about this many cells: more leave the cache, fewer need more calls.
_BLOCK_CELLS = 2**16
# `binned` leaves a label this many rows.
_BINS = 512
# Scores that span less than this are binned as if they spanned it.
_NARROWEST_RANGE = 1e-30
# Newton's method stops when its next step promises less than this share of the loss.
_TOLERANCE = 1e-12
_MAX_STEPS = 100
# A step is halved, at most so often, until it gains this share of what its slope promises.
_MAX_HALVINGS, _SHARE_OF_PROMISE = 40, 1e-4


class Sigmoids(NamedTuple):
    """The probability is `sigmoid(slope * score + intercept)`. Both are finite, and slopes are positive."""

    slope: np.ndarray
    intercept: np.ndarray


class _Problem(NamedTuple):
    """The fits of labels along a first axis. Scores are standardised."""

    scores: Any
    targets: Any
    weights: Any
    prior_slope: Any
    prior_precision: Any

    def take(self, labels: Any) -> _Problem:
        return _Problem(*(np.ascontiguousarray(part[labels]) for part in self))


def fit(signs: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Sigmoids:
    """Float64 sigmoids from signs (+1, -1, 0 for not known), finite out-of-fold scores and weights.

    The weights are one for each row, or (labels, rows).
    """
    known = (signs.T != 0) * as_observations(weights)
    positives, negatives = (known * (signs.T > 0)).sum(axis=1), (known * (signs.T < 0)).sum(axis=1)
    high, low = 1 - _softening(positives), _softening(negatives)
    targets = np.where(signs.T > 0, high[:, None], low[:, None])
    base = logit(_mean(targets - 0.5, known) + 0.5)
    centre = _mean(scores.T, known)
    centred = np.where(known > 0, scores.T - centre[:, None], 0)
    spread = np.sqrt(_mean(centred**2, known))
    varies = spread > 1e-12 * np.abs(centre)  # anything less is the rounding of the mean
    spread = np.where(varies, spread, 1.0)

    zero = np.zeros_like(base)
    problem = _Problem(centred * (varies / spread)[:, None], targets, known, zero, zero + _WEAK_PRECISION)
    alone = _solve(problem, np.column_stack([zero, base]))
    typical = spread * _typical_slope(alone[:, 0] / spread, varies * np.minimum(positives, negatives))
    shrunk = problem._replace(prior_slope=typical, prior_precision=(_SLOPE_SPREAD * typical) ** -2.0)
    slope, intercept = _solve(shrunk, alone).T

    # The loss is convex, so the best increasing sigmoid is then the flattest, at the label's frequency.
    flat = _FLAT_SHARE * np.minimum(typical, 1)
    slope, intercept = np.maximum(slope, flat) / spread, np.where(slope < flat, base, intercept)
    return Sigmoids(slope, intercept - slope * centre)


def binned(signs: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arguments of `fit`, with each label's close scores of one class merged into their mean.

    The sigmoids hardly change, and their cost no longer grows with the rows.
    """
    weights, labels, half = as_observations(weights), scores.shape[1], _BINS // 2
    if len(scores) <= _BINS:
        return signs, scores.astype(np.float64), (signs.T != 0) * weights
    totals, sums = np.zeros((2, labels, _BINS))
    low = scores.min(axis=0)
    scale = (half - 1) / np.maximum(scores.max(axis=0) - low, _NARROWEST_RANGE)
    for first in range(0, labels, step := max(1, _BLOCK_CELLS // len(scores))):
        block = slice(first, first + step)
        known, values = ((signs[:, block] != 0) * weights[:, None]).ravel(), scores[:, block]
        place = ((values - low[block]) * scale[block]).astype(np.intp) + half * (signs[:, block] > 0)
        place = (place + _BINS * np.arange(values.shape[1])).ravel()
        for into, amounts in (totals[block], known), (sums[block], known * values.ravel()):
            into[:] = np.bincount(place, amounts, into.size).reshape(into.shape)
    classes = np.broadcast_to(np.repeat(np.array([-1, 1], np.int8), half)[:, None], totals.T.shape)
    return classes, (sums / np.where(totals > 0, totals, 1)).T, totals


def _softening(rows: np.ndarray) -> np.ndarray:
    return _IMAGINED_ROWS / (rows + 2 * _IMAGINED_ROWS)


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=1)
    return (values * weights).sum(axis=1) / np.where(totals > 0, totals, 1)


def _typical_slope(slopes: np.ndarray, evidence: np.ndarray) -> float:
    """A weighted median of the rising slopes; with none, 1, the scale of an SVM's margin."""
    say = np.minimum(evidence, _FULL_SAY) * (slopes > 0)
    return float(np.quantile(slopes, 0.5, weights=say, method="inverted_cdf")) if say.any() else 1.0


def _solve(problem: _Problem, start: np.ndarray) -> np.ndarray:
    """Slope and intercept for each label. This is NumPy's work, since compiling would take longer."""
    labels, rows = problem.scores.shape
    fitted, unfinished, size = np.array(start), 0, max(1, _BLOCK_CELLS // max(rows, 1))
    for first in range(0, labels, size):
        block = slice(first, first + size)
        unfinished += _newton(problem.take(block), fitted[block])
    if unfinished:
        message = f"Calibration did not converge for {unfinished} labels. Look for extreme weights."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return fitted


def _newton(problem: _Problem, lines: np.ndarray) -> int:
    """Moves `lines` to the minimum in place, and counts the labels that did not get there."""
    left, loss = np.arange(len(lines)), _loss(problem, lines)
    for _ in range(_MAX_STEPS):
        gradient, direction = _newton_direction(problem, lines[left])
        promise = -(gradient * direction).sum(axis=1)
        # The last step gains less than the loss can resolve, so no search could accept it.
        going = ~(promise <= _TOLERANCE * (1 + loss))
        lines[left[~going]] += direction[~going]
        if not going.any():
            return 0
        problem, left, loss, step = problem.take(going), left[going], loss[going], direction[going]
        wanted = _SHARE_OF_PROMISE * promise[going]
        for _ in range(_MAX_HALVINGS):
            reached = _loss(problem, lines[left] + step)
            if not (short := reached > loss - wanted).any():
                break
            step[short], wanted[short] = step[short] / 2, wanted[short] / 2
        lines[left], loss = lines[left] + step, reached
    return len(left)


def _loss(problem: _Problem, lines: np.ndarray) -> np.ndarray:
    logits = lines[:, :1] * problem.scores + lines[:, 1:]
    cells = np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0) - problem.targets * logits
    prior = problem.prior_precision * (lines[:, 0] - problem.prior_slope) ** 2 / 2
    return np.vecdot(problem.weights, cells) + prior


def _newton_direction(problem: _Problem, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and Newton's step, which is uncoupled about the curvature's centre of mass."""
    scores, weights, precision = problem.scores, problem.weights, problem.prior_precision
    chance = expit(lines[:, :1] * scores + lines[:, 1:])
    residual, curvature = weights * (chance - problem.targets), weights * chance * (1 - chance)
    by_slope = np.vecdot(residual, scores) + precision * (lines[:, 0] - problem.prior_slope)
    by_intercept, mass = residual.sum(axis=1), curvature.sum(axis=1) + 1e-12  # a label may have no known cell
    pivot = np.vecdot(curvature, scores) / mass
    inertia = np.vecdot(curvature, (scores - pivot[:, None]) ** 2) + precision
    tilt = (pivot * by_intercept - by_slope) / inertia
    lift = -by_intercept / mass - pivot * tilt
    return np.column_stack([by_slope, by_intercept]), np.column_stack([tilt, lift])
