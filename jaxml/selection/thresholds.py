"""`thresholds.tune`, and the choice between its methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.data.checks import as_count, require_concrete
from jaxml.data.names import column_names
from jaxml.errors import Cell, InputError, Option
from jaxml.metrics.blocks import Truth
from jaxml.selection.labelwise import label_thresholds
from jaxml.selection.sweep import METRICS, best_global, matching_cardinality

METHODS = ("per_label", "global", "cardinality")


def tune(
    Y_true: Any,
    scores: Any,
    *,
    metric: str = "micro_f1",
    method: str = "per_label",
    min_labels: int = 0,
    sample_weight: Any = None,
) -> np.ndarray:
    """Return one threshold per label, such that `scores >= thresholds` does well on new rows.

    Parameters
    ----------
    Y_true : array, sparse matrix or DataFrame of shape (rows, labels)
        0/1, -1/+1 or boolean. NaN cells are skipped.
    scores : array, sparse matrix or DataFrame of shape (rows, labels)
        Finite scores or probabilities of rows that the model was not fitted on.
    metric : {"micro_f1", "macro_f1", "example_f1", "hamming_loss"}
        What to optimise.
    method : {"per_label", "global", "cardinality"}
        "global" finds the best single threshold. "per_label" moves each label from there as far as its
        evidence allows. "cardinality" ignores `metric`, and predicts as many labels as are true.
    min_labels : int
        The `min_labels` that prediction will use.
    sample_weight : array of shape (rows,), optional
        A weight of 2 counts a row twice.

    Returns
    -------
    ndarray of shape (labels,)
        Finite float64 thresholds, in the column order of `scores`.

    Examples
    --------
    >>> thresholds.tune([[1, 0], [0, 1], [1, 1]], [[0.4, -0.8], [-0.7, -0.3], [-0.2, 0.1]])
    """
    check_choices(metric, method)
    require_concrete(Y_true=Y_true, scores=scores)
    least = as_count(min_labels, "min_labels")
    truth = Truth(Y_true, sample_weight)
    blocks = [(signs, values) for _, signs, values in truth.with_scores(scores)]
    signs, values = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            Cell("scores", int(row), int(column)), f" is {values[row, column]}. Pass finite scores."
        )
    order = _order_of(scores, truth.label_names)
    return fit(signs[:, order], values[:, order], truth.weights, metric, method, least)


def check_choices(metric: Any, method: Any) -> None:
    for name, value, choices in (("metric", metric, METRICS), ("method", method, METHODS)):
        if not isinstance(value, str) or value not in choices:
            raise InputError(Option(name), f" is {value!r}. Pass one of {', '.join(map(repr, choices))}.")


def fit(
    signs: np.ndarray, scores: np.ndarray, weights: np.ndarray, metric: str, method: str, min_labels: int
) -> np.ndarray:
    """`tune` on checked arrays, of which some cell is known and has weight."""
    if method == "per_label":
        return label_thresholds(signs, scores, weights, metric, min_labels)
    if method == "global":
        return np.full(scores.shape[1], best_global(signs, scores, weights, metric, min_labels).threshold)
    return np.full(scores.shape[1], matching_cardinality(signs, scores, weights, min_labels))


def _order_of(scores: Any, label_names: tuple[str, ...] | None) -> slice | list[int]:
    """Undoes the matching by name, since the thresholds will be compared with the caller's scores."""
    names = column_names(scores)
    if names is None or label_names is None or names == label_names:
        return slice(None)
    return [label_names.index(name) for name in names]
