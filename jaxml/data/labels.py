"""The labels of some rows, held sparse, and the checks that make them from the user's Y."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.cells import LISTS
from jaxml.data.checks import as_csr, as_reals, as_scipy, stacked
from jaxml.data.frames import is_jax_sparse
from jaxml.errors import Cell, InputError
from jaxml.runtime import memory

# A dense Y is checked this many cells at a time, which bounds the temporary arrays.
_CELLS_AT_ONCE = 2**18
# An index and a value for each cell, in the new entries and in their sum with the old ones.
_BYTES_TO_MARK = 10


@dataclass(frozen=True, eq=False)
class Labels:
    """Which cells are positive and which are unknown. Every other cell is negative."""

    positive: sparse.csr_array  # (rows, labels) bool
    unknown: sparse.csr_array  # (rows, labels) bool
    weights: np.ndarray  # (rows,) float64
    groups: Any = None  # (rows,) integers; rows with the same one are held out together
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, Y: Any, n_rows: int | None = None, name: str = "Y") -> Labels:
        """Check an indicator matrix or lists of tags. A sparse matrix is never made dense."""
        if is_tag_lists(Y):
            Y = cls.of_tags(_listed(Y), tags_in(Y))
        if isinstance(Y, Labels):
            _check_shape(Y.shape, n_rows, name)
            return Y
        values = _as_indicators(as_scipy(Y, name) if is_jax_sparse(Y) else Y, n_rows, name)
        if not isinstance(values, np.ndarray) and values.nnz < values.shape[0] * values.shape[1]:
            return cls._of_sparse(values, name)
        blocks = [cls.of_signs(signs) for signs in _signs_by_block(values, name)]
        return cls.concatenate(blocks) if blocks else cls.of_signs(np.zeros(values.shape))

    @classmethod
    def of_signs(cls, signs: np.ndarray, weights: np.ndarray | None = None, groups: Any = None) -> Labels:
        """Make labels from a dense matrix of +1, -1, and 0 for unknown."""
        weights = np.ones(len(signs)) if weights is None else weights
        return cls(sparse.csr_array(signs > 0), sparse.csr_array(signs == 0), weights, groups)

    @classmethod
    def of_tags(cls, rows: Iterable[Iterable[Any] | None], names: Sequence[str]) -> Labels:
        """Make labels from each row's tags, which are all among `names`. None is a row that is unknown."""
        position = {name: j for j, name in enumerate(names)}
        positions = [None if row is None else {position[str(tag)] for tag in row} for row in rows]
        return replace(cls.of_positions(positions, len(names)), names=tuple(names))

    @classmethod
    def of_positions(cls, rows: Sequence[Collection[int] | None], n_labels: int) -> Labels:
        """Make labels from the distinct positions of each row's tags. None is a row that is unknown."""
        positive = _pattern([sorted(row or ()) for row in rows], n_labels)
        labels = cls(positive, sparse.csr_array(positive.shape, dtype=bool), np.ones(len(rows)))
        return labels.with_unknown(np.array([row is None for row in rows], bool), np.ones(n_labels, bool))

    @classmethod
    def _of_sparse(cls, values: sparse.csr_array, name: str) -> Labels:
        """Convert a matrix that omits some cells. Those are 0, which rules out -1 for negative."""
        data = values.data
        if len(bad := np.flatnonzero((data != 0) & (data != 1) & ~np.isnan(data))):
            row = int(np.searchsorted(values.indptr, bad[0], side="right")) - 1
            if data[bad[0]] == -1:
                raise _two_negatives(name)
            raise _no_label_value(Cell(name, row, int(values.indices[bad[0]])), data[bad[0]])
        positive, unknown = (
            sparse.csr_array((chosen, values.indices, values.indptr), shape=values.shape, copy=True)
            for chosen in (data == 1, np.isnan(data))
        )
        positive.eliminate_zeros()
        unknown.eliminate_zeros()
        return cls(positive, unknown, np.ones(values.shape[0]))

    @classmethod
    def concatenate(cls, parts: Sequence[Labels]) -> Labels:
        """Put rows one below another. Labels that only a wider part has are negative in the others."""
        widest = max(parts, key=lambda part: part.n_labels)
        parts = [part.widened(widest.n_labels) for part in parts]
        positive, unknown, weights = (
            stacked([getattr(part, name) for part in parts]) for name in ("positive", "unknown", "weights")
        )
        return cls(positive, unknown, weights, names=widest.names)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def shape(self) -> tuple[int, int]:
        return self.positive.shape

    @property
    def n_labels(self) -> int:
        return self.positive.shape[1]

    @property
    def labelled(self) -> np.ndarray:
        """Whether each row has any cell that is known."""
        return np.diff(self.unknown.indptr) < self.n_labels

    @cached_property
    def signs(self) -> np.ndarray:
        """The dense int8 matrix of +1, -1, and 0 for unknown. With many labels, `select` a block first."""
        rows, width = self.shape
        memory.require_free(f"Holding {width:,} labels of {rows:,} rows", rows * width)
        signs = np.full(self.shape, -1, np.int8)
        signs[_true_cells(self.positive)], signs[_true_cells(self.unknown)] = 1, 0
        return signs

    def indicators(self) -> np.ndarray:
        """Return the dense float32 matrix of 1, 0, and NaN for unknown."""
        rows, width = self.shape
        work = f"A dense Y of {rows:,} rows and {width:,} labels"
        memory.require_free(work, 4 * rows * width, ", or take fewer rows at a time")
        Y = np.zeros(self.shape, np.float32)
        Y[_true_cells(self.positive)], Y[_true_cells(self.unknown)] = 1, np.nan
        return Y

    def as_matrix(self) -> sparse.csr_array:
        """Return `indicators` as a sparse matrix."""
        return self.positive.astype(np.float32) + self.unknown.astype(np.float32) * np.nan

    def commonest(self, count: int) -> Labels:
        """Return the labels that have the most positives."""
        return self.select(np.argsort(-self.positive.sum(axis=0), kind="stable")[:count])

    def take(self, rows: Any) -> Labels:
        """Return the rows chosen by a slice, a mask or indices."""
        groups = None if self.groups is None else self.groups[rows]
        return Labels(self.positive[rows], self.unknown[rows], self.weights[rows], groups, self.names)

    def select(self, labels: np.ndarray) -> Labels:
        """Return the labels at these positions."""
        names = self.names and tuple(self.names[j] for j in labels)
        return Labels(self.positive[:, labels], self.unknown[:, labels], self.weights, self.groups, names)

    def widened(self, n_labels: int) -> Labels:
        """Append labels that are negative in every row, up to `n_labels`. They have no names."""
        if n_labels == self.n_labels:
            return self
        positive, unknown = (
            sparse.csr_array((part.data, part.indices, part.indptr), shape=(len(self), n_labels))
            for part in (self.positive, self.unknown)
        )
        return replace(self, positive=positive, unknown=unknown, names=None)

    def moved(self, targets: Sequence[int], n_labels: int) -> Labels:
        """Move label j to position `targets[j]`, or drop it if that is -1. Other positions are unknown."""
        kept = np.flatnonzero(np.asarray(targets) >= 0)
        filled = np.asarray(targets, int)[kept]
        moves = sparse.csr_array((np.ones(len(kept), bool), (kept, filled)), (self.n_labels, n_labels))
        positive, unknown = ((part @ moves).sorted_indices() for part in (self.positive, self.unknown))
        labels = replace(self, positive=positive, unknown=unknown, names=None)
        return labels.with_unknown(np.ones(len(self), bool), ~np.isin(np.arange(n_labels), filled))

    def with_unknown(self, rows: np.ndarray, labels: np.ndarray) -> Labels:
        """Mark as unknown the cells in these rows and labels, which are masks. None may be positive."""
        if not (count := int(rows.sum()) * int(labels.sum())):
            return self
        memory.require_free(f"Marking {count:,} labels as not known", _BYTES_TO_MARK * count)
        marked = sparse.csr_array(rows[:, None]) @ sparse.csr_array(labels[None, :])
        marked.sort_indices()
        return replace(self, unknown=self.unknown + marked)

    def known_weights(self, label: int) -> np.ndarray:
        """Return each row's weight in the fit of one label."""
        return np.where(self.unknown[:, [label]].toarray()[:, 0], 0, self.weights)

    def class_weights(self) -> np.ndarray:
        """Return the total weight of each label's negative rows and of its positive ones, (2, labels)."""
        counted = (self.weights > 0).astype(np.float64)
        # Whether any negative is left is counted in rows, because weights do not cancel exactly.
        left = counted.sum() - counted @ self.positive - counted @ self.unknown
        positives = self.weights @ self.positive
        negatives = self.weights.sum() - positives - self.weights @ self.unknown
        return np.stack([np.where(left > 0, np.maximum(negatives, 0), 0), positives])

    def log_odds(self) -> np.ndarray:
        """Return each label's log odds. Half a row of each class keeps them finite."""
        negatives, positives = self.class_weights()
        return np.log((positives + 0.5) / (negatives + 0.5))


