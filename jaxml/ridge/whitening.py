"""A row's features under landmarks Z: K(x, Z) inv(L)', where L L' = K(Z, Z).

Their products approximate the kernel. Sums are taken of these and not of K(x, Z), whose products square
a condition number that float32 would not survive.
"""

from __future__ import annotations

import contextlib
import threading
from typing import Any

import jax
import numpy as np

from jaxml.inputs import Features
from jaxml.matrices.matrix import KernelMatrix, placed
from jaxml.ridge.tiling import Tiling
from jaxml.runtime.devices import Device
from jaxml.solvers.cholesky import Cholesky, NotPositive, Strip

# Landmarks that repeat, or outnumber the kernel's rank, make K(Z, Z) singular. Its diagonal is raised by
# this many roundings, and by this factor again after each failure, up to about the root of a rounding.
_JITTER_STEP = 8


class Whitening:
    def __init__(self, matrix: KernelMatrix, factor: Cholesky, tiling: Tiling) -> None:
        self.matrix, self.factor, self.tiling = matrix, factor, tiling
        self._placed: dict[Device, Any] = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, matrix: KernelMatrix, tiling: Tiling) -> Whitening:
        """With the rows of `matrix` as the landmarks."""
        side, eps = tiling.side, float(np.finfo(tiling.dtype).eps)
        diagonal = np.abs(matrix.diagonal).astype(np.float64)
        size = float(diagonal.max()) or 1.0

        def tile(i: int, j: int) -> Any:
            return matrix.tile(matrix.block(i * side, side), matrix.block(j * side, side))

        jitter = eps
        while jitter < 2 * eps**0.5:
            jitter *= _JITTER_STEP
            ridges = tiling.ridges(jitter * np.maximum(diagonal, eps * size), size)
            with contextlib.suppress(NotPositive):
                return cls(matrix, Cholesky.of(tile, ridges, tiling.each), tiling)
        raise NotPositive

    def leading(self, tiles: int) -> Whitening:
        """That of the first landmarks. Its features are the first of these."""
        matrix = self.matrix.take(slice(tiles * self.tiling.side))
        return Whitening(matrix, self.factor.leading(tiles), self.tiling)

    def features(self, X: Features, device: Device) -> list[Strip]:
        """A strip for each `side` rows. The last is padded with copies of a row."""
        matrix, side = self.matrix, self.tiling.side
        rows, (landmarks, factor) = matrix.rows_of(X), self._on(device)
        blocks = (matrix.block(start, side, rows, own=False) for start in range(0, len(rows), side))
        lefts = (placed(block, device, right=False) for block in blocks)
        return [factor.forward(matrix.tile(left, right) for right in landmarks) for left in lefts]

    def _on(self, device: Device) -> tuple[list[Any], Cholesky]:
        with self._lock:
            if device not in self._placed:
                blocks = [placed(block, device, right=True) for block in self.matrix.blocks(self.tiling.side)]
                self._placed[device] = blocks, Cholesky(jax.device_put(self.factor.rows, device))
            return self._placed[device]
