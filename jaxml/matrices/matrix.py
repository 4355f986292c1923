"""The kernel matrix of some rows, computed tile by tile in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.errors import Message, Option
from jaxml.kernels import distances
from jaxml.kernels.base import Kernel, ProductKernel
from jaxml.kernels.centring import Centring
from jaxml.kernels.functions import Custom
from jaxml.kernels.rows import Rows, overflow
from jaxml.matrices import products, tiles
from jaxml.matrices.tiles import Block
from jaxml.model.expansion import Expansion
from jaxml.runtime import compiled, threads
from jaxml.runtime.arrays import dense
from jaxml.runtime.backend import Backend, jit
from jaxml.runtime.buffers import Buffer
from jaxml.runtime.devices import Device
from jaxml.runtime.warning import warn

# A tile exists this many times over at its peak: products (sparse ones with indices) and values.
_TILE_COPIES = 5
# Tiles get at most this share of a budget, until they are this small.
_TILE_SHARE, _SMALLEST_TILE = 0.125, 32
# The side of a small problem's tiles.
_SMALL_TILE = 384
# Up to this many features, XLA's library of CPU kernels forms products faster than its default code.
_NARROW_FEATURES = 256
# The error in a kernel value, and the estimate for a score, from which scores may be off by a hundredth.
_MOST_ROUNDING, _MOST_ERROR = 1e-3, 1e-2


@dataclass(frozen=True)
class KernelMatrix:
    """kernel(rows, rows). It holds no values: `stored.py` keeps those that it computes."""

    kernel: Kernel
    centring: Centring
    rows: Rows
    backend: Backend
    tile_side: int = _SMALLEST_TILE  # `within` sets it

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        X: Matrix,
        dtype: np.dtype,
        backend: Backend,
        *,
        kept: np.ndarray | None = None,
        centred: bool = False,
    ) -> KernelMatrix:
        """Over the rows `kept` of X. `centred` says that the learner ignores a shift of the rows."""
        kernel, centred = kernel._fitted(X), centred or kernel.shift_invariant
        counted = X[kept] if centred and kept is not None and len(kept) < X.shape[0] else X
        centring = Centring.kind(kernel).fit(kernel, counted, dtype, centred)
        rows = centring.rows(kernel, X).for_training()
        return cls(kernel, centring, rows if kept is None else rows.take(kept), backend).within(
            backend.budget
        )

    @classmethod
    def over(cls, expansion: Expansion, backend: Backend) -> KernelMatrix:
        """Return the matrix of a trained model's vectors."""
        return cls(expansion.kernel, expansion.centring, expansion.rows, backend)

    def expansion(self, coef: Any, bias: Any) -> Expansion:
        """Return the scorer that has this matrix's rows as its vectors."""
        rows = self.rows
        norms = rows.norms[rows.index]
        return Expansion(self.kernel, self.centring, rows.vectors(), norms, rows.index, coef, bias)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def dtype(self) -> np.dtype:
        return self.rows.norms.dtype

    @cached_property
    def formula(self) -> Kernel:
        """The kernel as tiles evaluate it. Sub-matrices agree with the whole, whose rows they share."""
        return distances.formula(self.kernel, self.rows)

    def score_errors(self, positions: Any, coef: np.ndarray) -> np.ndarray:
        """Estimate, as a random walk, how far rounding may move the scores of each column of `coef`."""
        rows = self.rows.take(positions)
        if rows.first_equal is not None:  # equal rows are off alike, so only their sum counts
            _, first, own = np.unique(rows.ids, return_index=True, return_inverse=True)
            np.add.at(net := np.zeros((len(first), *coef.shape[1:])), own, coef)
            rows, coef = rows.take(first), net
        errors = distances.rounding_errors(self.formula, rows)
        return np.sqrt(np.einsum("i,i...,i...->...", errors**2, coef, coef))

    def warn_of_rounding(self, coef: np.ndarray | None = None) -> None:
        """For rows so far out that no fit on them can be trusted, or not one with these coefficients."""
        errors = distances.rounding_errors(self.formula, self.rows).max(initial=0)
        if errors > _MOST_ROUNDING or (
            coef is not None and self.score_errors(slice(None), coef).max() > _MOST_ERROR
        ):
            wider = Message(", or pass ", Option("dtype", "float64")) if self.dtype == np.float32 else ""
            warn(
                Message(
                    f"Some rows lie so far from the rest, for this gamma, that {self.dtype} rounds off their "
                    "distances, and scores may be inexact. Scale the features, mend outliers or lower ",
                    Option("gamma"),
                    wider,
                    ".",
                )
            )

    def take(self, positions: Any) -> KernelMatrix:
        """The sub-matrix of some rows."""
        return replace(self, rows=self.rows.take(positions))

    def on(self, backend: Backend) -> KernelMatrix:
        return replace(self, backend=backend)

    def alone(self, device: Device) -> KernelMatrix:
        """For work that already has a thread of its own."""
        return self.on(self.backend.alone(device))

    def rows_of(self, X: Matrix) -> Rows:
        """Other rows, in the coordinates of these."""
        return self.centring.rows(self.kernel, X)

    def within(self, budget: int) -> KernelMatrix:
        """With the most threads, and then the largest tiles, that leave most of `budget` free."""
        layout = self.backend.layout
        sized, allowed = replace(self, tile_side=layout.tile), min(_TILE_SHARE * budget, layout.tile_bytes)
        while sized.scratch_bytes > allowed and sized.tile_side > _SMALLEST_TILE:
            sized = replace(sized, tile_side=sized.tile_side // 2)
        while sized.scratch_bytes > allowed and sized.backend.sharing > 1:
            sized = sized.on(sized.backend.halved())
        return sized

    @property
    def scratch_bytes(self) -> int:
        """What computing tiles needs at its peak, in one memory."""
        rows, side = self.rows, self.tile_side
        numbers = _TILE_COPIES * side**2
        if not isinstance(self.formula, ProductKernel):
            numbers += max(side * rows.features, min(side**2 * rows.features, tiles.TERMS_AT_ONCE))
        elif rows.wide:
            numbers += products.wide_scratch(rows.values, side, self.backend.layout)
        blocks = 4 * side * rows.bytes_per_row  # two, each on the host and on the device
        return self.backend.sharing * (self.dtype.itemsize * numbers + blocks)

    def side(self, count: int) -> int:
        """The block size that covers `count` rows evenly, from few enough sizes to reuse compiled code."""
        even, skew = -(-count // max(1, -(-count // self.tile_side))), self.backend.layout.tile_skew
        if even <= 16:
            return 1 if count == 1 else 16
        return min(self.tile_side, -(-(even + skew) // 128) * 128 - skew)

    def block(self, start: int, size: int, rows: Rows | None = None, *, own: bool = True) -> Block:
        """`size` of the matrix's rows, or of `rows`, padded with the last: a kernel may be NaN at zero.

        Equal rows lie at a distance of exactly 0 if both are the matrix's `own`.
        """
        rows = (self.rows if rows is None else rows).span(start, size)
        ids = rows.ids if own else np.full(size, -1, np.int32)
        return Block(self._tile_form(rows), rows.norms[rows.index], ids)

    def _tile_form(self, rows: Rows) -> Any:
        """Return the rows' values in the form that suits this kernel and layout."""
        if not rows.features:  # a precomputed kernel
            return products.Lookup(rows.values, rows.index)
        values, layout = rows.values[rows.index], self.backend.layout
        if rows.wide:
            return products.wide_form(values, partial(_common_lines, rows), layout)
        if sparse.issparse(values) and isinstance(self.formula, ProductKernel):
            return products.sparse_form(values, rows.values, layout)
        return dense(values)

    def blocks(self, size: int) -> Iterator[Block]:
        return (self.block(start, size) for start in range(0, len(self), size))

    def tile(self, left: Block, right: Block) -> Any:
        narrow = self.rows.features <= _NARROW_FEATURES or isinstance(left.values, products.Chunked)
        values = jit(tiles.evaluate, self.backend.workers[0], library=narrow)(*self.operands(left, right))
        # A built-in kernel is finite wherever its diagonal is. Nothing is known of the user's own.
        if isinstance(self.kernel, Custom) and not np.isfinite(values).all():
            raise overflow(values.dtype)
        return values

    def operands(self, left: Block, right: Block) -> tuple[Kernel, Block, Block]:
        """The arguments of `tiles.evaluate`, for a compiled function that goes on from a tile."""
        threads.checkpoint()
        forms = products.facing(left.values, right.values, self.dtype)
        return self.formula, Block(forms[0], left.norms, left.ids), Block(forms[1], right.norms, right.ids)

    @compiled.phase("kernel_scores")
    def times(self, left: Block, terms: Iterable[tuple[Block, Any]]) -> np.ndarray:
        """Return the sum of kernel(left, block) @ coef over one or more terms."""
        add_product, total = jit(tiles.add_product, self.backend.workers[0], library=True), None
        for block, coef in terms:
            if total is None:
                total = np.zeros((len(left.ids), coef.shape[1]), coef.dtype)
            # It waits, or queued calls would pile up, each with its blocks.
            total = add_product(total, coef, *self.operands(left, block)).block_until_ready()
        return np.asarray(total)

    @cached_property
    def diagonal(self) -> np.ndarray:
        if isinstance(self.kernel, ProductKernel):
            norms: Any = self.rows.norms[self.rows.index]
            with np.errstate(all="ignore"):
                return np.asarray(self.kernel.from_products(norms, norms, norms))
        with threads.scope(self.backend.workers[0]):
            parts = [tiles.diagonal(self.kernel, block.values) for block in self.blocks(self.side(len(self)))]
        return np.concatenate(parts)[: len(self)]

    def column(self, position: int) -> np.ndarray:
        if isinstance(self.formula, ProductKernel):
            norms: Any = self.rows.norms[self.rows.index]
            inner: Any = self.rows.products_with(position)
            return np.asarray(self.formula.from_products(inner, norms, norms[position]))
        with threads.scope(self.backend.workers[0]):
            right = self.block(position, 1)
            parts = [np.asarray(self.tile(left, right))[:, 0] for left in self.blocks(self.tile_side // 2)]
        return np.concatenate(parts)[: len(self)]

    @compiled.phase("kernel_matrix")
    def fill_symmetric(self, out: Buffer) -> None:
        """Writes the matrix to the top left of `out`. Half of it is computed, and then mirrored."""
        small = len(out.values) == self.backend.layout.small_rows and self._has_chunks
        side = _SMALL_TILE if small else self.side(len(out.values))
        block = cache(self._chunked) if small else self.block

        def fill(start: int, _: Device) -> None:
            right = block(start, side)
            for other in range(0, start + 1, side):
                left = right if other == start else block(other, side)
                out.write_mirrored(self.tile(left, right), other, start, len(self))

        threads.each(fill, range(0, len(self), side)[::-1], self.backend.by_memory()[0].workers)

    @property
    def _has_chunks(self) -> bool:
        return isinstance(self.formula, ProductKernel) and 0 < self.rows.features <= products.CHUNKED_FEATURES

    def _chunked(self, start: int, size: int) -> Block:
        rows = self.rows.span(start, size)
        return Block(products.Chunked.of(rows.dense()), rows.norms[rows.index], rows.ids.astype(np.int32))

    @compiled.phase("kernel_matrix")
    def fill(self, out: Buffer, slots: np.ndarray, left: Rows, *, own: bool = True) -> None:
        """Writes kernel(left, rows) to the rows `slots` of `out`. Columns past the last repeat it."""
        tall, width = map(self.side, out.values.shape)
        flat = min(tall, self.side(self.backend.layout.flat_tile))

        def strips(first: int) -> dict[int, Block]:
            """The next `tall` rows by their tops, in flat strips if a tall one would be mostly unused."""
            end = min(first + tall, len(left))
            height = tall if end - first > tall - flat else flat
            return {top: self.block(top, height, left, own=own) for top in range(first, end, height)}

        def write(corner: tuple[dict[int, Block], int], _: Device) -> None:
            band, across = corner
            columns = self.block(across, width)
            for top, strip in band.items():
                out.write(self.tile(strip, columns), slots[top : top + len(strip.ids)], across)

        bands = map(strips, range(0, len(left), tall))
        corners = ((band, across) for band in bands for across in range(0, len(self), width))
        threads.each(write, corners, self.backend.by_memory()[0].workers)


def _common_lines(rows: Rows) -> np.ndarray:
    if "lines" not in rows.measured:
        rows.measured["lines"] = products.common_lines(rows.values)
    return rows.measured["lines"]


def placed(block: Block, device: Device, *, right: bool) -> Block:
    """A block that will be used many times, on that side of tiles, moved to where they are computed."""
    block = replace(block, values=products.as_right(block.values)) if right else block
    return block if products.stays_on_host(block.values) else jax.device_put(block, device)


def padded_size(count: int) -> int:
    """The matrix's side for `count` rows: up to 3% more when large, so that fits share compiled code."""
    step = max(128, 1 << max(0, count.bit_length() - 6))
    return max(1, -(-count // step)) * step
