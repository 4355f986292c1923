"""Products with a kernel matrix of which only some rows can be held at a time."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import numpy as np

from jaxml.matrices.engine import Engine
from jaxml.matrices.rows import Rows
from jaxml.runtime import threads
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick
from jaxml.solvers import sweeps
from jaxml.solvers.runs import Sparse
from jaxml.solvers.schedule import Schedule


class RowCache:
    """Holds `capacity` rows of the matrix, each padded to `width`.

    All labels are served in one sweep: first from the rows at hand, then from the missing ones as
    they are computed. So a row is computed at most once per sweep, however many labels need it.
    """

    def __init__(self, engine: Engine, rows: Rows, capacity: int, width: int, schedule: Schedule) -> None:
        self.engine, self.rows, self.schedule, self.device = engine, rows, schedule, engine.seats[0]
        self.held = np.full(capacity, -1)  # the row in each slot
        self.demand = np.zeros(len(rows))  # how many labels asked for each row, with older sweeps fading
        self.values = engine.zeros((capacity, width), rows.norms.dtype)

    def add_products(self, totals: Sequence[np.ndarray], weights: Sequence[Sparse], tick: Tick) -> None:
        """Adds values @ K[rows] to each total, in place."""
        asked = np.zeros(len(self.rows))
        for rows, _ in weights:
            asked[rows] += 1
        self.demand = self.demand / 2 + asked
        self._serve(np.flatnonzero(self.held >= 0), totals, weights)
        asked[self.held[self.held >= 0]] = 0
        missing = np.flatnonzero(asked)
        # The most wanted come last, and so stay.
        missing = missing[np.argsort(self.demand[missing], kind="stable")]
        # Three quarters of the cache keep the rows most in demand. Missing ones pass through the rest.
        passage = max(-(-len(self.held) // 4), int((self.held < 0).sum()))
        for start in range(0, len(missing), passage):
            batch = missing[start : start + passage]
            worth = np.where(self.held >= 0, self.demand[self.held], -1)
            slots = np.sort(np.argsort(worth, kind="stable")[: len(batch)])
            self._load(slots, np.sort(batch))
            self._serve(slots, totals, weights)
            tick(0)

    def _load(self, slots: np.ndarray, batch: np.ndarray) -> None:
        self.values = self.engine.fill(self.values, slots, self.rows.take(batch), self.rows, named=True)
        self.held[slots] = batch

    def _serve(self, slots: np.ndarray, totals: Sequence[np.ndarray], weights: Sequence[Sparse]) -> None:
        slot_of = np.full(len(self.rows), -1)
        slot_of[self.held[slots]] = slots
        with threads.scope(self.device):
            values = jax.device_put(self.values, self.device, may_alias=True)

        def add(group: slice, device: Device) -> None:
            present = [
                (slot_of[rows][slot_of[rows] >= 0], v[slot_of[rows] >= 0]) for rows, v in weights[group]
            ]
            if any(len(rows) for rows, _ in present):
                for total, product in zip(
                    totals[group], sweeps.products(values, present, self.schedule), strict=True
                ):
                    total += product

        seats = [seat for seat in self.engine.seats if seat == self.device]
        # Labels come hardest first, so they are dealt out in turn, to as many groups for each seat.
        each = -(-len(weights) // (len(seats) * self.schedule.sweep_labels))
        groups = min(len(weights), each * len(seats))
        threads.each(add, (slice(first, None, groups) for first in range(groups)), seats)
