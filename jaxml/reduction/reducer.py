"""Selecting every label's representative rows and their weights beta."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from jaxml.errors import InputError, Message, Option
from jaxml.matrices.matrix import KernelMatrix
from jaxml.reduction import quotas, split
from jaxml.reduction.batches import Batcher, Classes
from jaxml.runtime import compiled, memory, threads
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick, no_tick

T = TypeVar("T")

_BEYOND_ANY_MACHINE = 2**50
# What a kept row costs (its position, beta and sign), and a label's bookkeeping for one block.
_BYTES_PER_KEPT_ROW, _BYTES_PER_BLOCK = 16, 400
_SIGNS = np.array([-1, 1], np.int8)


class Kept(NamedTuple):
    """One label's representatives."""

    rows: np.ndarray  # in rising order
    beta: np.ndarray  # float64; each class's add up to its weight
    residual: float  # no dropped row's squared distance to the hull of its class's kept rows is larger
    proxy: np.ndarray | None  # for each known row, the kept row that takes most of its weight


@dataclass(frozen=True, kw_only=True)
class ReductionSettings:
    """The settings of `ExtremePoints`, which checks and documents them."""

    epsilon: float | None = None
    keep: float | None = None
    max_rows: int | None = None
    group_size: int = 500
    block_size: int = 300
    polish: bool = False

    def allowance(self, signs: Sequence[np.ndarray]) -> np.ndarray:
        """Return the most rows that each label may keep. Each of its classes needs at least one."""
        known = np.array([np.count_nonzero(y) for y in signs])
        if self.keep is not None:
            # The nudge keeps 0.29 of 100 rows from rounding down to 28.
            return np.minimum(known, np.maximum(2, (self.keep * known * (1 + 1e-12)).astype(np.int64)))
        return np.minimum(known, min(self.max_rows or known.max(), known.max()))


class Reducer:
    """Selects representatives. It plans its memory when it is made, so that a small budget fails early."""

    def __init__(
        self, matrix: KernelMatrix, settings: ReductionSettings, signs: Sequence[np.ndarray], held: int
    ) -> None:
        """`signs` has a vector for each label, and the caller holds `held` bytes."""
        self.settings, self.signs, self.allowance = settings, signs, settings.allowance(signs)
        rows, labels, budget = len(matrix), len(signs), matrix.backend.budget
        largest = split.largest_block(rows, settings.group_size, settings.block_size)
        self.result_bytes = (
            _BYTES_PER_KEPT_ROW * int(self.allowance.sum()) + 4 * settings.polish * rows * labels
        )
        held += self.result_bytes + _BYTES_PER_BLOCK * labels * (2 * rows // largest + 1) + 64 * rows
        matrix, side = matrix.within(budget - held), -(-largest // 32) * 32
        batcher = Batcher(side, *matrix.backend.layout.hull_batch, settings.epsilon, settings.polish)
        while True:
            needed = held + replace(matrix, tile_side=max(matrix.tile_side, side)).scratch_bytes
            needed += matrix.backend.sharing * batcher.bytes(2 * labels, matrix.dtype.itemsize)
            if needed <= budget:
                break
            if batcher.lanes > 1:
                batcher = replace(batcher, depth=max(1, batcher.depth // 2), lanes=batcher.lanes // 2)
            elif matrix.backend.sharing > 1:
                matrix = matrix.on(matrix.backend.halved())
            else:
                raise memory.too_small("Reducing", needed, budget)
        self.matrix, self.batcher = matrix, batcher

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        return split.blocks(self.matrix, self.settings.group_size, self.settings.block_size)

    @compiled.phase("reduction")
    def select(self, weights: np.ndarray, tick: Tick) -> list[Kept]:
        """Return each label's representatives, as positions in the matrix. Ticks count rows."""
        blocks, signs = self.blocks, self.signs
        order = np.concatenate(blocks)
        starts = np.cumsum([0, *map(len, blocks[:-1])])
        counts = np.array(
            [np.add.reduceat(y[order] == _SIGNS[:, None], starts, axis=1, dtype=np.int32) for y in signs]
        )
        if self.settings.epsilon is not None:
            return self._sweep(blocks, signs, weights, counts, tick)
        shares = quotas.of_classes(counts.sum(axis=2), self.allowance)
        quota = np.array([list(map(quotas.of_blocks, *label)) for label in zip(counts, shares, strict=True)])
        kept = self._sweep(blocks, signs, weights, quota, tick)
        for label in np.flatnonzero((quota.sum(axis=2) > shares).any(axis=1)).tolist():
            kept[label] = self._shrink(kept[label], order, signs[label], shares[label])
            tick(0)
        return kept

    def _shrink(self, kept: Kept, order: np.ndarray, signs: np.ndarray, shares: np.ndarray) -> Kept:
        """Reduce the kept rows again until they fit `shares`, for a label with more blocks than quota."""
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
        """Reduce every block once. `quota` is (labels, 2, blocks)."""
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
        """Return the stack's padded row indices, then the label and the rows of each class with a quota."""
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


def planned(make: Callable[[KernelMatrix], T], matrix: KernelMatrix) -> T:
    """Return `make(matrix)` on this process's devices, or raise with a budget at which it would succeed."""
    if not matrix.kernel.positive_definite:
        raise InputError(
            f"{matrix.kernel} is not positive definite, so it has no distances to find extreme points with. "
            "Choose another kernel, or leave out the reduction."
        )

    def within(budget: int) -> T | None:
        try:
            return make(matrix.on(replace(matrix.backend.local(), budget=budget)))
        except memory.DoesNotFit:
            return None

    budget = matrix.backend.budget
    if (made := within(budget)) is not None:
        return made
    needed = max(budget, 2**16)
    while within(needed) is None and needed < _BEYOND_ANY_MACHINE:
        needed += needed // 16
    work = f"Reducing {len(matrix)} rows"
    raise memory.too_small(
        work, needed, budget, Message(", or keep fewer rows or lower ", Option("block_size"))
    )


def _by_label(
    values: np.ndarray, where: np.ndarray, label: np.ndarray, index: np.ndarray, classes: Classes, labels: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Return each label's rows and values where `where` is true. Classes are listed in label order."""
    which, column = np.divmod(np.flatnonzero(where), where.shape[1])
    ends = np.searchsorted(label[which], np.arange(1, labels))
    parts = index[classes.block[which], column], values[which, column]
    return zip(*(np.split(part, ends) for part in parts), strict=True)
