"""Reducing a job's labels within its memory budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from jaxml.reduction import split
from jaxml.reduction.plan import selector_within
from jaxml.reduction.selection import Kept
from jaxml.runtime import devices, memory
from jaxml.runtime.progress import Tick, no_tick
from jaxml.svm.job import Job, Space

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
        self, job: Job, space: Space, rule: Rule, signs: Sequence[np.ndarray], held: int, *, proxies: bool
    ) -> None:
        """`signs` has a vector for each label, and the caller holds `held` bytes."""
        self.job, self.space, self.rule, self.signs = job, space, rule, signs
        self.allowance = rule.allowance(signs)
        rows, labels = len(space.rows), len(signs)
        largest = split.largest_block(rows, rule.group_size, rule.block_size)
        self.result_bytes = _BYTES_PER_KEPT_ROW * int(self.allowance.sum()) + 4 * proxies * rows * labels
        held += self.result_bytes + _BYTES_PER_BLOCK * labels * (2 * rows // largest + 1) + 64 * rows
        self._selector, needed = selector_within(
            job.budget - held,
            space.kernel,
            space.rows,
            labels,
            job.devices,
            block_size=largest,
            epsilon=rule.epsilon,
            proxies=proxies,
        )
        if held + needed > job.budget:
            raise memory.too_small("Reducing", held + needed, job.budget)

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        return split.blocks(
            self._selector.engine, self.space.rows, self.rule.group_size, self.rule.block_size
        )

    def select(self, tick: Tick = no_tick) -> list[Kept]:
        """Each label's representatives, as positions in the space's rows. Ticks count rows."""
        allowance = self.allowance if self.rule.epsilon is None else None
        return self._selector.select(self.blocks, self.signs, self.job.weights, allowance, tick)


def planned(make: Callable[[Job], T], job: Job, space: Space) -> T:
    """`make(job)` on this process's devices, or one refusal with a budget that suits all that it plans."""
    if not space.kernel.positive_definite:
        raise ValueError(
            f"{space.kernel} is not positive definite, so it has no distances to find extreme points with. "
            "Choose another kernel, or leave out the reduction."
        )

    def within(budget: int) -> T | None:
        try:
            return make(replace(job, devices=devices.local(job.devices), budget=budget))
        except ValueError:  # planning only does sums, so this is a refusal
            return None

    if (made := within(job.budget)) is not None:
        return made
    needed = max(job.budget, 2**16)
    while within(needed) is None and needed < _BEYOND_ANY_MACHINE:
        needed += needed // 16
    work = f"Reducing {len(space.rows)} rows"
    raise memory.too_small(work, needed, job.budget, ", or keep fewer rows or lower block_size")
