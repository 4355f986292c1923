"""Kernel matrices and their products, computed tile by tile in bounded memory."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.kernels.functions import Custom, Kernel, Precomputed, ProductKernel
from jaxml.matrices import tiles
from jaxml.matrices.products import SPARSE_TERMS, HostSparse, NonZeros, facing
from jaxml.matrices.rows import Rows, overflow
from jaxml.matrices.tiles import Block
from jaxml.runtime import compiling, devices, threads
from jaxml.runtime.devices import Device
from jaxml.runtime.memory import aligned_zeros

# A tile exists this many times over at its peak: products (sparse ones with indices) and values.
_TILE_COPIES = 5
# A tile's side. Larger tiles cost fewer calls; on a CPU they also have to stay in the cache.
_HOST_TILE, _DEVICE_TILE, _SMALLEST_TILE = 1008, 4096, 32
# Up to this many features, XLA's library of CPU kernels forms products faster than its default code.
_NARROW_FEATURES = 256
# The height of the second, flat shape of tile. Each further shape would be another compilation.
_FEW_ROWS = 200
# A tile is mirrored in bands of this many rows, which stay in a CPU's cache.
_MIRRORED_ROWS = 256
# Tiles get at most this share of a budget, and on the host at most this many bytes over all cores.
_TILE_SHARE, _MOST_HOST_BYTES = 0.125, 2**29


@dataclass(frozen=True)
class Engine:
    """Computes one kernel on some seats: a seat is a thread and the device that it drives."""

    kernel: Kernel
    seats: tuple[Device, ...]
    tile: int  # rows on a tile's side
    on_host: bool  # the device shares the host's memory, so SciPy and NumPy can work beside it

    def alone(self, device: Device) -> Engine:
        """The engine for work that already has a thread of its own."""
        return replace(self, seats=(device,))

    @property
    def sharing(self) -> int:
        """How many seats draw on the same memory."""
        return len(self.seats) if self.on_host else 1

    def scratch_bytes(self, rows: Rows) -> int:
        """What computing tiles needs at its peak."""
        return self.sharing * self._seat_bytes(rows)

    def _seat_bytes(self, rows: Rows) -> int:
        item = rows.norms.itemsize
        size = _TILE_COPIES * item * self.tile**2
        if isinstance(self.kernel, Precomputed):
            return size
        if not isinstance(self.kernel, ProductKernel):
            terms = self.tile * rows.values.shape[1]
            size += item * max(terms, min(self.tile * terms, tiles.TERMS_AT_ONCE))
        elif rows.multiply_sparse and not self.on_host:
            size += item * (2 * self.tile * rows.values.shape[1] + SPARSE_TERMS)
        return size + 4 * self.tile * rows.bytes_per_row  # two blocks, each on the host and the device

    def side(self, count: int) -> int:
        """The block size that covers `count` rows evenly, from few enough sizes to reuse compiled code."""
        even = -(-count // max(1, -(-count // self.tile)))
        if even <= 16:
            return 1 if count == 1 else 16
        # On the host a side is an odd multiple of 16, or transposing a tile would thrash the cache.
        short = 16 if self.on_host else 0
        return min(self.tile, -(-(even + short) // 128) * 128 - short)

    def _skips_zeros(self, values: sparse.csr_array) -> bool:
        return self.on_host and isinstance(self.kernel, ProductKernel) and HostSparse.pays(values)

    def block(self, rows: Rows, start: int, size: int, *, named: bool) -> Block:
        """`size` rows from `start`, padded by repeating the last, since a kernel may be NaN at zero."""
        index = rows.index.take(np.arange(start, start + size), mode="clip")
        ids = replace(rows, index=index).ids if named else np.full(size, -1, np.int32)
        if isinstance(self.kernel, Precomputed):
            return Block((rows.values, index), rows.norms[:1], ids)
        values = rows.values[index]
        if sparse.issparse(values) and not rows.multiply_sparse:
            values = HostSparse(values) if self._skips_zeros(rows.values) else values.toarray()
        elif sparse.issparse(values) and not self.on_host:
            values = NonZeros.of(values)
        return Block(values, rows.norms[index], ids)

    def blocks(self, rows: Rows, size: int, *, named: bool) -> Iterator[Block]:
        return (self.block(rows, start, size, named=named) for start in range(0, len(rows), size))

    def place(self, block: Block, device: Device) -> Block:
        """Moves a block that will be used many times to where its tiles are computed.

        On the host it can then stand only on the right of a tile.
        """
        if isinstance(block.values, HostSparse):
            block = replace(block, values=block.values.right)
        stays = isinstance(self.kernel, Precomputed) or sparse.issparse(block.values)
        return block if stays else jax.device_put(block, device)

    def operands(self, left: Block, right: Block) -> tuple[Kernel, Block, Block, Any]:
        """The arguments of a tile function. Precomputed values and SciPy's products are formed here."""
        threads.checkpoint()
        if isinstance(self.kernel, Precomputed):
            (matrix, rows), (_, columns) = left.values, right.values
            given = matrix[np.ix_(rows, columns)]
        elif sparse.issparse(left.values):
            given = left.values @ right.values.T
        else:
            forms = facing(left.values, right.values)
            return self.kernel, replace(left, values=forms[0]), replace(right, values=forms[1]), None
        given = (given.toarray() if sparse.issparse(given) else given).astype(left.norms.dtype, copy=False)
        return self.kernel, replace(left, values=None), replace(right, values=None), given

    def values(self, left: Block, right: Block) -> Any:
        """One tile."""
        operands = self.operands(left, right)
        if isinstance(self.kernel, Precomputed):
            return operands[-1]
        narrow = left.values.shape[1] <= _NARROW_FEATURES
        values = compiling.jit(tiles.evaluate, self.seats[0], library=narrow)(*operands)
        # A built-in kernel is finite wherever its diagonal is. Nothing is known of the user's own.
        if isinstance(self.kernel, Custom) and not np.isfinite(values).all():
            raise overflow(values.dtype)
        return values

    def diagonal(self, rows: Rows) -> np.ndarray:
        """The kernel of each row with itself."""
        if isinstance(self.kernel, Precomputed):
            return np.asarray(rows.values[rows.index, rows.index]).astype(rows.norms.dtype)
        if isinstance(self.kernel, ProductKernel):
            with np.errstate(all="ignore"):
                norms = rows.norms[rows.index]
                return self.kernel.from_products(norms, norms, norms)  # type: ignore[return-value, arg-type]
        with threads.scope(self.seats[0]):
            blocks = self.blocks(rows, self.side(len(rows)), named=False)
            parts = [np.asarray(tiles.diagonal(self.kernel, block.values)) for block in blocks]
        return np.concatenate(parts)[: len(rows)]

    def zeros(self, shape: tuple[int, int], dtype: Any) -> Any:
        """Room for kernel values: a NumPy array on the host, else an array on the first seat's device."""
        if self.on_host:
            gc.collect(0)  # JAX may still hold the room that this one replaces
            return aligned_zeros(shape, dtype)
        with threads.scope(self.seats[0]):
            return jnp.zeros(shape, dtype, device=self.seats[0])

    def matrix(self, matrix: Any, rows: Rows) -> Any:
        """Fills the top left of `matrix`, made by `zeros`, with the kernel of `rows` with themselves."""
        if not self.on_host:
            return self.fill(matrix, np.arange(len(rows)), rows, rows, named=True)
        count, side = len(rows), self.side(len(matrix))

        def fill(start: int, device: Device) -> None:
            right = self.block(rows, start, side, named=True)
            for other in range(0, start + 1, side):
                left = right if other == start else self.block(rows, other, side, named=True)
                put_mirrored(matrix[:count, :count], self.values(left, right), other, start)

        threads.each(fill, range(0, count, side)[::-1], self.seats)
        return matrix

    def fill(self, out: Any, slots: np.ndarray, left: Rows, right: Rows, *, named: bool) -> Any:
        """Writes the kernel of `left` with `right` to rows `slots` of `out`, consuming a device array."""
        width, in_place = self.side(out.shape[1]), isinstance(out, np.ndarray)

        tall = self.side(len(out))
        flat = min(tall, self.side(_FEW_ROWS)) if self.on_host else tall

        def strips(first: int) -> dict[int, Block]:
            """The next `tall` rows by their tops, in flat strips if a tall one would be mostly unused."""
            end = min(first + tall, len(left))
            height = tall if end - first > tall - flat else flat
            return {top: self.block(left, top, height, named=named) for top in range(first, end, height)}

        def write(corner: tuple[dict[int, Block], int], device: Device) -> None:
            nonlocal out
            across = corner[1]
            columns, count = self.block(right, across, width, named=named), min(width, len(right) - across)
            for top, strip in corner[0].items():
                values, into = self.values(strip, columns), slots[top : top + len(strip.ids)]
                if in_place:
                    out[into, across : across + count] = np.asarray(values)[: len(into), :count]
                else:
                    into = np.concatenate([into, len(out) + np.arange(tall - len(into))])
                    out = tiles.write(out, values, into, across).block_until_ready()  # or tiles pile up

        bands = map(strips, range(0, len(left), tall))
        corners = ((band, across) for band in bands for across in range(0, len(right), width))
        threads.each(write, corners, self.seats if in_place else [out.device])
        return out

    def times(self, left: Block, terms: Iterable[tuple[Block, Any]]) -> Any:
        """The sum of kernel(left, block) @ coef over one or more terms. On the host coef may be sparse."""
        add_product, total = compiling.jit(tiles.add_product, self.seats[0], library=True), None
        for block, coef in terms:
            if total is None:
                total = np.zeros((len(left.ids), coef.shape[1]), coef.dtype)
            if sparse.issparse(coef):
                total += np.asarray(self.values(left, block)) @ coef
            else:  # it waits, or queued calls would pile up, each with its blocks
                total = add_product(total, coef, *self.operands(left, block)).block_until_ready()
        return np.asarray(total)


