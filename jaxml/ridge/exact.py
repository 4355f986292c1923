"""Kernel ridge on all rows: one factor of K + alpha / weights serves the labels that know the same rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.data.labels import Labels
from jaxml.matrices.matrix import KernelMatrix
from jaxml.ridge.examples import unknown_keys
from jaxml.ridge.sampling import patterns
from jaxml.ridge.tiling import Solution, Tiling, label_means
from jaxml.solvers.cholesky import Cholesky, Strip
from jaxml.solvers.leave_out import GroupBlocks, dual_residuals


class Exact:
    """The rows from `starts[0]` on are held out, in groups that begin at `starts`.

    They come last, because the last rows of an inverse need only the last rows of the factor.
    """

    def __init__(
        self,
        matrix: KernelMatrix,
        targets: Labels,
        starts: np.ndarray,
        tiling: Tiling,
        *,
        keep: bool = False,
    ) -> None:
        """`keep` holds on to the kernel's values, for several calls of `solve`."""
        self.matrix, self.targets, self.starts, self.tiling = matrix, targets, starts, tiling
        self._kept: dict[tuple[int, int], Any] | None = {} if keep else None

    def solve(self, alpha: float) -> Solution:
        targets, dtype, count = self.targets, self.tiling.dtype, len(self.targets)
        solution = Solution(
            np.empty((count, targets.n_labels), dtype),
            label_means(targets.class_weights()),
            np.empty((count - self.starts[0], targets.n_labels), dtype),
        )
        pattern = patterns(unknown_keys(targets, np.arange(count)))
        for number in np.unique(pattern):
            self._solve_labels(np.flatnonzero(pattern == number), alpha, solution)
        return solution.checked(self.matrix.diagonal)

    def _solve_labels(self, labels: np.ndarray, alpha: float, into: Solution) -> None:
        tiling, first = self.tiling, self.starts[0]
        weights = self.targets.known_weights(labels[0])
        with np.errstate(divide="ignore", over="ignore"):
            size = max(float(np.abs(self.matrix.diagonal).max()), alpha / (weights.max() or 1))
            ridges = tiling.ridges(alpha / weights, size)
        factor = Cholesky.of(self._tile, ridges, tiling.each)
        inverse = self._inverse_blocks(factor)
        by_label = self.targets.positive.T.tocsr()

        def solve(batch: np.ndarray) -> None:
            given = by_label[batch].toarray()
            strip = tiling.strip(given - into.mean[batch, None].astype(tiling.dtype))
            coef = tiling.columns(factor.backward(factor.forward(strip)), len(weights), len(batch))
            into.held_out[:, batch] = given.T[first:] - dual_residuals(inverse, coef[first:])
            into.coef[:, batch] = coef * (weights > 0)[:, None]

        tiling.each(solve, tiling.batches(labels))

    def _tile(self, i: int, j: int) -> Any:
        matrix, side = self.matrix, self.tiling.side
        if self._kept is not None and (i, j) in self._kept:
            return self._kept[i, j]
        tile = matrix.tile(matrix.block(i * side, side), matrix.block(j * side, side))
        if self._kept is not None:
            self._kept[i, j] = tile
        elif i == j:
            self.tiling.tick(min(side, len(matrix) - i * side))
        return tile

    def _inverse_blocks(self, factor: Cholesky) -> GroupBlocks:
        tiling, count = self.tiling, len(factor.rows)
        identity, zeros = np.eye(tiling.side, dtype=tiling.dtype), np.zeros((tiling.side,) * 2, tiling.dtype)
        strips: dict[int, Strip] = {}

        def invert(i: int) -> None:
            strips[i] = factor.forward([identity, *[zeros] * (count - i - 1)], i)

        tiling.each(invert, range(self.starts[0] // tiling.side, count if len(self.starts) > 1 else 0))
        return GroupBlocks.of(strips, self.starts, tiling.side, tiling.each)