def as_signs(Y: Any, n_rows: int | None = None, name: str = "Y") -> np.ndarray:
    """Return `Labels.of(Y).signs`. A dense Y is not made sparse on the way, which suits one small block."""
    if isinstance(Y, Labels) or sparse.issparse(Y) or is_tag_lists(Y):
        return Labels.of(Y, n_rows, name).signs
    values = _as_indicators(Y, n_rows, name)
    memory.require_free(f"Holding {values.shape[1]:,} labels of {values.shape[0]:,} rows", values.size)
    signs, start = np.empty(values.shape, np.int8), 0
    for block in _signs_by_block(values, name):
        signs[start : start + len(block)], start = block, start + len(block)
    return signs


def is_tag_lists(Y: Any) -> bool:
    """Return whether each row lists its tags. Lists of 0 and 1, or of numbers of one length, do not."""
    if not (isinstance(Y, Sequence) or len(getattr(Y, "shape", ())) == 1) or sparse.issparse(Y):
        return False
    if getattr(getattr(Y, "dtype", None), "kind", "O") != "O":
        return False
    rows = [row for row in _listed(Y) if row is not None]
    if not rows or not all(isinstance(row, LISTS) and getattr(row, "ndim", 1) == 1 for row in rows):
        return False
    first = next((next(iter(row)) for row in rows if len(row)), None)
    if isinstance(first, str) or not any(map(len, rows)) or isinstance(rows[0], set | frozenset):
        return True
    if len(set(map(len, rows))) == 1 or not isinstance(first, numbers.Integral):
        return False
    return any(not len(row) for row in rows) or any(tag not in (0, 1, -1) for row in rows for tag in row)


