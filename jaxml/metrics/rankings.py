"""Metrics of how scores rank the labels. A tie counts against the relevant label, whatever their order."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.metrics.blocks import ByRow, Convention, Truth, follows_mulan, ratio, truth_of
from jaxml.runtime.arrays import imported_jax, namespace


def one_error(Y_true: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """Return the share of rows whose best label is irrelevant.

    See `evaluate` for the parameters.
    """
    return ranking_metrics(truth_of(Y_true, sample_weight, scores), scores, mulan=False)["one_error"]


def coverage(Y_true: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """The mean steps from the best label down to the last relevant one. See `evaluate` for the parameters.

    On a row with labels this is one less than scikit-learn's `coverage_error`.
    """
    return ranking_metrics(truth_of(Y_true, sample_weight, scores), scores, mulan=False)["coverage"]


def ranking_loss(Y_true: Any, scores: Any, *, sample_weight: Any = None) -> float:
    """Return the mean share of (relevant, irrelevant) pairs out of order.

    See `evaluate` for the parameters.
    """
    return ranking_metrics(truth_of(Y_true, sample_weight, scores), scores, mulan=False)["ranking_loss"]


def average_precision(
    Y_true: Any, scores: Any, *, sample_weight: Any = None, convention: Convention = "sklearn"
) -> float:
    """Return the mean over rows of the precision at each relevant label.

    See `evaluate` for the parameters.
    """
    mulan = follows_mulan(convention)
    return ranking_metrics(truth_of(Y_true, sample_weight, scores), scores, mulan)["average_precision"]


def ranking_metrics(truth: Truth, scores: Any, mulan: bool) -> dict[str, float]:
    """Every metric of this module, from one sort of each row."""
    return truth.means(by_row(truth, scores, mulan))


def by_row(truth: Truth, scores: Any, mulan: bool) -> ByRow:
    blocks = [truth.xp.stack(_row_metrics(signs, values)) for _, signs, values in truth.with_scores(scores)]
    error, depth, disorder, precision, true, known = truth.xp.concatenate(blocks, axis=1)
    return {
        "one_error": (error, known > 0),
        "coverage": (depth, known > 0),
        "ranking_loss": (disorder, known > 0),
        "average_precision": (precision, (true if mulan else known) > 0),
    }


def label_average_precision(truth: Truth, scores: Any, mulan: bool) -> np.ndarray:
    """How well each label ranks the rows. With no positive it is 0, or NaN for Mulan, which skips it."""
    blocks = []
    for _, signs, values in truth.with_scores(scores, by_label=True):
        relevant, hits, rank = _ranks((signs.T > 0) * truth.weights, (signs.T != 0) * truth.weights, values.T)
        support = relevant.sum(axis=1)
        precision = ratio((relevant * ratio(hits, rank)).sum(axis=1), support)
        blocks.append(truth.xp.where(mulan & (support == 0), np.nan, precision))
    return truth.xp.concatenate(blocks)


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
    xp = namespace(scores)
    order = xp.argsort(-scores, axis=1)
    relevant, known, scores = (xp.take_along_axis(cells, order, 1) for cells in (relevant, known, scores))
    last = scores.shape[1] - 1
    tie_end = xp.where(scores != xp.roll(scores, -1, axis=1), xp.arange(last + 1), last)
    # JAX's own accumulation is a loop over the columns.
    tie_end = (np.minimum.accumulate if xp is np else imported_jax().lax.cummin)(tie_end[:, ::-1], axis=1)[
        :, ::-1
    ]
    hits, rank = (xp.take_along_axis(cells.cumsum(axis=1), tie_end, 1) for cells in (relevant, known))
    return relevant, hits, rank
