"""The inner products of two blocks of rows, for each form that a block can take.

Rows                                            On a CPU            On an accelerator
dense, or sparse with many non-zeros            an array            an array
sparse (`HostSparse.pays`)                      `HostSparse`        an array
very wide and sparse (`Rows.multiply_sparse`)   CSR, by SciPy       `NonZeros`
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from jaxml.runtime.indexing import at
from jaxml.runtime.memory import aligned_zeros
from jaxml.runtime.pytrees import pytree, static

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# An accelerator holds this many (non-zero, row) terms at once.
SPARSE_TERMS = 2**24
# A CPU adds this many non-zeros of a row in one pass. More save passes, and pad short rows further.
_PER_PASS = 8
# What a non-zero costs a CPU, counted in dense features. It only picks the faster of two ways.
_NON_ZERO_COST = 4


@pytree
class NonZeros:
    """A sparse block for an accelerator, in coordinate form, padded with zeros."""

    row: Any
    column: Any
    value: Any
    shape: tuple[int, int] = static()

    @classmethod
    def of(cls, block: sparse.csr_array) -> NonZeros:
        entries = block.tocoo()
        padding = (0, max(1024, 1 << entries.nnz.bit_length()) - entries.nnz)
        row, column = (np.pad(part.astype(np.int32), padding) for part in entries.coords)
        return cls(row, column, np.pad(entries.data, padding), block.shape)

    def dense(self) -> Float[Array, "rows features"]:
        return jnp.zeros(self.shape, self.value.dtype).at[self.row, self.column].add(self.value)


@pytree
class ByRow:
    """A sparse left block for a CPU, in CSR form, padded with zeros."""

    starts: Any
    column: Any
    value: Any


@pytree
class ByFeature:
    """A right block for a CPU, transposed and dense, so that each non-zero on the left reads one line."""

    values: Any


class HostSparse:
    """A sparse block that a CPU multiplies in JAX. It makes the form for each side when first asked."""

    def __init__(self, block: sparse.csr_array) -> None:
        self.block, self.shape = block, block.shape

    @staticmethod
    def pays(values: sparse.csr_array) -> bool:
        rows, features = values.shape
        return _NON_ZERO_COST * (values.nnz + rows * _PER_PASS // 2) < rows * features

    @cached_property
    def left(self) -> ByRow:
        block = self.block
        room = 1 + self.shape[0] * self.shape[1] // _NON_ZERO_COST  # each size compiles
        room <<= (block.nnz // room).bit_length()
        column, value = aligned_zeros((room,), np.int32), aligned_zeros((room,), block.dtype)
        column[: block.nnz], value[: block.nnz] = block.indices, block.data
        return ByRow(block.indptr.astype(np.int32), column, value)

    @cached_property
    def right(self) -> ByFeature:
        return ByFeature(self.block.T.toarray(out=aligned_zeros(self.shape[::-1], self.block.dtype)))


def facing(left: Any, right: Any) -> tuple[Any, Any]:
    """Two blocks as `products` takes them: each `HostSparse` in the form for its side."""
    right = right.right if isinstance(right, HostSparse) else right
    if isinstance(left, HostSparse):
        left = left.left if isinstance(right, ByFeature) else left.block.toarray()
    return left, right


def products(left: Any, right: Any) -> Float[Array, "left right"]:
    if isinstance(left, ByRow):
        return _row_by_row(left, right.values)
    if isinstance(right, NonZeros):
        return _scattered(left.dense() if isinstance(left, NonZeros) else left, right)
    return jnp.matmul(left, right.values if isinstance(right, ByFeature) else right.T, precision="highest")


def _row_by_row(left: ByRow, features: Float[Array, "features right"]) -> Array:
    count = len(left.starts) - 1

    def add(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        row, start, total = carry
        end, line = at(left.starts, row + 1), at(total, row)
        for slot in range(_PER_PASS):
            entry = jnp.minimum(start + slot, end - 1)  # past the row's end, a line that is in the cache
            value = jnp.where(start + slot < end, at(left.value, entry), 0)
            line += value * at(features, at(left.column, entry))
        total = lax.dynamic_update_index_in_dim(total, line, row, 0, allow_negative_indices=False)
        return row + (start + _PER_PASS >= end), jnp.minimum(start + _PER_PASS, end), total

    first = jnp.int32(0), jnp.int32(0), jnp.zeros((count, features.shape[1]), features.dtype)
    return lax.while_loop(lambda carry: carry[0] < count, add, first)[2]


def _scattered(left: Float[Array, "left features"], right: NonZeros) -> Array:
    """Each non-zero on the right gathers one feature of the whole left block."""
    features, step = left.T, max(1, min(len(right.value), SPARSE_TERMS // len(left)))
    parts = [
        jnp.pad(p, (0, -len(p) % step)).reshape(-1, step) for p in (right.row, right.column, right.value)
    ]

    def add(total: Array, part: list[Array]) -> tuple[Array, None]:
        row, column, value = part
        return total.at[row].add(value[:, None] * features[column]), None

    return lax.scan(add, jnp.zeros((right.shape[0], len(left)), left.dtype), parts)[0].T
