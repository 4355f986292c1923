"""Reducing a job's labels within its memory budget."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxml import memory
from jaxml.progress import Tick, no_tick
from jaxml.reduction import split
from jaxml.reduction.plan import selector_within
from jaxml.reduction.selection import Kept, Selector
from jaxml.svm.job import Job, Space

# What a kept row costs at the peak, while the blocks' results are sorted by label.
_BYTES_PER_KEPT_ROW = 88


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The settings of `ExtremePoints`, which checks and documents them."""

    epsilon: float | None = None
    keep: float | None = None
    max_rows: int | None = None
    group_size: int = 500
    block_size: int = 300
    polish: bool = False

    def allowance(self, known: np.ndarray) -> np.ndarray:
        """The most rows that labels with `known` rows may keep. Each class needs at least one."""
        if self.keep is not None:
            # The nudge keeps 0.29 of 100 rows from rounding down to 28.
            return np.minimum(known, np.maximum(2, (self.keep * known * (1 + 1e-12)).astype(np.int64)))
        return np.minimum(known, min(self.max_rows or known.max(), known.max()))


class Reducer:
    """Plans when it is made, so that what cannot fit is refused before any work is done."""

    def __init__(
        self, job: Job, space: Space, rule: Rule, signs: Sequence[np.ndarray], held: int, *, proxies: bool
    ) -> None:
        """`signs` has a vector for each label, and the caller holds `held` bytes."""
        if not space.kernel.positive_definite:
            raise ValueError(
                f"{space.kernel} is not positive definite, so it has no distances to find extreme points "
                "with. Choose another kernel, or leave out the reduction."
            )
        self.job, self.space, self.rule, self.signs, self.proxies = job, space, rule, signs, proxies
        self.allowance = rule.allowance(np.array([np.count_nonzero(y) for y in signs]))
        rows, self._largest = (
            len(space.rows),
            split.largest_block(len(space.rows), rule.group_size, rule.block_size),
        )
        blocks = 2 * rows // self._largest + 1
        self.result_bytes = 16 * int(self.allowance.sum()) + 4 * proxies * rows * (len(signs) + 1)
        at_peak = _BYTES_PER_KEPT_ROW * int(np.minimum(self.allowance + 2 * blocks, rows).sum())
        self._held = held + self.result_bytes + at_peak + 48 * len(signs) * blocks + 64 * rows
        self._selector, needed = self._within(job.budget)
        if needed > job.budget:
            while (more := self._within(needed)[1]) > needed:
                needed = more
            raise memory.too_small(f"Reducing {rows} rows", needed, job.budget, ", or lower block_size")

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        return split.blocks(
            self._selector.engine, self.space.rows, self.rule.group_size, self.rule.block_size
        )

    def select(self, tick: Tick = no_tick) -> list[Kept]:
        """Each label's representatives, as positions in the space's rows. Ticks count rows."""
        allowance = self.allowance if self.rule.epsilon is None else None
        return self._selector.select(self.blocks, self.signs, self.job.weights, allowance, tick)

    def _within(self, budget: int) -> tuple[Selector, int]:
        selector, needed = selector_within(
            budget - self._held,
            self.space.kernel,
            self.space.rows,
            len(self.signs),
            self.job.devices,
            block_size=self._largest,
            epsilon=self.rule.epsilon,
            proxies=self.proxies,
        )
        return selector, self._held + needed
