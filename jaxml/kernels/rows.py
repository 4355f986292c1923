"""Centred rows with their squared lengths: dense, sparse, or those of a precomputed kernel matrix."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.errors import Advice, InputError, Message, Option
from jaxml.runtime.arrays import SparseParts, dense

# Crowding is measured on so many rows, and the longest. It takes a few close rows, since two may be
# near-duplicates.
_SAMPLED_ROWS, _LONGEST_ROWS, _CROWD = 96, 32, 3
# Float64 products leave equal rows this share of their squared length apart.
_EQUAL = 1e-14
# Rows that the host copies for one product.
_ROWS_AT_ONCE = 128


@dataclass(frozen=True)
class Rows:
    """A selection of the rows of `values`, which is shared and never copied."""

    values: Any  # dense or CSR
    norms: np.ndarray  # the squared length of each row of `values`
    index: np.ndarray
    wide: bool = False  # too wide for any block to be made dense
    first_equal: np.ndarray | None = None  # for each row of `values`, the first that equals it
    measured: dict[str, Any] = field(default_factory=dict)  # of `values`, so selections share it

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Any) -> Rows:
        return replace(self, index=self.index[positions])

    def span(self, start: int, size: int) -> Rows:
        """`size` rows from `start` on. The last one repeats where they run out."""
        return self.take(np.minimum(np.arange(start, start + size), len(self) - 1))

    def for_training(self) -> Rows:
        """Finds equal rows. Their kernel values then round alike, and so cancel."""
        first = first_equal(self.values)
        return replace(self, first_equal=first) if (first != np.arange(len(first))).any() else self

    @property
    def ids(self) -> np.ndarray:
        """A number for each row, which equal rows share."""
        return self.index if self.first_equal is None else self.first_equal[self.index]

    @property
    def crowding(self) -> float:
        """How many times its squared distance to a neighbour a row's squared length is, at the worst."""
        if "crowding" not in self.measured:
            spread = np.arange(0, len(self.norms), 1 + len(self.norms) // _SAMPLED_ROWS)
            rows = self.values[np.union1d(spread, np.argsort(self.norms)[-_LONGEST_ROWS:])].astype(np.float64)
            inner = dense(rows @ rows.T)
            lengths = inner.diagonal()
            squared = lengths[:, None] + lengths - 2 * inner
            nearest = squared.min(axis=1, where=squared > _EQUAL * lengths[:, None], initial=np.inf)
            self.measured["crowding"] = float(np.sort(lengths / nearest)[-_CROWD:].min(initial=np.inf))
        return self.measured["crowding"]

    @property
    def features(self) -> int:
        return self.values.shape[1]

    @property
    def bytes_per_row(self) -> int:
        """What a row adds to a block."""
        if self.wide:  # a value and two indices, in a block padded to a power of two
            return 2 * 16 * (self.values.nnz // max(self.values.shape[0], 1) + 1)
        return self.features * self.norms.itemsize

    @property
    def nbytes(self) -> int:
        """What a copy of all of `values` takes."""
        return 3 * self.values.data.nbytes if sparse.issparse(self.values) else self.values.nbytes

    def products_with(self, position: int) -> np.ndarray:
        """Of each row with one of them. NumPy's own product would leave BLAS threads spinning."""
        row = self.take([position]).dense()[0]
        parts = (self.values[part] for part in np.array_split(self.index, 1 + len(self) // _ROWS_AT_ONCE))
        return np.concatenate(
            [v @ row if sparse.issparse(v) else np.einsum("ij,j->i", v, row) for v in parts]
        )

    def products_of(self, X: Matrix) -> np.ndarray:
        """Return `X @ values.T`. Sparse values are held by feature, so that only shared ones cost."""
        if not sparse.issparse(self.values):
            return dense(X) @ self.values.T
        if "transposed" not in self.measured:
            self.measured["transposed"] = self.values.T.tocsr()
        return dense(X @ self.measured["transposed"])

    def dense(self) -> np.ndarray:
        return dense(self.values[self.index])

    def vectors(self) -> Any:
        """Return a copy for a model to keep."""
        values = self.values[self.index]
        return SparseParts.of(values) if sparse.issparse(values) else values


class PrecomputedRows(Rows):
    """Rows of a kernel matrix that the user computed. They have no features, only products to look up."""

    features = nbytes = 0

    def for_training(self) -> Rows:
        K = self.values
        if K.shape[0] != K.shape[1]:
            raise InputError(
                f"The precomputed kernel has shape {K.shape}, but must be square: every training row "
                "against every other."
            )
        # One random product exposes a transposed or shuffled matrix without a second copy of it.
        probe = np.random.default_rng(0).standard_normal((K.shape[0],)).astype(K.dtype) / K.shape[0]
        scale = max(float(K.max()), -float(K.min())) * float(np.linalg.norm(probe))
        if np.abs(K @ probe - K.T @ probe).max() > 1e-3 * scale:
            raise InputError(
                "The kernel matrix is not symmetric. Order its rows and columns alike, or pass (K + K.T) / 2."
            )
        return replace(self, norms=K.diagonal().astype(self.norms.dtype))

    def products_with(self, position: int) -> np.ndarray:
        return self.take([position]).dense()[0, self.index]

    def products_of(self, X: Matrix) -> np.ndarray:
        return dense(X[:, self.index])

    def vectors(self) -> Any:
        return np.zeros((len(self), 0), self.norms.dtype)


def first_equal(values: Any) -> np.ndarray:
    """For each row, the first that equals it. A random projection finds the candidates."""
    if sparse.issparse(values):  # a column's factor comes from its index, as the width may be huge
        keys = np.bincount(_owners(values), _scrambled(values.indices) * values.data, values.shape[0])
    else:
        keys = np.einsum("ij,j->i", values, _scrambled(np.arange(values.shape[1])))
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    first = first[group].astype(np.int32)
    duplicates = np.flatnonzero(first != np.arange(len(keys)))
    # Rows that differ only far below the size of another feature share a key, so compare them.
    for later in np.array_split(duplicates, 1 + len(duplicates) // 256):
        differ = later[(values[later] != values[first[later]]).sum(axis=1) > 0]
        first[differ] = differ
    return first


def squared_lengths(values: Matrix) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return np.einsum("ij,ij->i", values, values)
    return np.bincount(_owners(values), np.square(values.data), values.shape[0]).astype(values.dtype)


def _scrambled(columns: np.ndarray) -> np.ndarray:
    """Factors between 1 and 2 with no simple relation between them."""
    return 1.5 + np.sin(np.sqrt(columns + 2.0) * 1e6) / 2


def _owners(values: sparse.csr_array) -> np.ndarray:
    """The row of each non-zero."""
    return np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))


def overflow(dtype: Any) -> InputError:
    wider = Message(", or pass ", Option("dtype", "float64")) if np.dtype(dtype) == np.float32 else ""
    return InputError(
        f"The kernel overflows {np.dtype(dtype)} or is NaN on these rows. Scale the features, lower ",
        Option("gamma"),
        Advice(" or the degree", " or --degree"),
        wider,
        ".",
    )
