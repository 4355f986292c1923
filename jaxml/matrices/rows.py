"""Rows as the engine wants them: centred, cast, and dense or sparse by what is cheaper."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.inputs import Features
from jaxml.kernels.functions import ChiSquared, Kernel, Precomputed, ProductKernel
from jaxml.runtime.pytrees import pytree, static

# What one kernel value costs from sparse rows, counted in dense features: a fixed part, and a part
# for each feature that the two rows share. Measured on a CPU; it only picks the faster of two ways.
_SPARSE_FIXED_COST, _SPARSE_MATCH_COST = 600, 250
# A median is taken over this many rows, and replaces the mean when their squared distance is this
# many times a typical row's. Below that, the mean costs at most two digits.
_ROWS_FOR_MEDIAN, _MOST_PULL = 64, 100


@dataclass(frozen=True)
class Rows:
    """A selection of the rows of `values`, which is shared and never copied."""

    values: Features
    norms: np.ndarray  # the squared length of each row of `values`
    index: np.ndarray
    multiply_sparse: bool = False  # too wide for any block to be made dense
    twins: np.ndarray | None = None  # for each row of `values`, the first row that equals it

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Any) -> Rows:
        return replace(self, index=self.index[positions])

    def with_twins(self) -> Rows:
        """Finds equal rows by a random projection. Their kernel values then round alike, and so cancel."""
        values = self.values
        if not isinstance(
            values, np.ndarray
        ):  # a column's factor comes from its index, as the width may be huge
            factors = _scrambled(values.indices)
            keys = np.bincount(_owners(values), factors * values.data, values.shape[0])
        else:
            keys = np.einsum("ij,j->i", values, _scrambled(np.arange(values.shape[1])))
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        twins = first[group].astype(np.int32)
        # Rows that differ only far below the size of another feature share a key, so compare them.
        for later in np.array_split(
            copies := np.flatnonzero(twins != np.arange(len(keys))), 1 + len(copies) // 256
        ):
            differ = later[(values[later] != values[twins[later]]).sum(axis=1) > 0]
            twins[differ] = differ
        return replace(self, twins=twins) if len(copies) else self

    @property
    def ids(self) -> np.ndarray:
        """A number for each row, which equal rows share."""
        return self.index if self.twins is None else self.twins[self.index]

    @property
    def bytes_per_row(self) -> int:
        """What a row adds to a block."""
        if self.multiply_sparse:  # a value and two indices, in a block padded to a power of two
            return 2 * 16 * (self.values.nnz // max(self.values.shape[0], 1) + 1)  # type: ignore[union-attr]
        return self.values.shape[1] * self.norms.itemsize


@pytree
class Frame:
    """The change of coordinates that is fitted on the training rows and applied to all rows."""

    centre: Any  # (features,) float64, or None
    columns: Any  # when multiplying sparse, the features that the training rows use; else None
    dtype: str = static()

    @classmethod
    def fit(cls, kernel: Kernel, X: Features, dtype: np.dtype, *, centred: bool) -> Frame:
        """Centring comes before the cast, because |x|^2 + |z|^2 - 2 x.z loses an offset's digits."""
        if isinstance(X, np.ndarray):
            return cls(_middle(X) if centred and len(X) else None, None, dtype.name)
        used, counts = np.unique(X.indices, return_counts=True)
        centre = None
        # Centring only the columns that are mostly filled at most doubles the non-zeros.
        if centred and len(filled := used[2 * counts > X.shape[0]]):
            centre = np.zeros(X.shape[1])
            centre[filled] = _middle(X[:, filled])
        matches = np.square(counts / max(X.shape[0], 1)).sum()
        cheaper = len(used) and _SPARSE_FIXED_COST + _SPARSE_MATCH_COST * matches < X.shape[1]
        return cls(centre, used if cheaper and isinstance(kernel, ProductKernel) else None, dtype.name)

    def rows(self, kernel: Kernel, X: Features) -> Rows:
        index = np.arange(X.shape[0], dtype=np.int32)
        if isinstance(kernel, Precomputed):
            return Rows(X, np.zeros(len(index), self.dtype), index)
        if isinstance(kernel, ChiSquared) and X.size and X.min() < 0:
            raise ValueError(
                f"X holds {X.min():g}, but the chi-squared kernel needs features of 0 or more. "
                "Shift them, or choose another kernel."
            )
        with np.errstate(over="ignore"):
            values = self._centred(X)
            norms = squared_lengths(values)
            if isinstance(kernel, ProductKernel) and not np.isfinite(4 * norms).all():
                raise overflow(self.dtype)
        if self.columns is not None:
            values = _only_columns(sparse.csr_array(values), np.asarray(self.columns))
        return Rows(values, norms, index, self.columns is not None)

    def _centred(self, X: Features) -> Features:
        if self.centre is None:
            return X.astype(self.dtype, copy=False)
        centre = np.asarray(self.centre)
        if isinstance(X, np.ndarray):
            return np.subtract(X, centre, out=np.empty(X.shape, self.dtype), casting="same_kind")
        offsets = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
        return (X - offsets).astype(self.dtype)


def _middle(X: Features) -> np.ndarray:
    """The mean, unless outliers have pulled it far from most rows: then a median."""
    sample = X[:: 1 + X.shape[0] // _ROWS_FOR_MEDIAN].astype(np.float64)
    if isinstance(X, np.ndarray):
        mean = X.mean(axis=0, dtype=np.float64)
    else:
        mean, sample = X.astype(np.float64).sum(axis=0) / X.shape[0], sparse.csr_array(sample).toarray()
    median = np.median(sample, axis=0)
    with np.errstate(over="ignore"):
        typical = np.median(squared_lengths(sample - median))
        return median if np.square(mean - median).sum() > _MOST_PULL * typical else mean


def squared_lengths(values: Features) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return np.einsum("ij,ij->i", values, values)
    return np.bincount(_owners(values), np.square(values.data), values.shape[0]).astype(values.dtype)


def _scrambled(columns: np.ndarray) -> np.ndarray:
    """Factors between 1 and 2 with no simple relation between them."""
    return 1.5 + np.sin(np.sqrt(columns + 2.0) * 1e6) / 2


def _owners(values: sparse.csr_array) -> np.ndarray:
    """The row of each non-zero."""
    return np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))


def _only_columns(X: sparse.csr_array, columns: np.ndarray) -> sparse.csr_array:
    """X[:, columns], at a cost that does not grow with the width of X."""
    position = np.minimum(np.searchsorted(columns, X.indices), len(columns) - 1)
    kept = columns[position] == X.indices
    indptr = np.concatenate([[0], np.cumsum(kept)])[X.indptr]
    index_type = sparse.get_index_dtype(maxval=max(len(kept), len(columns)))
    parts = X.data[kept], position[kept].astype(index_type), indptr.astype(index_type)
    return sparse.csr_array(parts, shape=(X.shape[0], len(columns)))


def overflow(dtype: Any) -> ValueError:
    wider = ', or pass dtype="float64"' if np.dtype(dtype) == np.float32 else ""
    return ValueError(
        f"The kernel overflows {np.dtype(dtype)} or is NaN on these rows. "
        f"Scale the features, lower gamma or the degree{wider}."
    )
