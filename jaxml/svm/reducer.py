"""Reducing labels within a memory budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from jaxml.matrices.matrix import KernelMatrix
from jaxml.reduction import split
from jaxml.reduction.selection import Kept, Selector
from jaxml.runtime import memory
from jaxml.runtime.progress import Tick

T = TypeVar("T")

_BEYOND_ANY_MACHINE = 2**50
# What a kept row costs (its position, beta and sign), and a label's bookkeeping for one block.
_BYTES_PER_KEPT_ROW, _BYTES_PER_BLOCK = 16, 400


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The settings of `ExtremePoints`, which checks and documents them."""

    epsilon: float | None = None
    keep: float | None = None
    max_rows: int | None = None
    group_size: int = 500
    block_size: int = 300
    polish: bool = False

    def allowance(self, signs: Sequence[np.ndarray]) -> np.ndarray:
        """The most rows that each label may keep. Each of its classes needs at least one."""
        known = np.array([np.count_nonzero(y) for y in signs])
        if self.keep is not None:
            # The nudge keeps 0.29 of 100 rows from rounding down to 28.
            return np.minimum(known, np.maximum(2, (self.keep * known * (1 + 1e-12)).astype(np.int64)))
        return np.minimum(known, min(self.max_rows or known.max(), known.max()))


class Reducer:
    """Plans when it is made, so that what cannot fit is refused before any work is done."""

    def __init__(
        self, matrix: KernelMatrix, rule: Rule, signs: Sequence[np.ndarray], held: int, *, proxies: bool
    ) -> None:
        """`signs` has a vector for each label, and the caller holds `held` bytes."""
        self.rule, self.signs, self.allowance = rule, signs, rule.allowance(signs)
        rows, labels, budget = len(matrix), len(signs), matrix.backend.budget
        largest = split.largest_block(rows, rule.group_size, rule.block_size)
        self.result_bytes = _BYTES_PER_KEPT_ROW * int(self.allowance.sum()) + 4 * proxies * rows * labels
        held += self.result_bytes + _BYTES_PER_BLOCK * labels * (2 * rows // largest + 1) + 64 * rows
        self._selector = Selector.within(budget - held, matrix, labels, largest, rule.epsilon, proxies)
        if held + self._selector.bytes > budget:
            raise memory.too_small("Reducing", held + self._selector.bytes, budget)

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        return split.blocks(self._selector.matrix, self.rule.group_size, self.rule.block_size)

    def select(self, weights: np.ndarray, tick: Tick) -> list[Kept]:
        """Each label's representatives, as positions in the matrix. Ticks count rows."""
        allowance = self.allowance if self.rule.epsilon is None else None
        return self._selector.select(self.blocks, self.signs, weights, allowance, tick)


def planned(make: Callable[[KernelMatrix], T], matrix: KernelMatrix) -> T:
    """`make(matrix)` on this process's devices, or one refusal with a budget that suits all that it plans."""
    if not matrix.kernel.positive_definite:
        raise ValueError(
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
    raise memory.too_small(work, needed, budget, ", or keep fewer rows or lower block_size")
