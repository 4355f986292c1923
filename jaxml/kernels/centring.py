"""The centring and column selection that a kernel learner applies to its features."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.kernels.base import Kernel, ProductKernel
from jaxml.kernels.functions import Precomputed
from jaxml.kernels.rows import PrecomputedRows, Rows, overflow, squared_lengths
from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.fields import array, require, require_positions
from jaxml.runtime.pytrees import pytree, static

# What one kernel value costs from sparse rows, counted in dense features: a fixed part, and a part
# for each feature that the two rows share. Measured on a CPU; it only picks the faster of two ways.
_SPARSE_FIXED_COST, _SPARSE_MATCH_COST = 600, 250
# A median is taken over this many rows, and replaces the mean when their squared distance is this
# many times a typical row's. Below that, the mean costs at most two digits.
_ROWS_FOR_MEDIAN, _MOST_PULL = 64, 100


@pytree
class Centring:
    """The change of coordinates that is fitted on the training rows and applied to all rows."""

    dtype: Literal["float32", "float64"] = static()
    n_features: int = static()
    centre: Any = array("float64", "width", default=None)
    columns: Any = array("index", "width", default=None)  # of very wide sparse rows, those that training used

    @staticmethod
    def kind(kernel: Kernel) -> type[Centring]:
        return NoCentring if isinstance(kernel, Precomputed) else Centring

    @classmethod
    def fit(cls, kernel: Kernel, X: Matrix, dtype: Any, centred: bool) -> Centring:
        """Centring comes before the cast, because |x|^2 + |z|^2 - 2 x.z loses an offset's digits."""
        if isinstance(X, np.ndarray):
            return cls(dtype.name, X.shape[1], _middle(X) if centred and len(X) else None)
        used, counts = np.unique(X.indices, return_counts=True)
        matches = np.square(counts / max(X.shape[0], 1)).sum()
        cheaper = len(used) and _SPARSE_FIXED_COST + _SPARSE_MATCH_COST * matches < X.shape[1]
        centre, columns = None, used if cheaper and isinstance(kernel, ProductKernel) else None
        # Centring only the columns that are mostly filled at most doubles the non-zeros.
        if centred and (filled := 2 * counts > X.shape[0]).any():
            centre = np.zeros(X.shape[1] if columns is None else len(used))
            centre[used[filled] if columns is None else filled] = _middle(_split(X, used[filled])[0])
        return cls(dtype.name, X.shape[1], centre, columns)

    @property
    def width(self) -> int:
        """The features of a vector in these coordinates."""
        return self.n_features if self.columns is None else len(self.columns)

    def rows(self, kernel: Kernel, X: Matrix) -> Rows:
        kernel._check(X)
        with np.errstate(over="ignore"):
            X, rest = (
                (X, 0) if self.columns is None else _split(sparse.csr_array(X), np.asarray(self.columns))
            )
            values = self._centred(X)
            norms = (squared_lengths(values) + rest).astype(self.dtype, copy=False)
            if isinstance(kernel, ProductKernel) and not np.isfinite(4 * norms).all():
                raise overflow(self.dtype)
        return Rows(values, norms, np.arange(len(norms), dtype=np.int32), self.columns is not None)

    def restored(self, vectors: Any, norms: np.ndarray, support: np.ndarray) -> Rows:
        """The rows that `Rows.vectors` gave, which were the training rows `support`."""
        vectors = vectors.matrix(self.width) if isinstance(vectors, SparseParts) else np.asarray(vectors)
        return Rows(vectors, norms, np.arange(len(norms), dtype=np.int32), self.columns is not None)

    def _validate(self) -> None:
        require(self.n_features and (self.columns is None or len(self.columns)), "it has no features")
        require(self.centre is None or len(self.centre) == self.width, "centre has the wrong length")
        if self.columns is not None:
            require_positions("columns", self.columns, self.n_features)

    def _centred(self, X: Matrix) -> Matrix:
        if self.centre is None:
            return X.astype(self.dtype, copy=False)
        centre = np.asarray(self.centre)
        if isinstance(X, np.ndarray):
            return np.subtract(X, centre, out=np.empty(X.shape, self.dtype), casting="same_kind")
        offsets = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
        return (X - offsets).astype(self.dtype)


@pytree
class NoCentring(Centring):
    """The case of a precomputed kernel, whose features are its values at the training rows."""

    width = 0

    @classmethod
    def fit(cls, kernel: Kernel, X: Matrix, dtype: Any, centred: bool) -> Centring:
        return cls(dtype.name, X.shape[1])

    def rows(self, kernel: Kernel, X: Matrix) -> Rows:
        return PrecomputedRows(X, np.zeros(X.shape[0], self.dtype), np.arange(X.shape[0], dtype=np.int32))

    def restored(self, vectors: Any, norms: np.ndarray, support: np.ndarray) -> Rows:
        return PrecomputedRows(vectors, np.zeros(self.n_features, self.dtype), support.astype(np.int32))


def _middle(X: Matrix) -> np.ndarray:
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


def _split(X: sparse.csr_array, columns: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """X[:, columns], and each row's squared length in the others, at a cost that ignores the width."""
    position = np.minimum(np.searchsorted(columns, X.indices), len(columns) - 1)
    kept = columns[position] == X.indices
    indptr = np.concatenate([[0], np.cumsum(kept)])[X.indptr]
    index_type = sparse.get_index_dtype(maxval=max(len(kept), len(columns)))
    parts = X.data[kept], position[kept].astype(index_type), indptr.astype(index_type)
    others = sparse.csr_array((np.where(kept, 0.0, X.data).astype(np.float64), X.indices, X.indptr), X.shape)
    return sparse.csr_array(parts, shape=(X.shape[0], len(columns))), squared_lengths(others)
