"""What one member sees of the prepared rows: some of their parts, ranked or not, and scaled."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, varies
from jaxml.runtime.pytrees import pytree, static

# A part of the prepared features goes by its kind and its column.
Key: TypeAlias = tuple[str, str | None]
Parts: TypeAlias = Mapping[Key, Matrix]
NUMBERS: Key = ("numbers", None)
TABULAR = ("numbers", "category")

# Many columns of numbers that are mostly zero are taken for counts, as of words, and not for measurements.
_BAG_WIDTH, _BAG_DENSITY = 32, 0.15
# One-hot columns are held dense up to this many.
_MOST_DENSE_CATEGORIES = 256
_QUANTILES = 129
# Counts are uneven when a column reaches this multiple of what the median column does.
_UNEVEN = 20
# Beside a text, the numbers together start with this length, and so do the categories.
_SIDE_WEIGHT = 0.35


@pytree
class View:
    """Each text part at unit length, beside the others; then `columns` of that, times `scales`."""

    keys: tuple[Key, ...] = static()
    is_sparse: bool = static()
    unit_rows: bool = static()  # whether the result is brought to unit length
    quantiles: Any  # None, or (levels, numbers): each number becomes its rank, from -1/2 to 1/2
    columns: Any
    scales: Any

    def features(self, parts: Parts) -> Matrix:
        X: Any = _side_by_side([self._part(key, parts[key]) for key in self.keys], self.is_sparse)
        X = X if len(self.columns) == X.shape[1] else X[:, self.columns]
        if self.is_sparse:
            X = sparse.csr_array((X.data * self.scales[X.indices], X.indices, X.indptr), shape=X.shape)
        else:
            X *= self.scales
        return unit(X) if self.unit_rows else X

    def blocks(self, parts: Parts) -> list[slice]:
        """The runs of the result's columns that come from one block."""
        ends = self.columns.searchsorted(np.cumsum([parts[key].shape[1] for key in self.keys]))
        names = [*map(block_of, self.keys), None]
        edges = [0, *(end for i, end in enumerate(ends) if names[i] != names[i + 1])]
        return [slice(*span) for span in itertools.pairwise(edges)]

    def rescaled(self, factors: np.ndarray) -> View:
        return replace(self, scales=self.scales * factors)

    def _part(self, key: Key, X: Matrix) -> Matrix:
        if key == NUMBERS and self.quantiles is not None:
            return _ranks(_dense(X), self.quantiles)
        return X if key[0] in TABULAR else unit(X)


def fit(parts: Parts, *, evened: bool, weights: Mapping[str, float]) -> View:
    """A view of all of `parts`.

    `evened` ranks measurements, and weighs counts by their rarity. `weights` multiplies the blocks that it
    names: see `block_of`.
    """
    keys = tuple(key for key, part in parts.items() if part.shape[1])
    bag = NUMBERS in keys and is_bag(parts[NUMBERS])
    has_text = any(kind not in TABULAR for kind, _ in keys)
    categories = sum(parts[key].shape[1] for key in keys if key[0] == "category")
    has_terms = any(sparse.issparse(parts[key]) for key in keys if key[0] not in TABULAR)
    quantiles, scales = None, []
    if NUMBERS in keys and not bag and (evened or has_text):
        quantiles = np.quantile(_dense(parts[NUMBERS]), np.linspace(0, 1, _QUANTILES), axis=0)
    for key in keys:
        part, siblings = parts[key], sum(block_of(other) == block_of(key) for other in keys)
        if key != NUMBERS:
            own = np.full(part.shape[1], siblings**-0.5 if has_text or bag else 1.0)
        elif bag:
            own = _count_scales(sparse.csr_array(part), evened)
        else:
            own = _standard_scales(_dense(part) if quantiles is None else _ranks(_dense(part), quantiles))
            own /= np.sqrt(len(own)) if has_text else 1
        beside_text = _SIDE_WEIGHT if has_text and key[0] in TABULAR else 1.0
        scales.append(own * beside_text * weights.get(block_of(key), 1.0))
    joined = np.concatenate(scales)
    columns = np.flatnonzero(joined) if joined.any() else np.zeros(1, np.int64)
    is_sparse = bag or has_terms or categories > _MOST_DENSE_CATEGORIES
    return View(keys, is_sparse, bag or has_text, quantiles, columns, joined[columns])


