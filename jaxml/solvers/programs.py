"""The solver's compiled functions, built once for each shape, schedule and device."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding

from jaxml.runtime import compiling, threads
from jaxml.solvers import dual, matrix, shards
from jaxml.solvers.schedule import Schedule

Place = Any  # a device, or the sharding of a matrix that is split over several

# Compiled functions kept alive. Each holds a few megabytes.
KEPT = 64
_lock = threading.Lock()


def jit(function: Callable[..., Any], place: Place) -> Any:
    """Compiles a function whose first argument is a matrix at `place`."""
    return shards.jit(function, place) if isinstance(place, NamedSharding) else compiling.jit(function, place)


def beside(K: jax.Array, tree: Any) -> Any:
    """Host arrays, moved to each device that holds any of `K`."""
    if not isinstance(K.device, NamedSharding):
        return jax.device_put(tree, K.device)
    whole = shards.everywhere(K.device)
    return jax.tree.map(lambda part: jax.make_array_from_callback(part.shape, whole, part.__getitem__), tree)


@functools.cache
def advance_function(schedule: Schedule, stacked: bool = False) -> Callable[..., Any]:
    """`dual.advance`. Lanes give a leading axis to all but the step limit, and to a `stacked` matrix."""
    one = functools.partial(dual.advance, schedule=schedule)
    return one if schedule.lanes == 1 else jax.vmap(one, in_axes=(0 if stacked else None, 0, 0, 0, None))


def advance_arguments(size: int, dtype: Any, schedule: Schedule, stacked: bool = False) -> tuple[Any, ...]:
    def lanes(kind: Any, *shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape if schedule.lanes == 1 else (schedule.lanes, *shape), kind)

    vector, number = lanes(np.float64, size), lanes(np.float64)
    state = dual.DualState(
        vector, vector, lanes(np.int32, schedule.working_set), number, number, lanes(np.int32)
    )
    K = lanes(dtype, size, size) if stacked else jax.ShapeDtypeStruct((size, size), dtype)
    return K, (vector, vector), state, number, jax.ShapeDtypeStruct((), np.int32)


def placed(arguments: tuple[Any, ...], place: NamedSharding) -> tuple[Any, ...]:
    """The shapes of a sharded matrix and of what goes with it."""
    rest = jax.tree.map(lambda shape: shape.update(sharding=shards.everywhere(place)), arguments[1:])
    return arguments[0].update(sharding=place), *rest


def advance(
    size: int, dtype: Any, schedule: Schedule, place: Place, stacked: bool = False
) -> Callable[..., dual.DualState]:
    """Compiles from shapes alone, so that it can do so while the matrix is being computed."""
    with _lock:
        return _advance(size, np.dtype(dtype), schedule, place, stacked)


@functools.lru_cache(KEPT)
def _advance(size: int, dtype: np.dtype, schedule: Schedule, place: Place, stacked: bool) -> Any:
    arguments, device = advance_arguments(size, dtype, schedule, stacked), place
    if isinstance(place, NamedSharding):
        arguments, device = placed(arguments, place), place.mesh.local_devices[0]
    with threads.scope(device):
        return jit(advance_function(schedule, stacked), place).lower(*arguments).compile()


times_lanes = jax.vmap(matrix.times, in_axes=(None, 0))


def padded(values: Any, size: int, dtype: Any = np.float64) -> np.ndarray:
    result = np.zeros(size, dtype)
    result[: len(values)] = values
    return result
