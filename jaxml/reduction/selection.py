"""Every label's representative rows and their weights beta."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxml.matrices.matrix import KernelMatrix
from jaxml.reduction import quotas
from jaxml.reduction.batches import Batcher, Classes
from jaxml.runtime import threads
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick, no_tick

_SIGNS = np.array([-1, 1], np.int8)


class Kept(NamedTuple):
    """One label's representatives."""

    rows: np.ndarray  # in rising order
    beta: np.ndarray  # float64; each class's add up to its weight
    residual: float  # no dropped row's squared distance to the hull of its class's kept rows is larger
    proxy: np.ndarray | None  # for each known row, the kept row that takes most of its weight


@dataclass(frozen=True)
class Selector:
    """Reduces labels over one set of rows."""

    matrix: KernelMatrix
    batcher: Batcher
    bytes: int  # what it needs

    @classmethod
    def within(
        cls,
        allowed: int,
        matrix: KernelMatrix,
        labels: int,
        block_size: int,
        epsilon: float | None,
        proxies: bool,
    ) -> Selector:
        """The fastest selector within `allowed` bytes, or else the smallest."""
        matrix, side = matrix.within(allowed), -(-block_size // 32) * 32
        batcher = Batcher(side, *matrix.backend.layout.hull_batch, epsilon, proxies)
        while True:
            needed = replace(matrix, tile_side=max(matrix.tile_side, side)).scratch_bytes
            needed += matrix.backend.sharing * batcher.bytes(2 * labels, matrix.dtype.itemsize)
            if needed <= allowed or batcher.lanes == matrix.backend.sharing == 1:
                return cls(matrix, batcher, needed)
            if batcher.lanes > 1:
                batcher = replace(batcher, depth=max(1, batcher.depth // 2), lanes=batcher.lanes // 2)
            else:
                matrix = matrix.on(matrix.backend.halved())

    def select(
        self,
        blocks: Sequence[np.ndarray],
        signs: Sequence[np.ndarray],
        weights: np.ndarray,
        allowance: np.ndarray | None,
        tick: Tick = no_tick,
    ) -> list[Kept]:
        """At most `allowance[i]` rows, 2 or more, for label i. Ticks count rows."""
        order = np.concatenate(blocks)
        starts = np.cumsum([0, *map(len, blocks[:-1])])
        counts = np.array(
            [np.add.reduceat(y[order] == _SIGNS[:, None], starts, axis=1, dtype=np.int32) for y in signs]
        )
        if allowance is None:
            return self._sweep(blocks, signs, weights, counts, tick)
        shares = quotas.of_classes(counts.sum(axis=2), allowance)
        quota = np.array([list(map(quotas.of_blocks, *label)) for label in zip(counts, shares, strict=True)])
        kept = self._sweep(blocks, signs, weights, quota, tick)
        for label in np.flatnonzero((quota.sum(axis=2) > shares).any(axis=1)).tolist():
            kept[label] = self._shrink(kept[label], order, signs[label], shares[label])
            tick(0)
        return kept

    def _shrink(self, kept: Kept, order: np.ndarray, signs: np.ndarray, shares: np.ndarray) -> Kept:
        """With more blocks than places, the rows that were kept form new blocks and are reduced in turn."""
        while True:
            weights = np.zeros(len(signs))
            weights[kept.rows] = kept.beta
            left = order[weights[order] > 0]
            classes = [left[signs[left] == sign] for sign in _SIGNS]
            if all(len(rows) <= share for rows, share in zip(classes, shares, strict=True)):
                return kept
            side = self.batcher.side
            blocks = [b for rows in classes if len(rows) for b in np.array_split(rows, -(-len(rows) // side))]
            counts = np.array([[len(b) * (signs[b[0]] == sign) for b in blocks] for sign in _SIGNS])
            quota = np.array([list(map(quotas.of_blocks, counts, shares))])
            (fewer,) = self._sweep(blocks, [signs], weights, quota, no_tick)
            # The distances of the two reductions add up, by the triangle inequality.
            residual = float(np.sqrt(kept.residual) + np.sqrt(fewer.residual)) ** 2
            proxy = None if fewer.proxy is None else fewer.proxy[kept.proxy]
            kept = Kept(fewer.rows, fewer.beta, residual, proxy)

    def _sweep(
        self,
        blocks: Sequence[np.ndarray],
        signs: Sequence[np.ndarray],
        weights: np.ndarray,
        quota: np.ndarray,
        tick: Tick,
    ) -> list[Kept]:
        """One pass over the blocks. `quota` is (labels, 2, blocks)."""
        depth, count = self.batcher.depth, len(weights)
        found: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in signs]
        residuals = np.zeros((len(blocks), len(signs)))
        proxies = [np.arange(count, dtype=np.int32) if self.batcher.proxies else None for _ in signs]

        def reduce(start: int, device: Device) -> None:
            stack = blocks[start : start + depth]
            index, label, classes = self._classes(stack, signs, quota[:, :, start : start + depth])
            parts = [self.matrix.alone(device).take(block) for block in stack]
            hulls = self.batcher.reduce(parts, weights[index], classes)
            np.maximum.at(residuals[start], label, hulls.residual)
            for own, piece in zip(
                found, _by_label(hulls.beta, hulls.beta > 0, label, index, classes, len(signs)), strict=True
            ):
                own.append(piece)
            if self.batcher.proxies:
                named = index[classes.block[:, None], hulls.proxy]
                pieces = _by_label(named, classes.members, label, index, classes, len(signs))
                for proxy, (rows, vertices) in zip(proxies, pieces, strict=True):
                    proxy[rows] = vertices  # type: ignore[index]
            tick(sum(map(len, stack)))

        threads.each(reduce, range(0, len(blocks), depth), self.matrix.backend.workers)
        kept = []
        for own, residual, proxy in zip(found, residuals.max(axis=0), proxies, strict=True):
            rows, beta = map(np.concatenate, zip(*own, strict=True))
            order = np.argsort(rows)
            kept.append(Kept(rows[order], beta[order], float(residual), proxy))
            own.clear()
        return kept

    def _classes(
        self, stack: Sequence[np.ndarray], signs: Sequence[np.ndarray], quota: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Classes]:
        """The stack's rows as a padded table, and its classes that have a quota, with their labels."""
        columns = np.arange(self.batcher.side)
        index = np.array([block.take(columns, mode="clip") for block in stack], np.int32)
        real = columns < np.array([len(block) for block in stack])[:, None]
        label, sign, block = np.nonzero(quota)
        members = (np.array([y[index] for y in signs]) * real)[label, block] == _SIGNS[sign, None]
        return (
            index,
            label,
            Classes(block.astype(np.int32), members, quota[label, sign, block].astype(np.int32)),
        )


def _by_label(
    values: np.ndarray, where: np.ndarray, label: np.ndarray, index: np.ndarray, classes: Classes, labels: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each label's rows and values `where` given, from a table with a line for each class in label order."""
    which, column = np.divmod(np.flatnonzero(where), where.shape[1])
    ends = np.searchsorted(label[which], np.arange(1, labels))
    parts = index[classes.block[which], column], values[which, column]
    return zip(*(np.split(part, ends) for part in parts), strict=True)
