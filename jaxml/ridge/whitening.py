"""A row's features under landmarks Z: K(x, Z) inv(L)', where L L' = K(Z, Z).

Their products approximate the kernel. Sums are taken of these and not of K(x, Z), whose products square
a condition number that float32 would not survive.
"""

from __future__ import annotations

import contextlib
import threading
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxml.data.checks import Matrix
from jaxml.kernels.rows import squared_lengths
from jaxml.matrices.matrix import KernelMatrix, placed
from jaxml.ridge.tiling import Tiling
from jaxml.runtime.devices import Device
from jaxml.solvers.cholesky import Cholesky, NotPositive, Strip, tile_number

# The diagonal of K(Z, Z) is raised by the first of these, in roundings, which no score shows. If a pivot is
# then within the second of them, the landmarks outnumber the kernel's numerical rank. The jitter grows to the
# second, which keeps the coefficients moderate, and on by that factor after each failure.
_LEAST_JITTER, _JITTER_STEP = 1 / 8, 8


class Whitening:
    def __init__(self, matrix: KernelMatrix, tiles: np.ndarray, tiling: Tiling) -> None:
        """`tiles` are those of L, as `Cholesky.tiles` gives them."""
        self.matrix, self.tiles, self.tiling = matrix, tiles, tiling
        self._placed: dict[Device, Any] = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, matrix: KernelMatrix, tiling: Tiling) -> Whitening:
        """With the rows of `matrix` as the landmarks. The factor is found in float64, whatever the dtype."""
        values, side = matrix.rows.values.astype(np.float64), tiling.side
        wide = replace(matrix, rows=replace(matrix.rows, values=values, norms=squared_lengths(values)))
        eps, size = float(np.finfo(tiling.dtype).eps), float(np.abs(wide.diagonal).max()) or 1.0
        rounding = eps * np.maximum(np.abs(wide.diagonal), eps * size)

        def tile(i: int, j: int) -> Any:
            return wide.tile(wide.block(i * side, side), wide.block(j * side, side))

        jitter = _LEAST_JITTER
        while jitter * eps < _JITTER_STEP * eps**0.5:
            with contextlib.suppress(NotPositive):
                ridges = replace(tiling, dtype=wide.dtype).ridges(jitter * rounding, size)
                factor = Cholesky.of(tile, ridges, tiling.each)
                if jitter > _LEAST_JITTER or (factor.pivots()[: len(wide)] > _JITTER_STEP * rounding).all():
                    return cls(matrix, factor.tiles(tiling.dtype), tiling)
            jitter = max(jitter, 1) * _JITTER_STEP
        raise NotPositive

    def leading(self, tiles: int) -> Whitening:
        """That of the first landmarks. Its features are the first of these."""
        matrix = self.matrix.take(slice(tiles * self.tiling.side))
        return Whitening(matrix, self.tiles[: tile_number(tiles, 0)], self.tiling)

    def features(self, X: Matrix, device: Device) -> list[Strip]:
        """A strip for each `side` rows. The last is padded with copies of a row."""
        matrix, side = self.matrix, self.tiling.side
        rows, (landmarks, factor) = matrix.rows_of(X), self._on(device)
        blocks = (matrix.block(start, side, rows, own=False) for start in range(0, len(rows), side))
        lefts = (placed(block, device, right=False) for block in blocks)
        return [factor.forward(matrix.tile(left, right) for right in landmarks) for left in lefts]

    def coefficients(self, line: Strip) -> Strip:
        """From weights on the features to those on K(x, Z)."""
        return self._on(self.tiling.backend.workers[0])[1].backward(line)

    def _on(self, device: Device) -> tuple[list[Any], Cholesky]:
        with self._lock:
            if device not in self._placed:
                blocks = [placed(block, device, right=True) for block in self.matrix.blocks(self.tiling.side)]
                self._placed[device] = blocks, Cholesky.from_tiles(jax.device_put(list(self.tiles), device))
            return self._placed[device]
