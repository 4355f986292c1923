"""The ways to hold a kernel matrix: a copy in each memory, columns split over devices, or a cache of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime import buffers, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.buffers import Buffer
from jaxml.runtime.devices import Device

AXIS = "columns"


class Whole:
    """Each worker can read all of the matrix, padded to `size`, and so solves labels of its own."""

    def __init__(self, backend: Backend, size: int) -> None:
        self.backend, self.size, self.workers = backend, size, backend.workers
        self.buffers: list[Buffer] = []
        self.arrays: dict[Device, jax.Array] = {}

    def fill(self, matrix: KernelMatrix) -> None:
        self.buffers.append(self.backend.zeros((self.size, self.size), matrix.dtype))
        matrix.fill_symmetric(self.buffers[0])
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


class RowCache:
    """Holds `capacity` rows of the matrix, each padded to `width`, in one memory."""

    def __init__(self, matrix: KernelMatrix, capacity: int, width: int) -> None:
        self.matrix, self.device = matrix, matrix.backend.workers[0]
        self.held = np.full(capacity, -1)  # the row in each slot
        self._demand = np.zeros(len(matrix))  # how many labels asked for each row, with older sweeps fading
        self._buffer = matrix.backend.zeros((capacity, width), matrix.dtype)

    def sweep(self, asked: np.ndarray) -> Iterator[tuple[jax.Array, np.ndarray]]:
        """Brings by each row that is `asked` for, once: first those at hand, then the missing ones.

        Yields the cache and each row's slot in it, or -1 where it is not this row's turn. So a row is
        computed at most once in a sweep, however many labels need it.
        """
        self._demand = self._demand / 2 + asked
        yield self._offer(np.flatnonzero(self.held >= 0))
        missing = np.setdiff1d(np.flatnonzero(asked), self.held)
        # The most wanted come last, and so stay.
        missing = missing[np.argsort(self._demand[missing], kind="stable")]
        # Three quarters of the cache keep the rows most in demand. Missing ones pass through the rest.
        passage = max(-(-len(self.held) // 4), int((self.held < 0).sum()))
        for start in range(0, len(missing), passage):
            batch = np.sort(missing[start : start + passage])
            worth = np.where(self.held >= 0, self._demand[self.held], -1)
            slots = np.sort(np.argsort(worth, kind="stable")[: len(batch)])
            self.matrix.fill(self._buffer, slots, self.matrix.rows.take(batch))
            self.held[slots] = batch
            yield self._offer(slots)

    def release(self) -> None:
        self._buffer.release()

    def _offer(self, slots: np.ndarray) -> tuple[jax.Array, np.ndarray]:
        slot_of = np.full(len(self.matrix), -1)
        slot_of[self.held[slots]] = slots
        return buffers.on(self._buffer, self.device), slot_of


def by_columns(devices: Sequence[Device]) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices), AXIS), PartitionSpec(None, AXIS))
