"""The area under the ROC curve."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_csr
from jaxml.errors import InputError, Option
from jaxml.metrics.blocks import Truth, is_pair, ratio, truth_of

_AVERAGES = ("macro", "micro", "samples", None)


class _Cells(NamedTuple):
    """Cells in groups, each of which has a curve of its own. The last three hold one value for each cell."""

    groups: int
    group: Any
    score: Any
    weights: Any  # (2, cells): as a negative and as a positive


def roc_auc(Y_true: Any, scores: Any, *, average: str | None = "macro", sample_weight: Any = None) -> Any:
    """Return the chance that a relevant cell scores higher than an irrelevant one. A tie counts half.

    Parameters
    ----------
    Y_true, scores, sample_weight
        As in `precision_at_k`. The labels that a pair from `top_labels` leaves out tie for the last place.
    average : {"macro", "micro", "samples"} or None
        The mean over labels, one curve for all cells, the mean over rows, or an array with each label's
        value. A label or row that lacks one of the classes has NaN, and is left out of a mean.

    Examples
    --------
    >>> metrics.roc_auc(Y_test, jaxml.decision_function(model, X_test))
    """
    if average not in _AVERAGES:
        raise InputError(
            Option("average"), f" is {average!r}. Pass one of {', '.join(map(repr, _AVERAGES))}."
        )
    truth = truth_of(Y_true, sample_weight, scores)
    xp, axis = truth.xp, {"micro": None, "samples": 0}.get(average or "", 1)
    if is_pair(scores):
        scores = _spread(truth, *truth.ranking(scores))
    blocks = (
        _stored(truth, scores, axis) if xp is np and sparse.issparse(scores) else _all(truth, scores, axis)
    )
    areas, defined = map(xp.concatenate, zip(*(_areas(xp, cells) for cells in blocks), strict=True))
    if average is None:
        return truth.result(xp.where(defined, areas, np.nan))
    return truth.mean(areas, defined * truth.weights if axis == 0 else defined)


def _areas(xp: Any, cells: _Cells) -> tuple[Any, Any]:
    def sums(index: Any, values: Any, count: int) -> Any:
        return xp.bincount(index, values, **{"minlength" if xp is np else "length": count})

    order = xp.lexsort((cells.score, cells.group))
    group, score = cells.group[order], cells.score[order]
    totals = [sums(cells.group, weights, cells.groups) for weights in cells.weights]
    negative, positive = (
        ratio(w[order], total[group]) for w, total in zip(cells.weights, totals, strict=True)
    )
    tie = xp.cumsum((group != xp.roll(group, 1)) | (score != xp.roll(score, 1)))
    tied, has_negatives = sums(tie, negative, len(tie) + 1), totals[0] > 0
    # Each earlier group's negatives add up to 1, if it has any.
    below = (xp.cumsum(tied) - tied / 2)[tie] - (xp.cumsum(has_negatives) - has_negatives)[group]
    return sums(group, positive * below, cells.groups), has_negatives & (totals[1] > 0)


def _spread(truth: Truth, columns: Any, values: Any) -> Any:
    """Return a matrix in which the top labels keep their order, above 0 for all the others."""
    rows = np.arange(len(columns))[:, None]
    if truth.xp is not np:
        return truth.xp.full(truth.shape, -np.inf).at[rows, columns].set(values)
    ranks = np.unique(values, return_inverse=True)[1].ravel() + 1.0
    return sparse.csr_array((ranks, (rows.repeat(columns.shape[1]), columns.ravel())), truth.shape)


def _all(truth: Truth, scores: Any, axis: int | None) -> Iterator[_Cells]:
    xp, blocks = truth.xp, truth.with_scores(scores, by_label=axis == 1)
    if axis is None:
        signs, values = (xp.concatenate(part) for part in [*zip(*blocks, strict=True)][1:])
        blocks = iter([(slice(None), signs, values)])
    for span, signs, values in blocks:
        weights = xp.stack([signs < 0, signs > 0]) * truth.weights[span if axis == 0 else slice(None), None]
        group = xp.zeros(signs.size, int) if axis is None else xp.indices(signs.shape)[axis].ravel()
        yield _Cells(1 if axis is None else signs.shape[axis], group, values.ravel(), weights.reshape(2, -1))


def _stored(truth: Truth, scores: Any, axis: int | None) -> Iterator[_Cells]:
    """Yield the cells that either matrix stores, and for each group one cell for all its others."""
    scores, labels = as_csr(truth.aligned(scores, "scores"), "scores"), truth.labels
    cells = (scores.astype(bool) + labels.positive + labels.unknown).tocoo()
    values, positive, unknown = (
        part[cells.row, cells.col] if cells.nnz else np.zeros(0, part.dtype)
        for part in (scores, labels.positive, labels.unknown)
    )
    if np.isnan(values[~unknown]).any():
        raise InputError("scores holds NaN. Fill it in, or skip the cell with a NaN in Y_true.")
    count, weights = 1 if axis is None else truth.shape[axis], truth.weights[cells.row]
    group = np.zeros(cells.nnz, int) if axis is None else cells.coords[axis]

    def left_out(row_weights: np.ndarray) -> np.ndarray:
        whole = row_weights * truth.shape[1] if axis == 0 else row_weights.sum() * truth.shape[1] / count
        return whole - np.bincount(group, row_weights[cells.row], count)

    # Whether any cell is left out is counted in rows, because weights do not cancel exactly.
    rest = left_out(truth.weights) * (left_out(np.sign(truth.weights)) > 0)
    both = np.r_[weights * ~(positive | unknown), rest], np.r_[weights * positive, np.zeros(count)]
    yield _Cells(count, np.r_[group, np.arange(count)], np.r_[values, np.zeros(count)], both)
