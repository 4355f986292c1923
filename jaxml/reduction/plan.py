"""Fitting a reduction into a memory budget, before anything large is allocated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from jaxml.kernels.functions import Kernel
from jaxml.matrices.engine import engine_within
from jaxml.matrices.rows import Rows
from jaxml.reduction.batches import Batcher
from jaxml.reduction.selection import Selector
from jaxml.runtime.devices import Device

# Blocks in a stack and hulls in a call. More spread a call's cost; on a CPU they must stay in the cache.
_ON_HOST, _ON_DEVICE = (8, 16), (32, 1024)


def selector_within(
    room: int,
    kernel: Kernel,
    rows: Rows,
    labels: int,
    devices: Sequence[Device],
    *,
    block_size: int,
    epsilon: float | None,
    proxies: bool,
) -> tuple[Selector, int]:
    """The fastest selector within `room` bytes, or else the smallest, and the bytes that it needs."""
    engine = engine_within(room, kernel, rows, devices)
    side = -(-block_size // 32) * 32
    batcher = Batcher(side, *(_ON_HOST if engine.on_host else _ON_DEVICE), epsilon, proxies)
    while True:
        needed = replace(engine, tile=max(engine.tile, side)).scratch_bytes(rows)
        needed += engine.sharing * batcher.bytes(2 * labels, rows.norms.itemsize)
        if needed <= room or batcher.lanes == engine.sharing == 1:
            return Selector(engine, batcher, rows), needed
        if batcher.lanes > 1:
            batcher = replace(batcher, depth=max(1, batcher.depth // 2), lanes=batcher.lanes // 2)
        else:
            engine = replace(engine, seats=engine.seats[: len(engine.seats) // 2])
