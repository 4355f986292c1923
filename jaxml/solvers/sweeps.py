"""K @ coef for several labels in one sweep of the matrix, in float64."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxml.runtime import threads
from jaxml.runtime.devices import Device
from jaxml.solvers import matrix, programs
from jaxml.solvers.matrix import ROWS_PER_PASS, Passes
from jaxml.solvers.runs import Sparse
from jaxml.solvers.schedule import Schedule


def products(K: Any, weights: Sequence[Sparse], schedule: Schedule) -> list[np.ndarray]:
    """values @ K[rows] for each (rows, values) of up to `schedule.sweep_labels`."""
    if schedule.fixed_trips:
        dense = np.zeros((schedule.sweep_labels, len(K)))
        for lane, (rows, values) in enumerate(weights):
            dense[lane, rows] = values
        totals = programs.jit(programs.times_lanes, K.device)(K, dense)
    else:
        add_passes, passes = programs.jit(matrix.add_passes, K.device), _passes(weights)
        totals = np.zeros((schedule.sweep_labels, K.shape[1]))
        for first in range(0, len(passes.label), _per_call(len(K))):
            threads.checkpoint()
            totals = np.asarray(add_passes(K, totals, *_one_call(passes, first, len(K))))
    return list(np.asarray(totals)[: len(weights)])


@functools.lru_cache(programs.KEPT)
def prepare(size: int, dtype: Any, schedule: Schedule, device: Device) -> None:
    """Compiles `products` for a CPU from shapes alone."""
    K = jax.ShapeDtypeStruct((size, size), dtype, sharding=jax.sharding.make_single_device_sharding(device))
    totals, no_passes = np.zeros((schedule.sweep_labels, size)), _passes([(np.zeros(0, int), np.zeros(0))])
    with threads.scope(device):
        programs.jit(matrix.add_passes, device).lower(K, totals, *_one_call(no_passes, 0, size)).compile()


def _passes(weights: Sequence[Sparse]) -> Passes:
    """Each label's rows in passes, and those of all labels in the order of the matrix.

    A row that several labels need is then still in the CPU's cache, and reading rows is what takes the time.
    """
    counts = [-(-len(rows) // ROWS_PER_PASS) for rows, _ in weights]
    rows, values = [], []
    for (own, coef), count in zip(weights, counts, strict=True):
        rows.append(own.take(np.arange(count * ROWS_PER_PASS), mode="clip").astype(np.int32))
        values.append(programs.padded(coef, count * ROWS_PER_PASS))
    label = np.arange(len(weights), dtype=np.int32).repeat(counts)
    passes = Passes(label, *(np.concatenate(parts).reshape(-1, ROWS_PER_PASS) for parts in (rows, values)))
    order = np.argsort(passes.rows[:, 0], kind="stable")
    return Passes(*(part[order] for part in passes))


def _per_call(size: int) -> int:
    """A call reads no more than the whole matrix, since Ctrl-C waits for it to end."""
    return -(-size // ROWS_PER_PASS)


def _one_call(passes: Passes, first: int, size: int) -> tuple[Passes, np.int32]:
    """The passes from `first` on, in the one shape that is compiled, and how many of them are real."""
    count = min(_per_call(size), len(passes.label) - first)
    call = Passes(*(np.zeros((_per_call(size), *part.shape[1:]), part.dtype) for part in passes))
    for room, part in zip(call, passes, strict=True):
        room[:count] = part[first : first + count]
    return call, np.int32(count)
