"""Metrics of each row's k best labels, which suit problems with very many labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxml.data.checks import as_count, as_floats, as_number
from jaxml.data.names import by_label
from jaxml.errors import InputError, Option
from jaxml.metrics.blocks import ByRow, Truth, is_pair, ratio, truth_of
from jaxml.runtime.pytrees import is_traced


def precision_at_k(
    Y_true: Any, scores: Any, *, k: int = 5, propensities: Any = None, sample_weight: Any = None
) -> float:
    """Return the mean share of a row's k best labels that are relevant.

    Parameters
    ----------
    Y_true : array, sparse matrix or DataFrame of shape (rows, labels)
        0/1, -1/+1 or boolean. A NaN cell is not ranked.
    scores : matrix of shape (rows, labels), or the pair that `jaxml.top_labels` returns
        In a matrix, a tie counts against the relevant label. A pair is taken in its own order.
    k : int
    propensities : array of shape (labels,), optional
        Gives the propensity-scored metric, in which a relevant label counts as 1 / its propensity. The result
        is divided by that of the best possible ranking, as in the Extreme Classification Repository.
    sample_weight : array of shape (rows,), optional
        A weight of 2 counts a row twice.

    Examples
    --------
    >>> metrics.precision_at_k(Y_test, jaxml.top_labels(model, X_test, k=5), k=5)
    """
    return _at_k("precision", Y_true, scores, k, propensities, sample_weight)


def recall_at_k(
    Y_true: Any, scores: Any, *, k: int = 5, propensities: Any = None, sample_weight: Any = None
) -> float:
    """Return the mean share of a row's relevant labels that are among its k best, or 0 if it has none.

    See `precision_at_k` for the parameters.
    """
    return _at_k("recall", Y_true, scores, k, propensities, sample_weight)


def ndcg_at_k(
    Y_true: Any, scores: Any, *, k: int = 5, propensities: Any = None, sample_weight: Any = None
) -> float:
    """Return the mean normalised discounted cumulative gain of a row's k best labels.

    A row with no relevant label scores 0, as in scikit-learn. See `precision_at_k` for the parameters.
    """
    return _at_k("ndcg", Y_true, scores, k, propensities, sample_weight)


def propensities(Y_train: Any, *, A: float = 0.55, B: float = 1.5) -> np.ndarray:
    """Estimate each label's chance of being recorded where it is relevant, from how often it occurs.

    This is the model of Jain, Prabhu and Varma (2016), with their default constants:
    `1 / (1 + (log(rows) - 1) * ((B + 1) / (B + positives)) ** A)`.
    """
    truth, A, B = (
        truth_of(Y_train, None, name="Y_train"),
        as_number(A, "A", above=0),
        as_number(B, "B", above=0),
    )
    counts = truth.labels.positive if truth.xp is np else next(truth.signs())[1] > 0
    missed = max(math.log(truth.shape[0]) - 1, 0) * ((B + 1) / (B + counts.sum(axis=0))) ** A
    return truth.result(1 / (1 + missed))


def _at_k(metric: str, Y_true: Any, scores: Any, k: Any, propensities: Any, sample_weight: Any) -> Any:
    truth = truth_of(Y_true, sample_weight, scores, propensities)
    return at_k(truth, metric, scores, as_count(k, "k", at_least=1), propensities)


def at_k(truth: Truth, metric: str, scores: Any, k: int, propensities: Any = None) -> Any:
    """Return "precision", "recall" or "ndcg" at k."""
    values, (columns, signs) = _inverse(propensities, truth), _best(truth, scores, k)

    def mean(gains: Any) -> Any:
        return truth.means({metric: _of_gains(truth, metric, gains, k)})[metric]

    reached = mean((signs > 0) * values[columns])
    if propensities is None:
        return reached
    return truth.result(ratio(reached, mean(truth.largest(values, columns.shape[1]))))


def by_row(truth: Truth, scores: Any, names: Sequence[str]) -> ByRow:
    """Return each row's values of metrics with names such as "precision@5"."""
    parts = {name: (name.partition("@")[0], int(name.partition("@")[2])) for name in names}
    hits = _best(truth, scores, max(k for _, k in parts.values()))[1] > 0
    return {name: _of_gains(truth, metric, hits[:, :k], k) for name, (metric, k) in parts.items()}


def _of_gains(truth: Truth, metric: str, gains: Any, k: int) -> tuple[Any, Any]:
    xp, (true, known), places = truth.xp, truth.sizes(), np.arange(gains.shape[1])
    discounts = 1 / np.log2(places + 2) if metric == "ndcg" else np.ones(len(places))
    ideal = xp.asarray(np.r_[0, discounts.cumsum()])[xp.minimum(true, len(places))]
    whole = {"precision": xp.full(true.shape, k), "recall": true, "ndcg": ideal}[metric]
    return ratio((gains * discounts).sum(axis=1), whole), known > 0


def _best(truth: Truth, scores: Any, k: int) -> tuple[Any, Any]:
    """Return the columns of each row's k best known cells, and their signs."""
    xp = truth.xp
    if not is_pair(scores):
        blocks = truth.with_scores(scores)
        columns = xp.concatenate([xp.lexsort((s, -values, s == 0))[:, :k].copy() for _, s, values in blocks])
        return columns, truth.signs_at(columns)
    columns, _ = truth.ranking(scores)
    if columns.shape[1] < min(k, truth.shape[1]):
        raise InputError(
            Option("k"),
            f" is {k}, but scores has {columns.shape[1]} labels for each row. Ask top_labels for {k}.",
        )
    signs = truth.signs_at(columns)
    order = xp.argsort(signs == 0, axis=1, stable=True)[:, :k]
    return xp.take_along_axis(columns, order, 1), xp.take_along_axis(signs, order, 1)


def _inverse(propensities: Any, truth: Truth) -> Any:
    if propensities is None:
        return truth.xp.ones(truth.shape[1])
    if not (abstract := is_traced(propensities)):
        named = by_label(propensities, truth.label_names, truth.shape[1], "propensities")
        propensities = as_floats(named, "propensities")
    if propensities.shape != truth.shape[1:] or not (
        abstract or ((propensities > 0) & (propensities <= 1)).all()
    ):
        raise InputError(
            Option("propensities"),
            f" must hold {truth.shape[1]} numbers above 0 and at most 1, one for each label. Pass "
            "metrics.propensities(Y_train).",
        )
    return 1 / truth.xp.asarray(propensities, float)