def _listed(rows: Any) -> Any:
    return rows.to_list() if hasattr(rows, "to_list") else rows


def tags_in(Y: Any) -> tuple[str, ...]:
    """Return the tags in lists of tags, in the order of their columns."""
    tags = {str(tag) for row in _listed(Y) if row is not None for tag in row}
    return tuple(sorted(tags, key=int if all(tag.isdecimal() for tag in tags) else None))


def _pattern(rows: Sequence[Any], width: int) -> sparse.csr_array:
    """Build a boolean matrix from the sorted columns of each row."""
    starts = np.cumsum([0, *map(len, rows)])
    index_type = sparse.get_index_dtype(maxval=max(starts[-1], width))
    columns = np.concatenate([np.zeros(0, index_type), *filter(len, rows)], dtype=index_type)
    return sparse.csr_array(
        (np.ones(len(columns), bool), columns, starts.astype(index_type)), (len(rows), width)
    )


def _true_cells(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return `matrix.nonzero()`, without the overhead that slows a stream of small blocks."""
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    return rows[matrix.data], matrix.indices[matrix.data]


def _as_indicators(Y: Any, n_rows: int | None, name: str) -> Any:
    values = as_csr(Y, name) if sparse.issparse(Y) and Y.ndim == 2 else as_reals(Y, name)
    _check_shape(values.shape, n_rows, name)
    return values


def _check_shape(shape: tuple[int, ...], n_rows: int | None, name: str) -> None:
    if len(shape) != 2 or shape[1] == 0:
        raise InputError(
            f"{name} has shape {shape}, but must be an indicator matrix (rows, labels) with at "
            f"least one label. Use {name}.reshape(-1, 1) for a single label."
        )
    if n_rows is not None and shape[0] != n_rows:
        raise InputError(f"X has {n_rows} rows but {name} has {shape[0]}. Pass one row of labels per row.")


def _signs_by_block(values: Any, name: str) -> Iterator[np.ndarray]:
    negatives, step = set(), max(1, _CELLS_AT_ONCE // values.shape[1])
    for start in range(0, values.shape[0], step):
        part = values[start : start + step]
        part = part.toarray() if sparse.issparse(part) else part
        positive, zero, minus = part == 1, part == 0, part == -1
        if not (valid := positive | zero | minus | np.isnan(part)).all():
            row, column = np.argwhere(~valid)[0].tolist()
            raise _no_label_value(Cell(name, start + row, column), part[row, column])
        negatives |= {value for value, cells in ((0, zero), (-1, minus)) if cells.any()}
        yield positive.view(np.int8) - (zero | minus).view(np.int8)
    if len(negatives) > 1:
        raise _two_negatives(name)


def _no_label_value(cell: Cell, value: float) -> InputError:
    return InputError(
        cell,
        f" is {value:g}. Labels must be 0/1, -1/+1 or boolean, with NaN for not known; "
        "give each class a column of its own.",
    )


def _two_negatives(name: str) -> InputError:
    return InputError(
        f"{name} holds both -1 and 0, so it is unclear which means irrelevant. "
        "Use 0/1 or -1/+1, with NaN for not known."
    )
