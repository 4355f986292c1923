"""The metrics' input: matrices lined up with the truth, then checked and densified a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_floats, as_scipy, as_weights
from jaxml.data.frames import is_jax_sparse
from jaxml.data.labels import Labels, as_signs
from jaxml.data.names import column_names, in_training_order
from jaxml.data.traced import as_array
from jaxml.errors import Cell, InputError, listing
from jaxml.runtime.arrays import namespace
from jaxml.runtime.pytrees import is_traced

Convention = Literal["sklearn", "mulan"]
# Metrics that are means over the rows: each one's value in each row, and how much that row counts.
ByRow = dict[str, tuple[Any, Any]]

# Ranking takes about 80 bytes of scratch per cell. Smaller blocks would spend their time in Python.
_BLOCK_CELLS = 2**17


def follows_mulan(convention: Convention) -> bool:
    if convention not in ("sklearn", "mulan"):
        raise InputError(f'convention is {convention!r}. Pass "sklearn" or "mulan".')
    return convention == "mulan"


def truth_of(Y_true: Any, sample_weight: Any, *others: Any, name: str = "Y_true") -> Truth:
    """Return the truth in the form that suits a call with these other arguments."""
    if not is_traced(Y_true, sample_weight, others):
        return Truth(Y_true, sample_weight, name)
    from jaxml.metrics.traced import TracedTruth

    return TracedTruth(Y_true, sample_weight, name, others)


class Truth:
    """True labels and row weights, with readers that walk them beside predictions or scores."""

    xp: Any = np

    def __init__(self, Y_true: Any, sample_weight: Any, name: str = "Y_true") -> None:
        self.name, self.label_names = name, column_names(Y_true)
        self.matrix = as_cells(Y_true, name)
        self.shape = self.matrix.shape
        self.weights: Any = as_weights(sample_weight, self.shape[0])

    def result(self, value: Any) -> Any:
        """Return a metric as the caller gets it."""
        return value if np.ndim(value) else float(value)

    def mean(self, values: Any, weights: Any) -> Any:
        """Return the weighted mean as a result, which is NaN if nothing has weight."""
        total = weights.sum()
        return self.result(self.xp.where(total > 0, ratio((values * weights).sum(), total), np.nan))

    def means(self, figures: ByRow) -> dict[str, Any]:
        return {name: self.mean(values, self.weights * counts) for name, (values, counts) in figures.items()}

    @cached_property
    def labels(self) -> Labels:
        """The truth held sparse, for metrics that read only a few cells of each row."""
        labels = Labels.of(self.matrix, name=self.name)
        self._require_counted(self.weights[labels.labelled].any())
        return labels

    def sizes(self) -> tuple[Any, Any]:
        """Return how many cells of each row are relevant, and how many are known."""
        return np.diff(self.labels.positive.indptr), self.shape[1] - np.diff(self.labels.unknown.indptr)

    def signs_at(self, columns: Any) -> Any:
        """Return the signs in these (rows, k) columns."""
        rows = np.arange(len(columns)).repeat(columns.shape[1])
        positive, unknown = (
            part[rows, columns.ravel()] for part in (self.labels.positive, self.labels.unknown)
        )
        return np.where(unknown, 0, np.where(positive, 1, -1)).reshape(columns.shape)

    def largest(self, values: Any, k: int) -> Any:
        """Return, as (rows, k), the largest of these values of each row's relevant labels, then zeros."""
        cells, result = self.labels.positive.tocoo(), np.zeros((self.shape[0], k))
        own = values[cells.col[np.lexsort((-values[cells.col], cells.row))]]
        place = np.arange(len(own)) - self.labels.positive.indptr[cells.row]
        result[cells.row[place < k], place[place < k]] = own[place < k]
        return result

    def ranking(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        """Check the positions and the scores from `top_labels`."""
        columns, values = np.asarray(pair[0]), as_floats(pair[1], "scores")
        self._check_pair(columns, values)
        rising = np.sort(columns, axis=1)
        if rising.min(initial=0) < 0 or rising.max(initial=0) >= self.shape[1] or not np.diff(rising).all():
            raise InputError(
                f"Each row of the top labels must hold different positions from 0 to {self.shape[1] - 1}. "
                f"Give {self.name} a column for each of the model's labels, in the model's order."
            )
        _refuse_gaps(np.isnan(values), "scores", 0, 0)
        return columns, values

    def _check_pair(self, columns: Any, values: Any) -> None:
        if columns.dtype.kind not in "iu" or columns.shape != values.shape or len(columns) != self.shape[0]:
            raise InputError(
                f"scores is a pair of shapes {columns.shape} and {values.shape}. Pass the positions and the "
                f"scores that top_labels returns for the {self.shape[0]} rows of {self.name}, in that order."
            )

    def signs(self, *, by_label: bool = False) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of rows, or of whole columns: +1 relevant, -1 irrelevant, 0 not known."""
        counted = False
        for span, signs in _sign_blocks(self.matrix, self.name, by_label):
            counted = counted or bool(signs[self.weights[slice(None) if by_label else span] > 0].any())
            yield span, signs
        self._require_counted(counted)

    def _require_counted(self, counted: Any) -> None:
        if not counted:
            raise InputError(
                f"{self.name} has no known label in a row of positive weight. Pass at least one such row."
            )

    def with_predictions(self, Y_pred: Any) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Blocks of signs, each with a mask of the labels predicted among its known cells."""
        predictions = _sign_blocks(self.aligned(Y_pred, "Y_pred"), "Y_pred", by_label=False)
        for (span, signs), (_, predicted) in zip(self.signs(), predictions, strict=True):
            _refuse_gaps((predicted == 0) & (signs != 0), "Y_pred", span.start, 0)
            yield span, signs, (predicted > 0) & (signs != 0)

    def with_scores(
        self, scores: Any, *, by_label: bool = False
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Blocks of signs, each with its scores."""
        blocks = _blocks(self.aligned(scores, "scores"), "scores", by_label)
        for (span, signs), (_, _, values) in zip(self.signs(by_label=by_label), blocks, strict=True):
            corner = (0, span.start) if by_label else (span.start, 0)
            _refuse_gaps(np.isnan(values) & (signs != 0), "scores", *corner)
            yield span, signs, values

    def aligned(self, table: Any, name: str) -> Any:
        try:
            table = in_training_order(table, self.label_names, name)
        except ValueError:
            if self.label_names is None:
                raise
            unshared = sorted(set(column_names(table) or ()) ^ set(self.label_names or ()))
            fault = listing([repr(column) for column in unshared]) or "repeated names"
            raise InputError(
                f"The columns of {name} and {self.name} differ ({fault}). Pass the same labels in both."
            ) from None
        matrix = as_cells(table, name)
        if matrix.shape != self.shape:
            raise InputError(
                f"{name} has shape {matrix.shape} but {self.name} has {self.shape}. "
                "Pass the same rows and labels in both."
            )
        return matrix


def is_pair(scores: Any) -> bool:
    """Return whether `scores` is a result of `top_labels`, and not a matrix of two rows."""
    return isinstance(scores, tuple) and len(scores) == 2 and np.ndim(scores[0]) == 2


def ratio(part: Any, whole: Any) -> Any:
    """A quotient in which 0 / 0 is 0."""
    return part / namespace(whole).where(whole > 0, whole, 1)


def as_cells(table: Any, name: str) -> Any:
    """Return a matrix that blocks can be read from."""
    if is_pair(table):
        raise InputError(
            f"{name} holds only each row's top labels, but this metric needs all of them. Pass the result "
            "of decision_function, or use precision_at_k, recall_at_k, ndcg_at_k or roc_auc."
        )
    if is_traced(table):
        table = as_array(table)
    elif is_jax_sparse(table):
        table = as_scipy(table, name)
    elif not (sparse.issparse(table) or hasattr(table, "iloc") or np.ma.isMaskedArray(table)):
        # An array keeps its type until a block is read: as floats, a uint8 matrix is eight times larger.
        table = np.asarray(table) if hasattr(table, "dtype") else as_floats(table, name)
    if table.ndim != 2 or table.shape[1] == 0:
        raise InputError(
            f"{name} has shape {table.shape}, but must be (rows, labels) with at least one label. "
            f"Use {name}.reshape(-1, 1) for a single label."
        )
    return table


def _blocks(matrix: Any, name: str, by_label: bool) -> Iterator[tuple[slice, str, np.ndarray]]:
    """Each block's span, the expression that selects it (for messages), and its values."""
    length, width = matrix.shape[::-1] if by_label else matrix.shape
    step = max(1, _BLOCK_CELLS // max(width, 1))
    if sparse.issparse(matrix):
        matrix = matrix.tocsc() if by_label else matrix.tocsr()
    for start in range(0, length, step):
        span = slice(start, min(start + step, length))
        block = getattr(matrix, "iloc", matrix)[(slice(None), span) if by_label else span]
        shown = f"{name}[{':, ' if by_label else ''}{start}:]" if start else name
        yield span, shown, as_floats(block.toarray() if sparse.issparse(block) else block, name)


def _sign_blocks(matrix: Any, name: str, by_label: bool) -> Iterator[tuple[slice, np.ndarray]]:
    negatives: set[int] = set()
    for span, shown, values in _blocks(matrix, name, by_label):
        negatives.update(code for code in (-1, 0) if (values == code).any())
        if len(negatives) > 1:
            as_signs([list(negatives)], name=name)  # refuses the mixture, which no single block need show
        yield span, as_signs(values, name=shown)


def _refuse_gaps(missing: np.ndarray, name: str, top: int, left: int) -> None:
    if missing.any():
        row, column = np.argwhere(missing)[0]
        raise InputError(
            Cell(name, int(top + row), int(left + column)),
            " is NaN. Fill it in, or skip the cell with a NaN in Y_true.",
        )
