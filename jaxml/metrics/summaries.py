"""All metrics at once, a table by label, and statistics of a label matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.metrics.blocks import Convention, follows_mulan, ratio, truth_of
from jaxml.metrics.rankings import label_average_precision, ranking_metrics
from jaxml.metrics.sets import count, rates, set_metrics


def evaluate(
    Y_true: Any,
    Y_pred: Any,
    scores: Any = None,
    *,
    sample_weight: Any = None,
    convention: Convention = "sklearn",
) -> dict[str, float]:
    """Return a dict of every metric that the predicted labels and the scores allow.

    Parameters
    ----------
    Y_true : array, sparse matrix or DataFrame of shape (rows, labels)
        0/1, -1/+1 or boolean. NaN cells are skipped, and so is a row or label that has no other.
    Y_pred : array, sparse matrix or DataFrame of shape (rows, labels)
        Predicted labels. Columns of DataFrames are matched by name, and rows by position.
    scores : array, sparse matrix or DataFrame of shape (rows, labels), optional
        Higher means more relevant. Without it the four ranking metrics are left out.
    sample_weight : array of shape (rows,), optional
        A weight of 2 counts a row twice.
    convention : {"sklearn", "mulan"}
        A row or label with nothing true and nothing predicted scores 0 in scikit-learn and 1 in Mulan.
        In average precision a row with no labels scores 1 in scikit-learn, and Mulan skips it.

    Returns
    -------
    dict of float
        `hamming_loss`, `example_accuracy`, `example_precision`, `example_recall`, `example_f1`,
        `exact_match`, `micro_f1` and `macro_f1`; with scores also `one_error`, `coverage`,
        `ranking_loss` and `average_precision`.

    Examples
    --------
    >>> metrics.evaluate([[1, 0], [0, 1]], [[1, 1], [0, 1]], [[0.9, 0.6], [0.2, 0.7]])
    """
    truth, mulan = truth_of(Y_true, sample_weight, Y_pred, scores), follows_mulan(convention)
    result = set_metrics(truth, Y_pred, mulan)
    return result if scores is None else result | ranking_metrics(truth, scores, mulan)


def per_label(
    Y_true: Any,
    Y_pred: Any,
    scores: Any = None,
    *,
    sample_weight: Any = None,
    convention: Convention = "sklearn",
) -> dict[str, np.ndarray]:
    """Return a table with one row per label. See `evaluate` for the parameters.

    Returns
    -------
    dict of arrays of shape (labels,)
        `label` (its name in `Y_true`, or its column, as always under `jit`), `support`, `precision`,
        `recall`, `f1`, and with scores `average_precision`. A label with no known cell has NaN rates.
    """
    truth, mulan = truth_of(Y_true, sample_weight, Y_pred, scores), follows_mulan(convention)
    _, counts = count(truth, Y_pred)
    _, support, _, known = counts
    columns = rates(counts, mulan)
    del columns["accuracy"]
    if scores is not None:
        columns["average_precision"] = label_average_precision(truth, scores, mulan)
    return {
        "label": np.array((truth.xp is np and truth.label_names) or range(truth.shape[1])),
        "support": support.astype(int) if sample_weight is None else support,
        **{key: truth.result(truth.xp.where(known > 0, column, np.nan)) for key, column in columns.items()},
    }


def label_cardinality(Y: Any, *, sample_weight: Any = None) -> float:
    """Return the mean number of relevant labels in a row.

    `Y` is like `Y_true` in `evaluate`.
    """
    truth = truth_of(Y, sample_weight, name="Y")
    relevant, known = truth.sizes()
    return truth.mean(relevant, truth.weights * (known > 0))


def label_density(Y: Any, *, sample_weight: Any = None) -> float:
    """Return the share of known cells that are relevant.

    `Y` is like `Y_true` in `evaluate`.
    """
    truth = truth_of(Y, sample_weight, name="Y")
    relevant, known = truth.sizes()
    return truth.mean(ratio(relevant, known), truth.weights * known)
