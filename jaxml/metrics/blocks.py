"""The metrics' input: matrices lined up with the truth, then checked and densified a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_floats, as_weights
from jaxml.data.labels import as_signs
from jaxml.data.names import column_names, in_training_order
from jaxml.errors import Cell, InputError, listing

Convention = Literal["sklearn", "mulan"]

# Ranking takes about 80 bytes of scratch per cell. Smaller blocks would spend their time in Python.
_BLOCK_CELLS = 2**17


def follows_mulan(convention: Convention) -> bool:
    if convention not in ("sklearn", "mulan"):
        raise InputError(f'convention is {convention!r}. Pass "sklearn" or "mulan".')
    return convention == "mulan"


class Truth:
    """True labels and row weights, with readers that walk them beside predictions or scores."""

    def __init__(self, Y_true: Any, sample_weight: Any, name: str = "Y_true") -> None:
        self.name, self.label_names = name, column_names(Y_true)
        self.matrix = _as_matrix(Y_true, name)
        self.shape = self.matrix.shape
        self.weights = as_weights(sample_weight, self.shape[0])

    def signs(self, *, by_label: bool = False) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of rows, or of whole columns: +1 relevant, -1 irrelevant, 0 not known."""
        counted = False
        for span, signs in _sign_blocks(self.matrix, self.name, by_label):
            counted = counted or bool(signs[self.weights[slice(None) if by_label else span] > 0].any())
            yield span, signs
        if not counted:
            raise InputError(
                f"{self.name} has no known label in a row of positive weight. Pass at least one such row."
            )

    def with_predictions(self, Y_pred: Any) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Blocks of signs, each with a mask of the labels predicted among its known cells."""
        predictions = _sign_blocks(self._aligned(Y_pred, "Y_pred"), "Y_pred", by_label=False)
        for (span, signs), (_, predicted) in zip(self.signs(), predictions, strict=True):
            _refuse_gaps((predicted == 0) & (signs != 0), "Y_pred", span.start, 0)
            yield span, signs, (predicted > 0) & (signs != 0)

    def with_scores(
        self, scores: Any, *, by_label: bool = False
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Blocks of signs, each with its scores."""
        blocks = _blocks(self._aligned(scores, "scores"), "scores", by_label)
        for (span, signs), (_, _, values) in zip(self.signs(by_label=by_label), blocks, strict=True):
            corner = (0, span.start) if by_label else (span.start, 0)
            _refuse_gaps(np.isnan(values) & (signs != 0), "scores", *corner)
            yield span, signs, values

    def _aligned(self, table: Any, name: str) -> Any:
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
        matrix = _as_matrix(table, name)
        if matrix.shape != self.shape:
            raise InputError(
                f"{name} has shape {matrix.shape} but {self.name} has {self.shape}. "
                "Pass the same rows and labels in both."
            )
        return matrix


def _as_matrix(table: Any, name: str) -> Any:
    if not (sparse.issparse(table) or hasattr(table, "iloc") or np.ma.isMaskedArray(table)):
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
