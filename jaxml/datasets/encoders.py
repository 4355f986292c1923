"""Scaling of numbers, and one-hot categories."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data import cells
from jaxml.data.checks import Matrix, varies

# Rarer values than these add width and little else.
MOST_CATEGORIES = 1000


def fit_numbers(X: Matrix, scale: str) -> dict[str, np.ndarray]:
    """Each column's `fill` for a gap, and its `offset` and `divisor`. What changes nothing is left out."""
    if isinstance(X, np.ndarray):
        return _fit_dense(X.astype(np.float64, copy=False), scale)
    gaps = np.isnan(X.data)
    if scale in ("auto", "none") and not gaps.any():
        return {}
    columns, values, width = X.indices[~gaps], X.data[~gaps].astype(np.float64), X.shape[1]
    known = np.maximum(X.shape[0] - np.bincount(X.indices[gaps], minlength=width), 1)
    fitted = {"fill": np.bincount(columns, values, width) / known}
    if scale == "standard":
        mean, zeros = fitted["fill"], known - np.bincount(columns, minlength=width)
        squares = np.bincount(columns, (values - mean[columns]) ** 2, width) + zeros * mean**2
        fitted["divisor"] = _usable(np.sqrt(squares / known), mean)
    elif scale == "range":
        largest = np.zeros(width)
        np.maximum.at(largest, columns, np.abs(values))
        fitted["divisor"] = _usable(largest, largest)
    return fitted


def _fit_dense(X: np.ndarray, scale: str) -> dict[str, np.ndarray]:
    known = ~np.isnan(X)
    count = np.maximum(known.sum(axis=0), 1)
    mean = X.sum(axis=0, where=known) / count
    if scale == "none":
        return {"fill": mean}
    if scale == "range":
        low = np.where(known.any(axis=0), X.min(axis=0, where=known, initial=np.inf), 0)
        return {"fill": mean, "offset": low, "divisor": _usable(np.fmax.reduce(X, axis=0) - low, mean)}
    offset, divisor = mean, _usable(np.sqrt(np.square(X - mean).sum(axis=0, where=known) / count), mean)
    if scale == "auto":  # standardising a rare 0/1 column would let it swamp every distance
        binary = ((X == 0) | (X == 1)).all(axis=0, where=known)
        offset, divisor = np.where(binary, 0.0, offset), np.where(binary, 1.0, divisor)
    return {"fill": mean, "offset": offset, "divisor": divisor}


def _usable(spread: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A spread that is only rounding error means a constant column, which is not divided."""
    return np.where(varies(spread, size, np.float64), spread, 1.0)


def scaled(X: Matrix, fitted: dict[str, np.ndarray]) -> Matrix:
    """A filled and scaled copy. Sparse input stays sparse unless it has to be shifted."""
    fill, offset, divisor = (fitted.get(name) for name in ("fill", "offset", "divisor"))
    if not isinstance(X, np.ndarray) and offset is None:
        data = np.where(np.isnan(X.data), 0 if fill is None else fill[X.indices], X.data)
        data = data if divisor is None else data / divisor[X.indices]
        return sparse.csr_array((data, X.indices.copy(), X.indptr.copy()), shape=X.shape)
    dense = X.astype(np.float64) if isinstance(X, np.ndarray) else X.toarray().astype(np.float64, copy=False)
    np.copyto(dense, 0 if fill is None else fill, where=np.isnan(dense))
    dense -= 0 if offset is None else offset
    dense /= 1 if divisor is None else divisor
    return dense


def fit_categories(column: Iterable[str | None]) -> tuple[str, ...]:
    counts = collections.Counter(filter(None, column))
    return tuple(sorted(sorted(counts, key=lambda value: (-counts[value], value))[:MOST_CATEGORIES]))


def one_hot(column: Sequence[Any], categories: tuple[str, ...]) -> sparse.csr_array:
    """A missing or unknown value has no 1. A number matches the category that spells it."""
    at: dict[Any, int] = {value: j for j, value in enumerate(categories)}
    if not all(value is None or isinstance(value, str) for value in column):
        at |= {
            number: j
            for j, value in enumerate(categories)
            if (number := cells.number(value, ".")) is not None
        }
    codes = np.array([at.get(cells.tidy(v) if isinstance(v, str) else v, -1) for v in column], np.int32)
    starts = np.concatenate([[0], np.cumsum(codes >= 0)]).astype(np.int32)
    return sparse.csr_array(
        (np.ones(starts[-1]), codes[codes >= 0], starts), shape=(len(codes), len(categories))
    )
