"""A kernel matrix whose columns are split over devices.

The solver reads a matrix only by rows, so XLA leaves each share where it is and moves vectors.
"""

from __future__ import annotations

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxml import devices as device_choice
from jaxml import workers
from jaxml.devices import Device
from jaxml.kernels.engine import Engine
from jaxml.kernels.rows import Rows


def by_columns(devices: Sequence[Device]) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices), "columns"), PartitionSpec(None, "columns"))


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
    workers.each(fill, here, here[:1] if engine.on_host else here)
    with workers.scope(here[0]):
        return jax.make_array_from_single_device_arrays((size, size), by_columns(devices), [*shares.values()])