def engine_within(budget: int, kernel: Kernel, rows: Rows, chosen: Sequence[Device]) -> Engine:
    """The engine with the most threads, and then the largest tiles, that leaves most of `budget` free."""
    on_host = devices.on_host(chosen[0])
    engine = Engine(kernel, devices.seats(chosen), _HOST_TILE if on_host else _DEVICE_TILE, on_host)
    allowed = min(_TILE_SHARE * budget, _MOST_HOST_BYTES if on_host else budget)
    while engine.scratch_bytes(rows) > allowed and engine.tile > _SMALLEST_TILE:
        engine = replace(engine, tile=engine.tile // 2)
    while engine.scratch_bytes(rows) > allowed and engine.sharing > 1:
        engine = replace(engine, seats=engine.seats[: len(engine.seats) // 2])
    return engine


def padded_size(count: int) -> int:
    """The matrix's side for `count` rows: up to 3% more when large, so that fits share compiled code."""
    step = max(128, 1 << max(0, count.bit_length() - 6))
    return max(1, -(-count // step)) * step


def put_mirrored(matrix: np.ndarray, tile: Any, top: int, left: int) -> None:
    """Writes a tile and its mirror image into a symmetric matrix. What overhangs the matrix is dropped."""
    tile = np.asarray(tile)[: len(matrix) - top, : len(matrix) - left]
    across = slice(left, left + tile.shape[1])
    for start in range(0, len(tile), _MIRRORED_ROWS):
        band = tile[start : start + _MIRRORED_ROWS]
        down = slice(top + start, top + start + len(band))
        matrix[down, across] = band
        if top != left or tile.shape[0] != tile.shape[1]:
            matrix[across, down] = band.T
