"""Every label's representative rows and their weights beta."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxml import workers
from jaxml.devices import Device
from jaxml.kernels.engine import Engine
from jaxml.kernels.rows import Rows
from jaxml.progress import Tick, no_tick
from jaxml.reduction import quotas
from jaxml.reduction.batches import Batcher, Classes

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

    engine: Engine
    batcher: Batcher
    rows: Rows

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
        for label in np.flatnonzero((quota.sum(axis=2) > shares).any(axis=1)):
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
        depth, side = self.batcher.depth, self.batcher.side
        found: list[tuple[np.ndarray, ...]] = []
        proxy = (
            np.tile(np.arange(len(weights), dtype=np.int32), (len(signs), 1))
            if self.batcher.proxies
            else None
        )

        def reduce(start: int, device: Device) -> None:
            stack = blocks[start : start + depth]
            index = np.array([block.take(np.arange(side), mode="clip") for block in stack])
            real = np.arange(side) < np.array([len(block) for block in stack])[:, None]
            label, sign, block = np.nonzero(quota[:, :, start : start + depth])
            members = (np.array([y[index] for y in signs]) * real)[label, block] == _SIGNS[sign, None]
            classes = Classes(
                block.astype(np.int32), members, quota[label, sign, start + block].astype(np.int32)
            )
            sizes = members.sum(axis=1)
            cut = sizes > (classes.quota if self.batcher.epsilon is None else 1)
            which, column = np.nonzero(members[~cut])
            rows = index[block[~cut][which], column]
            found.append((label[~cut][which], rows, weights[rows], np.zeros(len(rows))))
            if cut.any():
                label, block = label[cut], block[cut]
                parts = [self.rows.take(block) for block in stack]
                hulls = self.batcher.reduce(
                    self.engine.alone(device), parts, weights[index], classes.take(cut)
                )
                which, column = np.nonzero(hulls.beta)
                found.append(
                    (
                        label[which],
                        index[block[which], column],
                        hulls.beta[which, column],
                        hulls.residual[which],
                    )
                )
                if proxy is not None:
                    which, column = np.nonzero(members[cut])
                    proxy[label[which], index[block[which], column]] = index[
                        block[which], hulls.proxy[which, column]
                    ]
            tick(int(real.sum()))

        workers.each(reduce, range(0, len(blocks), depth), self.engine.seats)
        label, rows, beta, residual = map(np.concatenate, zip(*found, strict=True))
        by_label = np.split(
            np.argsort(label * len(weights) + rows), np.cumsum(np.bincount(label, minlength=len(signs)))[:-1]
        )
        return [
            Kept(
                rows[own], beta[own], float(residual[own].max(initial=0)), None if proxy is None else proxy[i]
            )
            for i, own in enumerate(by_label)
        ]
