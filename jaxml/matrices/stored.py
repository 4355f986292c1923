"""A kernel matrix that is held in full: a copy in each memory, or its columns split over the devices."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime import buffers, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.buffers import Buffer
from jaxml.runtime.devices import Device
from jaxml.runtime.memory import aligned_zeros

AXIS = "columns"


class Whole:
    """Each worker can read all of the matrix, padded to `size`, and so solves labels of its own."""

    def __init__(self, backend: Backend, size: int) -> None:
        self.backend, self.size = backend, size
        self.workers = backend.workers
        self.buffers: list[Buffer] = []
        self.arrays: dict[Device, jax.Array] = {}

    def fill(self, matrix: KernelMatrix) -> None:
        self.buffers.append(self.backend.zeros((self.size, self.size), matrix.dtype))
        _fill_together(matrix, self.buffers[0])
        self.publish()

    def publish(self) -> None:
        """Makes what has been written to the buffer the array of each device."""
        self.arrays = {device: buffers.on(self.buffers[0], device) for device in set(self.workers)}

    def release(self) -> None:
        self.arrays.clear()
        while self.buffers:
            self.buffers.pop().release()


class Sharded(Whole):
    """Each device computes and holds some of the columns, and all of them work on every label.

    The solver reads a matrix only by rows, so each share stays where it is.
    """

    def fill(self, matrix: KernelMatrix) -> None:
        devices = self.backend.devices
        width, shares = self.size // len(devices), {}

        def fill_shares(part: Backend, _: Device) -> None:
            for device in part.local_devices:
                first = devices.index(device) * width
                self.buffers.append(share := part.zeros((self.size, width), matrix.dtype))
                columns = matrix.on(part).take(slice(first, first + width))
                columns.fill(share, np.arange(len(matrix)), matrix.rows)
                shares[device] = buffers.on(share, device)

        parts = self.backend.by_memory()
        threads.each(fill_shares, parts, [part.workers[0] for part in parts])
        self.workers = self.workers[:1]
        with threads.scope(self.workers[0]):
            K = jax.make_array_from_single_device_arrays(
                (self.size,) * 2, by_columns(devices), [*shares.values()]
            )
        self.arrays = {self.workers[0]: K}


def by_columns(devices: Sequence[Device]) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices), AXIS), PartitionSpec(None, AXIS))


def _fill_together(matrix: KernelMatrix, out: Buffer) -> None:
    """`fill_symmetric`, with the tiles dealt out to the processes if computing costs more than sending."""
    backend, processes = matrix.backend, matrix.backend.processes
    dear = matrix.rows.features >= backend.layout.receiving_cost * len(backend.workers)
    worth, side = processes.least(dear, matrix.side(len(out.values)))
    if processes.size == 1 or not worth:
        return matrix.fill_symmetric(out)
    corners = [(top, left) for left in range(0, len(matrix), side) for top in range(0, left + 1, side)]

    def compute(corner: tuple[int, int], _: Device) -> None:
        out.write_mirrored(
            matrix.tile(*(matrix.block(start, side) for start in corner)), *corner, len(matrix)
        )

    # Tiles that do not fill a last turn are computed by all, who would otherwise only wait.
    sent = len(corners) - len(corners) % processes.size
    threads.each(compute, corners[processes.rank : sent : processes.size] + corners[sent:], backend.workers)
    outgoing = aligned_zeros((side, side), matrix.dtype)
    processes.meet()
    for first in range(0, sent, processes.size):
        top, left = corners[first + processes.rank]
        mine = out.values[top : top + side, left : left + side]
        outgoing[: mine.shape[0], : mine.shape[1]] = mine
        for rank, tile in enumerate(processes.stack(outgoing)):
            if rank != processes.rank:
                out.write_mirrored(tile, *corners[first + rank], len(matrix))
    return None
