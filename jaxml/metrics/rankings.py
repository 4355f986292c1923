"""Metrics of how scores rank the labels. A tie counts against the relevant label, whatever their order."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.metrics.blocks import Convention, Truth, follows_mulan
from jaxml.metrics.sets import ratio


def one_error(Y_true: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """The share of rows whose best label is irrelevant. See `evaluate` for the parameters."""
    return ranking_metrics(Truth(Y_true, sample_weight), scores, mulan=False)["one_error"]


def coverage(Y_true: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """The mean steps from the best label down to the last relevant one. See `evaluate` for the parameters.

    On a row with labels this is one less than scikit-learn's `coverage_error`.
    """
    return ranking_metrics(Truth(Y_true, sample_weight), scores, mulan=False)["coverage"]


def ranking_loss(Y_true: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """The mean share of (relevant, irrelevant) pairs out of order. See `evaluate` for the parameters."""
    return ranking_metrics(Truth(Y_true, sample_weight), scores, mulan=False)["ranking_loss"]


def average_precision(
    Y_true: Any, scores: Any, *, sample_weight: Any = None, convention: Convention = "sklearn"
) -> float:
    """The mean over rows of the precision at each relevant label. See `evaluate` for the parameters."""
    mulan = follows_mulan(convention)
    return ranking_metrics(Truth(Y_true, sample_weight), scores, mulan)["average_precision"]


def ranking_metrics(truth: Truth, scores: Any, mulan: bool) -> dict[str, float]:
    """Every metric of this module, from one sort of each row."""
    rows = np.zeros((6, truth.shape[0]))
    for span, signs, values in truth.with_scores(scores):
        rows[:, span] = _row_metrics(signs, values)
    error, depth, disorder, precision, true, known = rows
    weights = truth.weights * (known > 0)
    return {
        "one_error": _mean(error, weights),
        "coverage": _mean(depth, weights),
        "ranking_loss": _mean(disorder, weights),
        "average_precision": _mean(precision, weights * (true > 0) if mulan else weights),
    }


def label_average_precision(truth: Truth, scores: Any, mulan: bool) -> np.ndarray:
    """How well each label ranks the rows. With no positive it is 0, or NaN for Mulan, which skips it."""
    result = np.zeros(truth.shape[1])
    for span, signs, values in truth.with_scores(scores, by_label=True):
        relevant, hits, rank = _ranks((signs.T > 0) * truth.weights, (signs.T != 0) * truth.weights, values.T)
        support = relevant.sum(axis=1)
        result[span] = ratio((relevant * ratio(hits, rank)).sum(axis=1), support)
        if mulan:
            result[span][support == 0] = np.nan
    return result


def _row_metrics(signs: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    relevant, hits, rank = _ranks(signs > 0, signs != 0, scores)
    true, known = hits[:, -1], rank[:, -1]
    error = ~(relevant & (hits == rank)).any(axis=1)
    depth = (relevant * (rank - 1)).max(axis=1)
    disorder = ratio((relevant * (rank - hits)).sum(axis=1), true * (known - true))
    precision = ratio((relevant * ratio(hits, rank)).sum(axis=1), true) + (true == 0)
    return error, depth, disorder, precision, true, known


def _ranks(relevant: np.ndarray, known: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row best first: `relevant`, and how much that is relevant and known scores at least as high."""
    order = np.argsort(-scores, axis=1)
    relevant, known, scores = (np.take_along_axis(cells, order, 1) for cells in (relevant, known, scores))
    width = scores.shape[1]
    tie_end = np.full(scores.shape, width - 1)
    tie_end[:, :-1] = np.where(scores[:, 1:] != scores[:, :-1], np.arange(width - 1), width - 1)
    tie_end = np.minimum.accumulate(tie_end[:, ::-1], axis=1)[:, ::-1]
    hits, rank = (np.take_along_axis(cells.cumsum(axis=1), tie_end, 1) for cells in (relevant, known))
    return relevant, hits, rank


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(values, weights=weights)) if weights.any() else np.nan
