"""The solver's compiled functions, built once for each shape, schedule and device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jaxml.runtime import backend, threads
from jaxml.runtime.devices import Device
from jaxml.runtime.processes import Processes
from jaxml.solvers import dual
from jaxml.solvers.reads import Passes, Shard
from jaxml.solvers.schedule import Schedule

Place = Any  # a device, or the sharding of a matrix that is split over several

# Compiled functions kept alive. Each holds a few megabytes.
_KEPT = 64
_WHOLE = PartitionSpec()


@functools.cache
def jit(function: Callable[..., Any], schedule: Schedule, place: Place) -> Any:
    """Compile a function of a matrix at `place`. Its other arguments and its results are replicated."""
    if not isinstance(place, NamedSharding):
        return backend.jit(schedule.whole(function), place)
    mapped = jax.shard_map(
        lambda columns, rest: function(Shard(columns), *rest),
        mesh=place.mesh,
        in_specs=(place.spec, _WHOLE),
        out_specs=_WHOLE,
        check_vma=False,
    )
    return backend.jit(lambda K, *rest: mapped(K, rest), place.mesh.devices[0])


def checkpoint(K: Any) -> None:
    """Raise if the run was stopped or a process has failed, for which a sharded call would wait forever."""
    threads.checkpoint()
    if not K.is_fully_addressable:
        Processes(list(K.device.mesh.devices)).meet()


def beside(K: jax.Array, tree: Any) -> Any:
    """Copy host arrays to each device that holds any of `K`."""
    if not isinstance(K.device, NamedSharding):
        return jax.device_put(tree, K.device)
    whole = K.device.update(spec=_WHOLE)
    return jax.tree.map(lambda part: jax.make_array_from_callback(part.shape, whole, part.__getitem__), tree)


@functools.cache
def advance_function(schedule: Schedule, stacked: bool = False) -> Callable[..., Any]:
    """Return `dual.advance`, vmapped over lanes. The matrix has a lane axis only if `stacked`."""
    one = functools.partial(dual.advance, schedule=schedule)
    return one if schedule.lanes == 1 else jax.vmap(one, in_axes=(0 if stacked else None, 0, 0, 0, None))


def advance_arguments(size: int, dtype: Any, schedule: Schedule, stacked: bool = False) -> tuple[Any, ...]:
    """Return the shapes and types of `advance_function`'s arguments."""

    def lanes(kind: Any, *shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape if schedule.lanes == 1 else (schedule.lanes, *shape), kind)

    vector, number = lanes(np.float64, size), lanes(np.float64)
    state = dual.DualState(
        vector, vector, lanes(np.int32, schedule.working_set), number, number, lanes(np.int32)
    )
    K = lanes(dtype, size, size) if stacked else jax.ShapeDtypeStruct((size, size), dtype)
    return K, (vector, vector), state, number, jax.ShapeDtypeStruct((), np.int32)


def sweep_arguments(shape: tuple[int, int], dtype: Any, schedule: Schedule) -> tuple[Any, ...]:
    """Return the shapes and types of a sweep's arguments. A call reads one matrix's worth at most."""
    array, passes = jax.ShapeDtypeStruct, (-(-shape[0] // schedule.rows_per_pass), schedule.rows_per_pass)
    work = Passes(array(passes[:1], np.int32), array(passes, np.int32), array(passes, np.float64))
    totals = array((schedule.sweep_labels, shape[1]), np.float64)
    return array(shape, dtype), totals, work, array((), np.int32)


def placed(arguments: tuple[Any, ...], place: Place) -> tuple[Any, ...]:
    """Return the argument shapes with their shardings, for a matrix at `place`."""
    if not isinstance(place, NamedSharding):
        return arguments
    rest = jax.tree.map(lambda shape: shape.update(sharding=place.update(spec=_WHOLE)), arguments[1:])
    return arguments[0].update(sharding=place), *rest


@functools.lru_cache(_KEPT)
def advance(size: int, dtype: np.dtype, schedule: Schedule, place: Place, stacked: bool) -> Any:
    """Return the compiled `advance_function`."""
    arguments = advance_arguments(size, dtype, schedule, stacked)
    return _compiled(advance_function(schedule, stacked), arguments, schedule, place)


@functools.lru_cache(_KEPT)
def sweep(shape: tuple[int, int], dtype: np.dtype, schedule: Schedule, place: Place) -> Any:
    """Return the compiled `Schedule.add_passes`."""
    return _compiled(schedule.add_passes, sweep_arguments(shape, dtype, schedule), schedule, place)


def _compiled(
    function: Callable[..., Any], arguments: tuple[Any, ...], schedule: Schedule, place: Place
) -> Any:
    with threads.scope(place.mesh.local_devices[0] if isinstance(place, NamedSharding) else place):
        return jit(function, schedule, place).lower(*placed(arguments, place)).compile()


@contextmanager
def compiling(size: int, dtype: np.dtype, schedule: Schedule, devices: Iterable[Device]) -> Iterator[None]:
    """Compile the solver's programs on other threads while the body of the `with` runs."""
    with ThreadPoolExecutor(thread_name_prefix="jaxml") as pool:
        jobs = []
        for device in set(devices):
            for lanes in schedule.lane_counts:
                narrow = schedule.narrowed(lanes)
                jobs.append(pool.submit(advance, size, dtype, narrow, device, False))
                jobs.append(pool.submit(sweep, (size, size), dtype, narrow, device))
        yield
    for job in jobs:
        job.result()


def padded(values: Any, size: int, dtype: Any = np.float64) -> np.ndarray:
    """Return `values` followed by zeros, up to `size`."""
    result = np.zeros(size, dtype)
    result[: len(values)] = values
    return result
