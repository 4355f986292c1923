"""The inner products of two blocks of rows, and the form that each layout gives a sparse block.

Rows                                  Threaded, on a CPU      Vmapped, on an accelerator
dense, or sparse with many non-zeros  an array                an array
sparse (`HostSparse.pays`)            `HostSparse`            an array
very wide and sparse (`Rows.wide`)    `HostWide`              `Wide`
those of a small problem              `Chunked`               as above
a precomputed kernel                  `Lookup`                `Lookup`
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from jaxml.runtime import compiled
from jaxml.runtime.backend import Layout
from jaxml.runtime.indexing import at, put, take
from jaxml.runtime.memory import aligned_zeros
from jaxml.runtime.pytrees import pytree

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# This many non-zeros of a row are added in one pass. More save passes, and pad short rows further.
_PER_PASS = 8
# What a non-zero costs a CPU, counted in dense features. It only picks the faster of two ways.
_NON_ZERO_COST = 4
# Tiles that `ordered_product` holds at its peak: up to two pieces for each row, before and after a pass.
_PIECE_TILES = 4
# The commonest features of very wide rows, which are made dense. More leave SciPy less, and outgrow a cache.
_COMMON = 1024
# Up to this many very wide rows do not repay that.
_FEW_WIDE_ROWS = 16
# The features in a chunk, and in all of them.
_CHUNK, CHUNKED_FEATURES = 128, 2048


@pytree
class CSR:
    """Sparse rows for compiled code, padded with zeros."""

    value: Any
    column: Any
    starts: Any

    @classmethod
    def of(cls, block: sparse.csr_array, room: int = 1024) -> CSR:
        """`room` is doubled until the non-zeros fit, since each size compiles."""
        room <<= (block.nnz // room).bit_length()
        value, column = aligned_zeros((room,), block.dtype), aligned_zeros((room,), np.int32)
        value[: block.nnz], column[: block.nnz] = block.data, block.indices
        return cls(value, column, block.indptr.astype(np.int32))


@pytree
class Wide:
    """A sparse block, and the features that it uses, rising. Its cost does not depend on the others."""

    rows: CSR
    features: Any

    @classmethod
    def of(cls, block: sparse.csr_array) -> Wide:
        rows, used = CSR.of(block), np.unique(block.indices).astype(np.int32)
        padding = min(len(rows.value), block.shape[1]) + 1 - len(used)
        return cls(rows, np.pad(used, (0, padding), constant_values=block.shape[1]))


@pytree
class ByFeature:
    """A right block, transposed and dense, so that each non-zero on the left reads one line."""

    values: Any


@pytree
class Chunked:
    """Dense rows, cut into runs of features. Any width has this shape, so one program serves all."""

    chunks: Any  # (chunks, rows, features in one); the pages of those past `count` are never touched
    count: Any

    @classmethod
    def of(cls, block: np.ndarray) -> Chunked:
        chunks = aligned_zeros((CHUNKED_FEATURES // _CHUNK, len(block), _CHUNK), block.dtype)
        for chunk, first in zip(chunks, firsts := range(0, block.shape[1], _CHUNK), strict=False):
            chunk[:, : block.shape[1] - first] = block[:, first : first + _CHUNK]
        return cls(chunks, np.int32(len(firsts)))


class HostSparse:
    """A sparse block that a CPU multiplies in JAX. It makes the form for each side when first asked."""

    def __init__(self, block: sparse.csr_array) -> None:
        self.block = block

    @staticmethod
    def pays(values: sparse.csr_array) -> bool:
        rows, features = values.shape
        return _NON_ZERO_COST * (values.nnz + rows * _PER_PASS // 2) < rows * features

    @cached_property
    def left(self) -> CSR:
        return CSR.of(self.block, 1 + self.block.shape[0] * self.block.shape[1] // _NON_ZERO_COST)

    @cached_property
    def right(self) -> ByFeature:
        return ByFeature(self.block.T.toarray(out=aligned_zeros(self.block.shape[::-1], self.block.dtype)))


class HostWide(NamedTuple):
    """A very wide block on a CPU. Most of what two texts share is a few common terms.

    So those are multiplied as `HostSparse` does it, and SciPy, which pays for each match, has the rest.
    """

    block: sparse.csr_array
    lines: Callable[[], np.ndarray]  # `common_lines` of all rows, so that equal rows round alike in any tile

    def split(self, lines: np.ndarray) -> tuple[HostSparse, sparse.csr_array]:
        block, line = self.block, lines[self.block.indices]

        def part(kept: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
            entries = np.flatnonzero(kept)
            starts = np.searchsorted(entries, block.indptr).astype(block.indptr.dtype)
            return sparse.csr_array((block.data[entries], columns[entries], starts), (len(starts) - 1, width))

        return HostSparse(part(line >= 0, line, _COMMON)), part(line < 0, block.indices, block.shape[1])


def common_lines(rows: sparse.csr_array) -> np.ndarray:
    """For each feature, its place among the commonest, or -1."""
    lines = np.full(rows.shape[1], -1, np.int32)
    common = np.sort(np.argsort(-np.bincount(rows.indices), kind="stable")[:_COMMON])
    lines[common] = np.arange(len(common))
    return lines


class Lookup(NamedTuple):
    """On the left of a tile, rows of the user's matrix. On the right, its columns."""

    matrix: Any
    chosen: Any


