"""A kernel matrix of which only some rows can be held at a time."""

from __future__ import annotations

from collections.abc import Iterator

import jax
import numpy as np

from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime import buffers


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
