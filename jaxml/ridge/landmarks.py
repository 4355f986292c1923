"""Ridge regression on the landmarks' features. Its time is linear in the rows, and its memory constant."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import jax
import numpy as np

from jaxml.data.labels import Labels
from jaxml.ridge.examples import Examples
from jaxml.ridge.sums import Accumulator, Sums
from jaxml.ridge.tiling import Solution, label_means
from jaxml.ridge.whitening import Whitening
from jaxml.runtime import threads
from jaxml.runtime.devices import Device
from jaxml.solvers.cholesky import Cholesky, Strip, sum_of_products, tile_number
from jaxml.solvers.leave_out import GroupBlocks, primal_residuals

# A thread multiplies this many strips before it adds to the shared sums. More take more scratch.
STRIPS_AT_ONCE = 4


@dataclass(frozen=True)
class Landmarks:
    """Some of the rows that are in `sums` are held out, in groups that begin at `starts`."""

    whitening: Whitening
    sums: Sums
    features: list[Strip]  # of the held-out rows
    targets: Labels  # theirs
    starts: np.ndarray

    @classmethod
    def of(
        cls,
        whitening: Whitening,
        pattern: np.ndarray,
        held: Examples,
        starts: np.ndarray,
        added: np.ndarray | bool = True,
        others: Iterable[Examples] = (),
    ) -> Landmarks:
        """One pass, shared among the devices. It sums `others`, and the `held` rows that `added` marks."""
        tiling = whitening.tiling
        sums = Accumulator(pattern, tiling.count(len(whitening.matrix)), tiling)
        size = STRIPS_AT_ONCE * tiling.side
        kept: dict[int, list[Strip]] = {}

        def add(item: tuple[int | None, Examples], device: Device) -> None:
            number, part = item
            strips = whitening.features(part.X, device)
            sums.add(strips, part.targets, device)
            if number is not None:
                kept[number] = jax.device_put(strips, tiling.backend.workers[0])
            tiling.tick(len(part))

        def items() -> Iterable[tuple[int | None, Examples]]:
            weighed = replace(held.targets, weights=held.targets.weights * added)
            yield from enumerate(replace(held, targets=weighed).split(size))
            yield from ((None, part) for block in others for part in block.split(size))

        threads.each(add, items(), tiling.backend.workers)
        features = [strip for number in sorted(kept) for strip in kept[number]]
        return cls(whitening, sums.result(), features, held.targets, starts)

    def only(self, labels: np.ndarray, tiles: int, starts: np.ndarray) -> Landmarks:
        """The smaller problem of some labels, the first landmarks and the first held-out groups."""
        features = [strip[:tiles] for strip in self.features[: self.whitening.tiling.count(starts[-1])]]
        targets = self.targets.take(slice(starts[-1])).select(labels)
        return Landmarks(
            self.whitening.leading(tiles), self.sums.only(labels, tiles), features, targets, starts
        )

    def solve(self, alpha: float) -> Solution:
        matrix, pattern = self.whitening.matrix, self.sums.pattern
        solution = Solution(
            np.empty((len(matrix), len(pattern)), matrix.dtype),
            label_means(self.sums.class_weights),
            np.empty((len(self.targets), len(pattern)), matrix.dtype),
        )
        for number in np.unique(pattern):
            self._solve_labels(np.flatnonzero(pattern == number), alpha, solution)
        return solution.checked(matrix.diagonal)

    def _solve_labels(self, labels: np.ndarray, alpha: float, into: Solution) -> None:
        tiling, sums, number = self.whitening.tiling, self.sums, self.sums.pattern[labels[0]]
        with np.errstate(over="ignore"):
            ridges = np.full((len(sums.total), tiling.side), alpha, tiling.dtype)

        def tile(i: int, j: int) -> np.ndarray:
            with np.errstate(over="ignore"):
                return sums.gram[number, tile_number(i, j)].astype(tiling.dtype)

        factor = Cholesky.of(tile, ridges, tiling.each)
        hat, weights = self._hat_blocks(factor), self.targets.known_weights(labels[0])
        by_label = self.targets.positive.T.tocsr()

        def solve(batch: np.ndarray) -> None:
            mean, given = into.mean[batch], by_label[batch].toarray().T
            centred = sums.cross[:, batch] - mean[:, None] * sums.total[:, number, None]
            line = factor.backward(factor.forward(tiling.strip(np.hstack(centred))))
            into.coef[:, batch] = tiling.columns(
                self.whitening.coefficients(line), len(into.coef), len(batch)
            )
            if self.features:
                parts = [sum_of_products(zip(line, strip, strict=True)) for strip in self.features]
                residuals = given - mean.astype(tiling.dtype) - tiling.columns(parts, len(given), len(batch))
                into.held_out[:, batch] = given - primal_residuals(hat, residuals, weights)

        tiling.each(solve, tiling.batches(labels))

    def _hat_blocks(self, factor: Cholesky) -> GroupBlocks:
        tiling = self.whitening.tiling
        strips: dict[int, Strip] = {}

        def substitute(i: int) -> None:
            strips[i] = factor.forward(self.features[i])

        tiling.each(substitute, range(len(self.features)))
        return GroupBlocks.of(strips, self.starts, tiling.side, tiling.each)
