"""K @ coef for several labels in one sweep of the matrix, in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxml.solvers import programs
from jaxml.solvers.reads import Passes
from jaxml.solvers.runs import Sparse
from jaxml.solvers.schedule import Schedule


def products(K: Any, weights: Sequence[Sparse], schedule: Schedule) -> list[np.ndarray]:
    """Return values @ K[rows] for up to `schedule.sweep_labels` (rows, values). No other row is read."""
    schedule, size = schedule.narrowed(len(weights)), schedule.rows_per_pass
    add_passes, passes = programs.sweep(K.shape, K.dtype, schedule, K.device), _passes(weights, size)
    totals, per_call = np.zeros((schedule.sweep_labels, K.shape[1])), -(-len(K) // size)
    for first in range(0, len(passes.label), per_call):
        count = min(per_call, len(passes.label) - first)
        call = Passes(*(np.zeros((per_call, *part.shape[1:]), part.dtype) for part in passes))
        for padded, part in zip(call, passes, strict=True):
            padded[:count] = part[first : first + count]
        programs.checkpoint(K)
        totals = add_passes(K, totals, call, np.int32(count)).block_until_ready()
    return list(np.asarray(totals)[: len(weights)])


def _passes(weights: Sequence[Sparse], size: int) -> Passes:
    """Split each label's rows into passes of `size`, and sort all passes by their first row.

    A row that several labels need is then still in the CPU's cache, and reading rows is what takes the time.
    """
    counts = [-(-len(rows) // size) for rows, _ in weights]
    rows, values = [], []
    for (own, coef), count in zip(weights, counts, strict=True):
        rows.append(own.take(np.arange(count * size), mode="clip").astype(np.int32))
        values.append(programs.padded(coef, count * size))
    label = np.arange(len(weights), dtype=np.int32).repeat(counts)
    passes = Passes(label, *(np.concatenate(parts).reshape(-1, size) for parts in (rows, values)))
    order = np.argsort(passes.rows[:, 0], kind="stable")
    return Passes(*(part[order] for part in passes))
