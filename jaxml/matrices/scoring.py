"""`kernel(X, vectors) @ coef` for a trained `Expansion`, in JAX."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from jaxml.data.checks import Matrix
from jaxml.matrices.matrix import KernelMatrix, padded_size, placed
from jaxml.matrices.tiles import Block
from jaxml.model.expansion import Expansion
from jaxml.model.scorer import FEW_ROWS
from jaxml.runtime import memory, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import Device

# A tile with fewer rows than this would be mostly padding.
_LEAST_TALL = 32
# The lowest tile that a CPU fills without padding, above those for a few rows.
LOWEST_FULL_TILE = 112
# The blocks of vectors and coefficients that scoring has left on devices, for later calls.
_placed: WeakKeyDictionary[Expansion, dict[Any, list[tuple[Block, Any]]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class KernelTiles:
    """The engine that scores a kernel expansion in tiles, on a backend's devices."""

    backend: Backend
    reserved: int = 0  # the bytes of the budget that the caller holds

    def kernel_products(self, expansion: Expansion, X: Matrix) -> np.ndarray:
        backend, processes, count = self.backend, self.backend.processes, X.shape[0]
        if processes.size == 1:
            return _in_tiles(expansion, X, backend, self.reserved)
        processes.require_same({"X": X, "the model": (expansion.support, expansion.coef, expansion.bias)})
        first, end = (count * rank // processes.size for rank in (processes.rank, processes.rank + 1))
        return np.concatenate(processes.gather(_in_tiles(expansion, X[first:end], backend, self.reserved)))


def kernel_row(expansion: Expansion, x: Matrix, backend: Backend) -> np.ndarray:
    """Return the kernel's value between one row and each vector."""
    matrix = KernelMatrix.over(expansion, backend).within(backend.budget)
    with threads.scope(backend.workers[0]):
        row = matrix.block(0, 1, matrix.rows_of(x), own=False)
        values = [matrix.tile(row, block) for block in matrix.blocks(matrix.side(len(matrix)))]
    return np.hstack(values)[0, : len(matrix)]


def _in_tiles(expansion: Expansion, X: Matrix, backend: Backend, reserved: int) -> np.ndarray:
    coef, budget = np.asarray(expansion.coef), backend.budget
    out = np.empty((X.shape[0], coef.shape[1]), expansion.dtype)
    if not len(out):
        return out
    matrix = KernelMatrix.over(expansion, backend).within(budget)
    workers, width = matrix.backend.workers, matrix.side(len(matrix))
    # Each worker also holds a block's coefficients and products, and its rows while they are centred.
    row_bytes = 2 * coef[0].nbytes + 16 * (X.size // len(out) + 1)
    tallest = min(matrix.tile_side, budget // 4 // (matrix.backend.sharing * row_bytes))
    tallest = matrix.side(tallest) if tallest >= _LEAST_TALL else FEW_ROWS
    share = max(-(-len(out) // len(workers)), min(len(out), LOWEST_FULL_TILE))
    height = min(tallest, matrix.side(share))
    own = height * row_bytes + 3 * width * coef[0].nbytes
    needed = reserved + matrix.scratch_bytes + matrix.backend.sharing * own
    memory.require("Prediction", needed, budget)
    starts, kept = range(0, len(out), height), {}
    if needed + padded_size(len(matrix)) * (expansion.rows.bytes_per_row + coef[0].nbytes) <= budget:
        kept = {device: _kept(expansion, matrix, width, device) for device in workers[: len(starts)]}

    def fill(start: int, device: Device) -> None:
        rows = matrix.rows_of(X[start : start + height])
        block = matrix.block(0, height, rows, own=False)
        block = block if width >= len(matrix) else placed(block, device, right=False)
        terms: Iterable[tuple[Block, Any]] = kept.get(device) or _terms(matrix, coef, width, device)
        out[start : start + height] = matrix.times(block, terms)[: len(rows)]

    threads.each(fill, starts, workers)
    return out


def _kept(expansion: Expansion, matrix: KernelMatrix, width: int, device: Device) -> list[tuple[Block, Any]]:
    known, key = _placed.setdefault(expansion, {}), (device, width, matrix.backend.layout)
    if key not in known:
        with threads.scope(device):
            known[key] = list(_terms(matrix, np.asarray(expansion.coef), width, device))
    return known[key]


def _terms(matrix: KernelMatrix, coef: np.ndarray, width: int, device: Device) -> Iterator[tuple[Block, Any]]:
    """Yield each block of vectors with its coefficients, which are zero where the block is padded."""
    for start in range(0, len(coef), width):
        part = coef[start : start + width]
        part = np.pad(part, ((0, width - len(part)), (0, 0)))
        yield placed(matrix.block(start, width), device, right=True), jax.device_put(part, device)