class Formed(NamedTuple):
    """Products that the host has formed, and the part of the left block that they leave out, if any."""

    values: Any
    rest: CSR | None = None


def sparse_form(block: sparse.csr_array, of: sparse.csr_array, layout: Layout) -> Any:
    """A block of the rows `of`, as a kernel of products takes it."""
    return HostSparse(block) if not layout.vmapped and HostSparse.pays(of) else block.toarray()


def wide_form(block: sparse.csr_array, lines: Callable[[], np.ndarray], layout: Layout) -> Any:
    return Wide.of(block) if layout.vmapped else HostWide(block, lines)


def wide_scratch(rows: sparse.csr_array, tile: int, layout: Layout) -> int:
    """The numbers that a tile of very wide rows needs beside itself."""
    features = min(rows.shape[1], 2 * tile * (1 + rows.nnz // max(rows.shape[0], 1)))
    return tile * (features + _PIECE_TILES * tile) if layout.vmapped else 3 * _COMMON * tile


def as_right(block: Any) -> Any:
    return block.right if isinstance(block, HostSparse) else block


def stays_on_host(block: Any) -> bool:
    return isinstance(block, HostSparse | HostWide | Lookup)


def facing(left: Any, right: Any, dtype: np.dtype) -> tuple[Any, Any]:
    """Two blocks as `products` takes them. What the host multiplies or looks up is done here."""
    right = as_right(right)
    if isinstance(left, HostSparse):
        return left.left if isinstance(right, ByFeature) else left.block.toarray(), right
    if isinstance(left, Lookup):
        return _formed(left.matrix[np.ix_(left.chosen, right.chosen)], dtype), None
    if not isinstance(left, HostWide):
        return left, right
    if left.block.shape[0] <= _FEW_WIDE_ROWS:
        return _formed(left.block @ right.block.T, dtype), None
    (common, rare), (right_common, right_rare) = left.split(right.lines()), right.split(right.lines())
    return _formed(rare @ right_rare.T, dtype)._replace(rest=common.left), right_common.right


def _formed(values: Any, dtype: np.dtype) -> Formed:
    if sparse.issparse(values):  # XLA would copy an array that is not aligned
        values = values.toarray(out=aligned_zeros(values.shape, values.dtype))
    return Formed(values.astype(dtype, copy=False))


def products(left: Any, right: Any) -> Float[Array, "left right"]:
    if isinstance(left, Formed):
        return left.values if left.rest is None else left.values + products(left.rest, right)
    if isinstance(left, Chunked):
        return _chunk_by_chunk(left, right)
    if isinstance(left, CSR):
        return _row_by_row(left, right.values)
    if isinstance(left, Wide):
        return _on_shared_features(left.rows, right)
    if isinstance(right, Lookup):
        return left[:, right.chosen]
    if isinstance(right, CSR):
        return ordered_product(right, left.T).T
    return jnp.matmul(left, right.values if isinstance(right, ByFeature) else right.T, precision="highest")


def sparse_times(X: sparse.csr_array, weights: Array, layout: Layout) -> Any:
    """`X @ weights` where the weights are, at a cost that follows the non-zeros."""
    if layout.vmapped:
        return ordered_product(CSR.of(X), weights)
    return X @ np.asarray(weights)  # a view of the device's memory, not a copy


def _chunk_by_chunk(left: Chunked, right: Chunked) -> Array:
    def add(chunk: Array, total: Array) -> Array:
        return total + products(at(left.chunks, chunk), at(right.chunks, chunk))

    zeros = jnp.zeros((left.chunks.shape[1], right.chunks.shape[1]), left.chunks.dtype)
    return lax.fori_loop(np.int32(0), left.count, add, zeros)


@compiled.fused
def _row_by_row(left: CSR, features: Float[Array, "features right"]) -> Array:
    count = len(left.starts) - 1

    def add(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        row, start, total = carry
        end, line = at(left.starts, row + 1), at(total, row)
        for slot in range(_PER_PASS):
            entry = jnp.minimum(start + slot, end - 1)  # past the row's end, a line that is in the cache
            value = jnp.where(start + slot < end, at(left.value, entry), 0)
            line += value * at(features, at(left.column, entry))
        total = put(total, row, line)
        return row + (start + _PER_PASS >= end), jnp.minimum(start + _PER_PASS, end), total

    first = jnp.int32(0), jnp.int32(0), jnp.zeros((count, features.shape[1]), features.dtype)
    return lax.while_loop(lambda carry: carry[0] < count, add, first)[2]


@compiled.jit
def ordered_product(left: CSR, features: Float[Array, "features right"]) -> Float[Array, "left right"]:
    """All rows at once and in a fixed order, which adding into shared cells would not keep on a GPU.

    Long rows are cut into pieces of about the mean length, so that one of them does not set the cost.
    """
    rows = len(left.starts) - 1
    passes = -(-len(left.value) // (rows * _PER_PASS))
    length, piece = max(passes, 1) * _PER_PASS, jnp.arange(2 * rows, dtype=jnp.int32)
    counts = jnp.maximum(1, -(-jnp.diff(left.starts) // length))
    ends = jnp.cumsum(counts)
    row = jnp.minimum(_place(ends, piece + 1), rows - 1)
    earlier = piece - take(ends - counts, row)
    first, end = take(left.starts, row) + earlier * length, take(left.starts, row + 1)

    def add(turn: Array, total: Array) -> Array:
        for slot in range(_PER_PASS):
            live = (entry := first + turn * _PER_PASS + slot) < end
            value, column = (take(part, jnp.where(live, entry, 0)) for part in (left.value, left.column))
            total += jnp.where(live, value, 0)[:, None] * take(features, column)
        return total

    def join(turn: Array, total: Array) -> Array:
        return total + jnp.where((earlier >= 1 << turn)[:, None], jnp.roll(total, 1 << turn, axis=0), 0)

    total = jnp.zeros((len(piece), features.shape[1]), features.dtype)
    total = lax.fori_loop(0, passes, add, total) if passes else total
    return take(lax.fori_loop(0, rows.bit_length(), join, total), ends - 1)


def _on_shared_features(left: CSR, right: Wide) -> Array:
    """The right block is made dense over its own features alone. The others read its last line, of zeros."""
    rows, features, count = right.rows, right.features, len(right.rows.starts) - 1
    entry = jnp.arange(len(rows.value), dtype=jnp.int32)
    row = jnp.where(entry < rows.starts[-1], _place(rows.starts, entry + 1) - 1, count + entry)
    dense = jnp.zeros((len(features), count), rows.value.dtype)
    dense = dense.at[_place(features, rows.column), row].set(rows.value, mode="drop", unique_indices=True)
    line = _place(features, left.column)
    line = jnp.where(take(features, line) == left.column, line, len(features) - 1)
    return ordered_product(CSR(left.value, line, left.starts), dense)


def _place(rising: Array, values: Array) -> Array:
    return jnp.searchsorted(rising, values).astype(jnp.int32)
