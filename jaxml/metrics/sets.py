"""Metrics that compare predicted label sets with true ones."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.labels import Labels
from jaxml.metrics.blocks import ByRow, Convention, Truth, follows_mulan, ratio, truth_of
from jaxml.runtime.arrays import einsum


def hamming_loss(Y_true: Any, Y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the share of known cells that are predicted wrongly.

    See `evaluate` for the parameters.
    """
    return _measure("hamming_loss", Y_true, Y_pred, sample_weight, "sklearn")


def exact_match(Y_true: Any, Y_pred: Any, *, sample_weight: Any = None) -> float:
    """Return the share of rows with no wrong label.

    See `evaluate` for the parameters.
    """
    return _measure("exact_match", Y_true, Y_pred, sample_weight, "sklearn")


def example_accuracy(
    Y_true: Any, Y_pred: Any, *, sample_weight: Any = None, convention: Convention = "sklearn"
) -> float:
    """Return the mean over rows of intersection over union (Jaccard).

    See `evaluate` for the parameters.
    """
    return _measure("example_accuracy", Y_true, Y_pred, sample_weight, convention)


def example_precision(
    Y_true: Any, Y_pred: Any, *, sample_weight: Any = None, convention: Convention = "sklearn"
) -> float:
    """Return the mean share of a row's predicted labels that are true.

    See `evaluate` for the parameters.
    """
    return _measure("example_precision", Y_true, Y_pred, sample_weight, convention)


def example_recall(
    Y_true: Any, Y_pred: Any, *, sample_weight: Any = None, convention: Convention = "sklearn"
) -> float:
    """Return the mean share of a row's true labels that are predicted.

    See `evaluate` for the parameters.
    """
    return _measure("example_recall", Y_true, Y_pred, sample_weight, convention)


def example_f1(
    Y_true: Any, Y_pred: Any, *, sample_weight: Any = None, convention: Convention = "sklearn"
) -> float:
    """Return the mean of each row's F1.

    See `evaluate` for the parameters.
    """
    return _measure("example_f1", Y_true, Y_pred, sample_weight, convention)


def micro_f1(
    Y_true: Any, Y_pred: Any, *, sample_weight: Any = None, convention: Convention = "sklearn"
) -> float:
    """Return the F1 of the counts pooled over all labels.

    See `evaluate` for the parameters.
    """
    return _measure("micro_f1", Y_true, Y_pred, sample_weight, convention)


def macro_f1(
    Y_true: Any, Y_pred: Any, *, sample_weight: Any = None, convention: Convention = "sklearn"
) -> float:
    """Return the mean of each label's F1.

    See `evaluate` for the parameters.
    """
    return _measure("macro_f1", Y_true, Y_pred, sample_weight, convention)


def _measure(key: str, Y_true: Any, Y_pred: Any, sample_weight: Any, convention: Convention) -> float:
    return set_metrics(truth_of(Y_true, sample_weight, Y_pred), Y_pred, follows_mulan(convention))[key]


def set_metrics(truth: Truth, Y_pred: Any, mulan: bool) -> dict[str, float]:
    """Every metric of this module, from one pass over the cells."""
    rows, by_label = count(truth, Y_pred)
    return truth.means(by_row(rows, mulan)) | {
        "micro_f1": truth.result(rates(by_label.sum(axis=1), mulan)["f1"]),
        "macro_f1": truth.mean(rates(by_label, mulan)["f1"], by_label[3] > 0),
    }


def by_row(counts: np.ndarray, mulan: bool) -> ByRow:
    hits, true, predicted, known = counts
    wrong = true + predicted - 2 * hits
    return {
        "hamming_loss": (ratio(wrong, known), known),
        **{f"example_{key}": (rate, known > 0) for key, rate in rates(counts, mulan).items()},
        "exact_match": (wrong == 0, known > 0),
    }


def count(truth: Truth, Y_pred: Any) -> tuple[np.ndarray, np.ndarray]:
    """Hits, true, predicted and known cells: per row as (4, rows), and weighted per label as (4, labels)."""
    if truth.xp is np and sparse.issparse(truth.matrix) and sparse.issparse(Y_pred):
        predicted = Labels.of(truth.aligned(Y_pred, "Y_pred"), name="Y_pred")
        if not predicted.unknown.nnz:
            return _count_sparse(truth, predicted.positive)
    xp, by_row, by_label = truth.xp, [], 0
    for span, signs, chosen in truth.with_predictions(Y_pred):
        true = signs > 0
        cells = xp.stack([true & chosen, true, chosen, signs != 0])
        by_row.append(cells.sum(axis=2))
        by_label += einsum("r,krl->kl", truth.weights[span], cells)
    return xp.concatenate(by_row, axis=1, dtype=float), xp.asarray(by_label)


def _count_sparse(truth: Truth, predicted: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """`count` at a cost that follows the stored cells."""
    true, unknown = truth.labels.positive, truth.labels.unknown
    cells = true.multiply(predicted), true, predicted > unknown, unknown
    by_row = np.array([part.sum(axis=1) for part in cells], float)
    by_label = np.array([truth.weights @ part for part in cells])
    by_row[3], by_label[3] = truth.shape[1] - by_row[3], truth.weights.sum() - by_label[3]
    by_label[3] *= (truth.weights > 0).astype(float) @ unknown < np.count_nonzero(truth.weights)
    return by_row, by_label


def rates(counts: np.ndarray, mulan: bool) -> dict[str, np.ndarray]:
    """Accuracy, precision, recall and F1. With nothing true or predicted, only Mulan gives full marks."""
    hits, true, predicted, _ = counts
    empty = mulan & (true + predicted == 0)
    return {
        "accuracy": ratio(hits, true + predicted - hits) + empty,
        "precision": ratio(hits, predicted) + empty,
        "recall": ratio(hits, true) + empty,
        "f1": ratio(2 * hits, true + predicted) + empty,
    }
