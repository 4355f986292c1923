"""Exact or with landmarks, and how many: from the rows, the labels, the budget and the device."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from jaxml.data.checks import Matrix
from jaxml.errors import Advice
from jaxml.kernels.centring import Centring
from jaxml.kernels.functions import RBF
from jaxml.matrices.products import wide_scratch
from jaxml.ridge.landmarks import STRIPS_AT_ONCE
from jaxml.runtime import memory
from jaxml.runtime.backend import Backend
from jaxml.solvers.cholesky import tile_number

# Held-out scores cover all rows up to this many, and a sample of about as many beyond. Each held-out row
# costs half as much again as another. Many labels lower the count, but not below the second.
HELD_ROWS, _FEWEST_HELD_ROWS, _HELD_CELLS = 8192, 256, 2**25
# A tile's possible sides. The smallest is for small problems and budgets, the largest for accelerators.
SIDES = (128, 512, 2048)
# The next three are for a CPU, and grow with the device's tiles. Dense rows are solved exactly until that
# costs as much as the most landmarks. Landmarks serve sparse rows far worse, so those stay exact for longer.
_EXACT_DENSE_ROWS, _EXACT_SPARSE_ROWS, _MOST_LANDMARKS = 8192, 24576, 4096
# Landmarks are halved while rows * landmarks^2 exceeds this, about a minute on two cores, down to this many.
_MOST_WORK, _ENOUGH_LANDMARKS = 2**42, 1024
# They are also halved while there would be more coefficients than this, or too little memory, down to this.
_MOST_COEFFICIENTS, _FEWEST_LANDMARKS = 2**26, 64
# Freed tiles leave gaps in the allocator's memory, which measured up to a sixth of the plan.
_SLACK = 1.25


class SizePlan(NamedTuple):
    landmarks: int | None
    held_rows: int
    side: int


def held_rows(n_labels: int) -> int:
    return min(max(_HELD_CELLS // max(n_labels, 1), _FEWEST_HELD_ROWS), HELD_ROWS)


def most_landmarks(backend: Backend) -> int:
    return _MOST_LANDMARKS * _reach(backend)


def _reach(backend: Backend) -> int:
    return max(1, round(backend.layout.tile / 1024))


@dataclass(frozen=True)
class Size:
    """What a plan depends on."""

    rows: int
    labels: int
    patterns: int  # of unknown cells, each of which needs a factor
    held_rows: int
    example: Matrix  # some of the rows
    dtype: np.dtype
    backend: Backend

    def plan(self, landmarks: int | Literal["auto"] | None, sides: tuple[int, ...] = SIDES) -> SizePlan:
        """The first that fits the budget. The held-out sample and the tiles shrink before the model does."""
        counts = self._counts() if landmarks == "auto" else [landmarks]
        plans = [
            SizePlan(count, held, side)
            for count in counts
            for held in self._samples()
            for side in self._sides(count, sides)
        ]
        for plan in plans:
            if self._needed(plan) <= self.backend.budget:
                return plan
        fewer = Advice(
            ", or train with landmarks=N for a smaller N", ", or pass --landmarks N for a smaller N"
        )
        remedy = "" if landmarks == "auto" else fewer
        work = "Exact kernel ridge" if landmarks is None else "Kernel ridge"
        raise memory.too_small(work, min(map(self._needed, plans)), self.backend.budget, remedy)

    @property
    def is_cheap_exactly(self) -> bool:
        """Whether `landmarks="auto"` prefers the exact solution."""
        return self._counts()[0] is None

    @cached_property
    def _is_wide(self) -> bool:
        X = self.example
        return not isinstance(X, np.ndarray) and Centring.fit(RBF(), X, self.dtype, False).columns is not None

    def _counts(self) -> list[int | None]:
        reach, count = _reach(self.backend), most_landmarks(self.backend)
        while count > _ENOUGH_LANDMARKS and self.rows * count**2 * self.patterns > _MOST_WORK * reach**4:
            count //= 2
        while count > _FEWEST_LANDMARKS and count * self.labels > _MOST_COEFFICIENTS * reach:
            count //= 2
        limit = reach * (_EXACT_DENSE_ROWS if isinstance(self.example, np.ndarray) else _EXACT_SPARSE_ROWS)
        cheap = (
            self.rows**3 * self.patterns <= limit**3 and self.rows * self.labels <= _MOST_COEFFICIENTS * reach
        )
        halved = (count >> step for step in range(int(math.log2(count // _FEWEST_LANDMARKS)) + 1))
        exact: list[int | None] = [None] if cheap or self.rows <= 2 * count else []
        return exact + [count for count in halved if count < self.rows]

    def _samples(self) -> list[int]:
        held = min(self.held_rows, self.rows)
        return [held] + [held >> step for step in range(1, 32) if held >> step >= _FEWEST_HELD_ROWS]

    def _sides(self, count: int | None, sides: tuple[int, ...]) -> list[int]:
        largest = min(self.backend.layout.tile, self.rows, 4 * (count or self.rows) - 1)
        return [side for side in sides[::-1] if side <= largest or side == sides[0]]

    def _needed(self, plan: SizePlan) -> int:
        return math.ceil(_SLACK * self._bytes(plan))

    def _bytes(self, plan: SizePlan) -> int:
        """The peak on one device. The caller's own rows are not counted."""
        item, side, X = self.dtype.itemsize, plan.side, self.example
        stored = (
            X.shape[1] * X.dtype.itemsize if isinstance(X, np.ndarray) else 16 * (X.size // X.shape[0] + 1)
        )
        block = max(stored, item * X.shape[1])
        if self._is_wide:  # each of 4 blocks stays sparse, and a tile has scratch of its own
            block = stored + item * wide_scratch(X, side, self.backend.layout) // (4 * side)
        vectors, threads = plan.landmarks or self.rows, self.backend.sharing
        count, held = -(-vectors // side), -(-plan.held_rows // side) + 1
        triangle, scores = tile_number(count, 0), item * self.labels * (vectors + 2 * plan.held_rows)
        if plan.landmarks is None:
            tiles = (
                triangle
                + tile_number(min(held, count), 0)
                + 2 * held
                + threads * (4 * count * 128 // side + 8)
            )
            return item * side**2 * tiles + threads * 4 * side * block + 3 * self.rows * stored + 2 * scores
        tiles = 3 * triangle + 2 * held * (count + 1) + threads * (2 * STRIPS_AT_ONCE * count + 8)
        sums = 8 * side * (side * triangle * (self.patterns + 1) + (count + 1) * self.labels)
        rows = (
            vectors * (stored if self._is_wide else block)
            + threads * 4 * side * block
            + 3 * plan.held_rows * stored
        )
        return item * side**2 * tiles + sums + rows + scores
