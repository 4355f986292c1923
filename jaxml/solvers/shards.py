"""A kernel matrix whose columns are split over devices.

The solver reads a matrix only by rows, so each share stays where it is. A round exchanges its
working set's block and one vector.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxml.matrices.engine import Engine
from jaxml.matrices.rows import Rows
from jaxml.runtime import compiling, threads
from jaxml.runtime import devices as device_choice
from jaxml.runtime.devices import Device
from jaxml.solvers.matrix import AXIS, Share


def by_columns(devices: Sequence[Device]) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices), AXIS), PartitionSpec(None, AXIS))


def everywhere(place: NamedSharding) -> NamedSharding:
    return NamedSharding(place.mesh, PartitionSpec())


@functools.cache
def jit(function: Callable[..., Any], place: NamedSharding) -> Any:
    """Compiles a function of a sharded matrix. Each device has the other arguments and the results whole."""

    def on_share(columns: jax.Array, rest: tuple[Any, ...]) -> Any:
        return function(Share(columns), *rest)

    whole = PartitionSpec()
    mapped = jax.shard_map(
        on_share, mesh=place.mesh, in_specs=(place.spec, whole), out_specs=whole, check_vma=False
    )
    return compiling.jit(lambda K, *rest: mapped(K, rest), place.mesh.devices[0])


def matrix(engine: Engine, rows: Rows, size: int, devices: Sequence[Device]) -> jax.Array:
    """The (size, size) matrix. Each device computes its own columns, and none ever holds another's."""
    width, here = size // len(devices), device_choice.local(devices)
    shares: dict[Device, jax.Array] = {}

    def fill(device: Device, _: Device) -> None:
        first, own = devices.index(device) * width, engine if engine.on_host else engine.alone(device)
        share = own.zeros((size, width), rows.norms.dtype)
        share = own.fill(
            share, np.arange(len(rows)), rows, rows.take(slice(first, first + width)), named=True
        )
        shares[device] = jax.device_put(share, device, may_alias=True)

    # On the host one share already keeps every core busy.
    threads.each(fill, here, here[:1] if engine.on_host else here)
    with threads.scope(here[0]):
        return jax.make_array_from_single_device_arrays((size, size), by_columns(devices), [*shares.values()])