def block_of(key: Key) -> str:
    """The numbers are weighed together, so are the categories, and each text column is on its own."""
    return key[0] if key[0] in TABULAR else f"text {key[1]}"


def is_bag(numbers: Matrix) -> bool:
    rows, width = numbers.shape
    return width >= _BAG_WIDTH and non_zeros(numbers) < _BAG_DENSITY * rows * width


def are_uneven(counts: Matrix) -> bool:
    """Whether some columns are on a far larger scale than most."""
    largest = _largest(sparse.csr_array(counts))
    return bool(largest.any() and largest.max() > _UNEVEN * np.median(largest[largest > 0]))


def non_zeros(X: Matrix) -> int:
    return int(np.count_nonzero(X if isinstance(X, np.ndarray) else X.data))


def squared_lengths(X: Matrix) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return sparse.csr_array((np.square(X.data), X.indices, X.indptr), shape=X.shape) @ np.ones(X.shape[1])


def column_squares(X: Any) -> np.ndarray:
    """The mean square of each column of a CSR matrix."""
    return (np.bincount(X.indices, np.square(X.data), X.shape[1]) / X.shape[0]).astype(X.dtype)


def keeping_lengths(variances: np.ndarray, squares: np.ndarray, blocks: list[slice]) -> np.ndarray:
    """Squared scales, changed in place so that each block keeps its mean squared length under them.

    Otherwise a few categories, which every row has, would take it all from the many rare words.
    """
    for block in blocks:
        variances[block] *= squares[block].sum() / np.maximum(squares[block] @ variances[block], 1e-12)
    return variances


def unit(X: Matrix) -> Matrix:
    """Rows at unit length. An empty row stays empty."""
    lengths = np.sqrt(squared_lengths(X))
    lengths[lengths == 0] = 1
    if isinstance(X, np.ndarray):
        return X / lengths[:, None]
    return sparse.csr_array((X.data / np.repeat(lengths, np.diff(X.indptr)), X.indices, X.indptr), X.shape)


def _count_scales(X: sparse.csr_array, evened: bool) -> np.ndarray:
    """Rows come to about unit length. A column that training never filled is dropped."""
    rows = np.bincount(X.indices[X.data != 0], minlength=X.shape[1])
    scales = (rows > 0).astype(np.float64)
    if evened:
        np.divide(1 + np.log(X.shape[0] / np.maximum(rows, 1)), _largest(X), out=scales, where=rows > 0)
    return scales / (np.sqrt(np.sum(np.square(X.data * scales[X.indices])) / X.shape[0]) or 1)


def _largest(X: sparse.csr_array) -> np.ndarray:
    largest = np.zeros(X.shape[1])
    np.maximum.at(largest, X.indices, np.abs(X.data).astype(np.float64))
    return largest


def _standard_scales(X: np.ndarray) -> np.ndarray:
    """A column whose spread is only rounding is dropped. Standardising a rare 0/1 would swamp the others."""
    spread = X.std(axis=0, dtype=np.float64)
    usable = varies(spread, X.mean(axis=0, dtype=np.float64), X.dtype)
    two_valued = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)
    spread = np.where(two_valued, np.ptp(X, axis=0) / np.sqrt(2), spread)
    return np.divide(1, spread, out=np.zeros(len(spread)), where=usable)


def _ranks(X: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Interpolated between the quantiles. A value that several of them share gets their middle."""
    levels, ranks = np.linspace(-0.5, 0.5, len(quantiles)), np.empty(X.shape)
    for j, (column, marks) in enumerate(zip(X.T, quantiles.T, strict=True)):
        first, last = marks.searchsorted(marks), marks.searchsorted(marks, "right") - 1
        ranks[:, j] = np.interp(column, marks, (levels[first] + levels[last]) / 2)
    return ranks


def _dense(X: Matrix) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def _side_by_side(parts: list[Matrix], is_sparse: bool) -> Matrix:
    if is_sparse:
        matrices = [sparse.csr_array(part) for part in parts]
        return sparse.hstack(matrices, format="csr") if len(parts) > 1 else matrices[0]
    return np.hstack([_dense(part) for part in parts], dtype=np.float64)
