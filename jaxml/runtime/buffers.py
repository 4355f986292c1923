"""Large matrices that are filled tile by tile, and whose memory is given back the moment they are done.

A buffer starts as zeros. The threads of one memory may write different tiles of it at once.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import math
import mmap
import os
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.runtime import compiled, threads
from jaxml.runtime.devices import Device

# A tile is mirrored in bands of this many rows, which stay in a CPU's cache.
_MIRRORED_ROWS = 256


def on(buffer: Buffer, device: Device) -> jax.Array:
    """The buffer as an argument for compiled code, with no copy if it is in the device's memory."""
    with threads.scope(device):
        return jax.device_put(buffer.values, device, may_alias=True)


class HostBuffer:
    """Pages of our own, which XLA reads in place. Its allocator would not ask for huge ones."""

    def __init__(self, shape: tuple[int, int], dtype: Any) -> None:
        count = math.prod(shape)
        size = max(1, count * np.dtype(dtype).itemsize)
        if sys.platform != "linux":  # there the pages of an earlier buffer go only when JAX lets go of them
            gc.collect(0)
        try:
            self._pages = mmap.mmap(
                -1, size, access=mmap.ACCESS_COPY if os.name == "posix" else mmap.ACCESS_WRITE
            )
        except OSError as error:
            raise MemoryError(f"{size} bytes cannot be allocated. Pass a lower memory_budget.") from error
        self._advise("MADV_HUGEPAGE")
        self.values = np.frombuffer(self._pages, dtype, count).reshape(shape)

    def write(self, tile: Any, rows: np.ndarray, column: int) -> None:
        """Puts the tile's first lines in `rows`, from `column` on. What overhangs is dropped."""
        tile = np.asarray(tile)[: len(rows), : self.values.shape[1] - column]
        self.values[rows, column : column + tile.shape[1]] = tile

    def write_mirrored(self, tile: Any, top: int, left: int, size: int) -> None:
        """Puts a tile and its mirror image in the symmetric matrix of the first `size` rows."""
        tile = np.asarray(tile)[: size - top, : size - left]
        across = slice(left, left + tile.shape[1])
        for start in range(0, len(tile), _MIRRORED_ROWS):
            band = tile[start : start + _MIRRORED_ROWS]
            down = slice(top + start, top + start + len(band))
            self.values[down, across] = band
            if top != left or tile.shape[0] != tile.shape[1]:
                self.values[across, down] = band.T

    def release(self) -> None:
        """Drops the pages under any array that JAX still holds, so none may be used afterwards."""
        self._advise("MADV_DONTNEED")
        del self.values

    def _advise(self, advice: str) -> None:
        with contextlib.suppress(AttributeError, OSError):  # not every system takes advice
            self._pages.madvise(getattr(mmap, advice))


class DeviceBuffer:
    """An array on one device. Each write waits, or tiles would pile up there."""

    def __init__(self, shape: tuple[int, int], dtype: Any, device: Device) -> None:
        with threads.scope(device):
            self.values = jnp.zeros(shape, dtype, device=device).block_until_ready()

    def write(self, tile: Any, rows: np.ndarray, column: int) -> None:
        rows = np.concatenate([rows, len(self.values) + np.arange(len(tile) - len(rows))])
        self.values = write(self.values, tile, rows, column).block_until_ready()

    def write_mirrored(self, tile: Any, top: int, left: int, size: int) -> None:
        self.values = write_mirrored(self.values, tile, top, left, size).block_until_ready()

    def release(self) -> None:
        self.values.delete()


Buffer = HostBuffer | DeviceBuffer


@functools.partial(compiled.jit, donate_argnums=0)
def write(matrix: jax.Array, tile: jax.Array, rows: jax.Array, column: int) -> jax.Array:
    return _scatter(matrix, tile, rows, column + jnp.arange(tile.shape[1]))


@functools.partial(compiled.jit, donate_argnums=0)
def write_mirrored(matrix: jax.Array, tile: jax.Array, top: int, left: int, size: int) -> jax.Array:
    rows, columns = top + jnp.arange(len(tile)), left + jnp.arange(tile.shape[1])
    if len(rows) == len(columns):  # a tile on the diagonal is its own mirror image
        tile = jnp.where((top == left) & (rows[:, None] > columns), tile.T, tile)
    rows, columns = (jnp.where(index < size, index, index + len(matrix)) for index in (rows, columns))
    return _scatter(_scatter(matrix, tile, rows, columns), tile.T, columns, rows)


def _scatter(matrix: jax.Array, tile: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """What overhangs the matrix is dropped, where a slice would be moved back."""
    return matrix.at[rows[:, None], columns].set(tile, mode="drop", unique_indices=True)
