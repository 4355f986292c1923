"""The solver's compiled functions, built once for each shape, schedule and device."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxml import compiling, workers
from jaxml.devices import Device
from jaxml.solvers import dual, matrix
from jaxml.solvers.schedule import Schedule

# Compiled functions kept alive. Each holds a few megabytes.
_KEPT = 64
_lock = threading.Lock()


@functools.cache
def advance_function(schedule: Schedule) -> Callable[..., Any]:
    """`dual.advance`, with a leading axis on all but the matrix and the step limit when there are lanes."""
    one = functools.partial(dual.advance, schedule=schedule)
    return one if schedule.lanes == 1 else jax.vmap(one, in_axes=(None, 0, 0, 0, None))


def advance_arguments(size: int, dtype: Any, schedule: Schedule) -> tuple[Any, ...]:
    def lanes(kind: Any, *shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape if schedule.lanes == 1 else (schedule.lanes, *shape), kind)

    vector, number = lanes(np.float64, size), lanes(np.float64)
    state = dual.DualState(
        vector, vector, lanes(np.int32, schedule.working_set), number, number, lanes(np.int32)
    )
    return jax.ShapeDtypeStruct((size, size), dtype), (vector, vector), state, number, np.int32(0)


def advance(size: int, dtype: Any, schedule: Schedule, device: Device) -> Callable[..., dual.DualState]:
    """Compiles from shapes alone, so that it can do so while the matrix is being computed."""
    with _lock:
        return _advance(size, np.dtype(dtype), schedule, device)


@functools.lru_cache(_KEPT)
def _advance(size: int, dtype: np.dtype, schedule: Schedule, device: Device) -> Any:
    with workers.scope(device):
        function = compiling.jit(advance_function(schedule), device)
        return function.lower(*advance_arguments(size, dtype, schedule)).compile()


times_lanes = jax.jit(jax.vmap(matrix.times, in_axes=(None, 0)))


def products(K: Any, weights: list[tuple[np.ndarray, np.ndarray]], schedule: Schedule) -> list[np.ndarray]:
    """values @ K[rows] in float64, for each (rows, values) of up to `schedule.lanes`."""
    if schedule.fixed_trips:
        dense = np.zeros((schedule.lanes, len(K)))
        for lane, (rows, values) in enumerate(weights):
            dense[lane, rows] = values
        return list(np.asarray(times_lanes(K, dense))[: len(weights)])
    add_rows = compiling.jit(matrix.add_rows, K.device)
    slots, zeros = len(K) + matrix.ROWS_PER_PASS, np.zeros(K.shape[1])
    arguments = (
        (padded(rows, slots, np.int32), padded(v, slots), np.int32(len(rows))) for rows, v in weights
    )
    return [np.asarray(add_rows(K, zeros, *lane)) for lane in arguments]


def padded(values: Any, size: int, dtype: Any = np.float64) -> np.ndarray:
    result = np.zeros(size, dtype)
    result[: len(values)] = values
    return result
