"""Rows as tiles take them: dense, sparse, or those of a matrix that the user gave."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.inputs import Features
from jaxml.kernels.base import Kernel, ProductKernel
from jaxml.matrices import products
from jaxml.matrices.tiles import Block
from jaxml.runtime.backend import Layout


@dataclass(frozen=True)
class Rows:
    """A selection of the rows of `values`, which is shared and never copied."""

    values: Any  # dense or CSR
    norms: np.ndarray  # the squared length of each row of `values`
    index: np.ndarray
    wide: bool = False  # too wide for any block to be made dense
    first_equal: np.ndarray | None = None  # for each row of `values`, the first that equals it

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Any) -> Rows:
        return replace(self, index=self.index[positions])

    def for_training(self) -> Rows:
        """Finds equal rows by a random projection. Their kernel values then round alike, and so cancel."""
        values = self.values
        if sparse.issparse(values):  # a column's factor comes from its index, as the width may be huge
            keys = np.bincount(_owners(values), _scrambled(values.indices) * values.data, values.shape[0])
        else:
            keys = np.einsum("ij,j->i", values, _scrambled(np.arange(values.shape[1])))
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        first = first[group].astype(np.int32)
        copies = np.flatnonzero(first != np.arange(len(keys)))
        # Rows that differ only far below the size of another feature share a key, so compare them.
        for later in np.array_split(copies, 1 + len(copies) // 256):
            differ = later[(values[later] != values[first[later]]).sum(axis=1) > 0]
            first[differ] = differ
        return replace(self, first_equal=first) if len(copies) else self

    @property
    def ids(self) -> np.ndarray:
        """A number for each row, which equal rows share."""
        return self.index if self.first_equal is None else self.first_equal[self.index]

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

    def block(self, kernel: Kernel, layout: Layout, ids: np.ndarray) -> Block:
        values = self.values[self.index]
        if sparse.issparse(values) and isinstance(kernel, ProductKernel):
            values = products.sparse_form(values, self.values, self.wide, layout)
        elif sparse.issparse(values):
            values = values.toarray()
        return Block(values, self.norms[self.index], ids)

    def vectors(self) -> Any:
        """A copy for a model to keep: an array, or the (data, indices, indptr) of a CSR matrix."""
        values = self.values[self.index]
        return (values.data, values.indices, values.indptr) if sparse.issparse(values) else values


class GivenRows(Rows):
    """Rows of a kernel matrix that the user computed. They have no features, only products to look up."""

    features = nbytes = 0

    def for_training(self) -> Rows:
        K = self.values
        if K.shape[0] != K.shape[1]:
            raise ValueError(
                f"The precomputed kernel has shape {K.shape}, but must be square: every training row "
                "against every other."
            )
        # One random product exposes a transposed or shuffled matrix without a second copy of it.
        probe = np.random.default_rng(0).standard_normal((K.shape[0],)).astype(K.dtype) / K.shape[0]
        scale = max(float(K.max()), -float(K.min())) * float(np.linalg.norm(probe))
        if np.abs(K @ probe - K.T @ probe).max() > 1e-3 * scale:
            raise ValueError(
                "The kernel matrix is not symmetric. Order its rows and columns alike, or pass (K + K.T) / 2."
            )
        return replace(self, norms=K.diagonal().astype(self.norms.dtype))

    def block(self, kernel: Kernel, layout: Layout, ids: np.ndarray) -> Block:
        return Block(products.Lookup(self.values, self.index), self.norms[self.index], ids)

    def vectors(self) -> Any:
        return np.zeros((len(self), 0), self.norms.dtype)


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


def overflow(dtype: Any) -> ValueError:
    wider = ', or pass dtype="float64"' if np.dtype(dtype) == np.float32 else ""
    return ValueError(
        f"The kernel overflows {np.dtype(dtype)} or is NaN on these rows. "
        f"Scale the features, lower gamma or the degree{wider}."
    )
