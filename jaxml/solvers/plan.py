"""Fitting a solve into a memory budget, before anything large is allocated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from jaxml import memory
from jaxml.devices import Device
from jaxml.kernels.engine import Engine, engine_within, padded_size
from jaxml.kernels.functions import Kernel
from jaxml.kernels.rows import Rows
from jaxml.solvers import schedule as schedules
from jaxml.solvers.runs import VECTORS_PER_RUN
from jaxml.solvers.schedule import Schedule

# Without the whole matrix: the sides that a block may have, and the fewest rows in the cache.
# Larger blocks need fewer sweeps, but each label computes its own.
_BLOCK_SIDES, _FEWEST_CACHED = (2048, 1024, 512, 256, 128), 32
# The shares of what is left that blocks, and then the labels in flight, may take from the cache.
_BLOCK_SHARE, _LABEL_SHARE = 0.25, 0.4


@dataclass(frozen=True)
class Plan:
    engine: Engine
    schedule: Schedule
    size: int  # the padded number of rows
    bytes: int  # the most that is in use at once, on each device
    block: int = 0  # 0 when the matrix is held whole
    cached_rows: int = 0
    labels_at_once: int = 0


def plan(budget: int, held: int, kernel: Kernel, rows: Rows, labels: int, devices: Sequence[Device]) -> Plan:
    """The fastest layout within `budget`, of which the caller holds `held` bytes, or a refusal."""
    chosen = _within(budget, held, kernel, rows, labels, devices)
    if chosen.bytes <= budget:
        return chosen
    needed = chosen.bytes
    while (more := _within(needed, held, kernel, rows, labels, devices).bytes) > needed:
        needed = more
    raise memory.too_small(f"Training on {len(rows)} rows", needed, budget, ", or use fewer rows or labels")


def _within(
    budget: int, held: int, kernel: Kernel, rows: Rows, labels: int, devices: Sequence[Device]
) -> Plan:
    engine, schedule = engine_within(budget - held, kernel, rows, devices), schedules.for_device(devices[0])
    size, item = padded_size(len(rows)), rows.norms.itemsize
    held += engine.scratch_bytes(rows)
    run_bytes = VECTORS_PER_RUN * 8 * size
    # A lane also holds its working set's block and, on a fixed schedule, may hold its rows.
    lane_bytes = run_bytes + 2 * item * schedule.working_set**2
    lane_bytes += 8 * size * schedule.working_set if schedule.fixed_trips else 0

    def with_lanes(room: float) -> Schedule:
        lanes = min(schedule.lanes, 1 << max(0, -(-labels // len(devices)) - 1).bit_length())
        while lanes > 1 and lanes * lane_bytes > room:
            lanes //= 2
        return replace(schedule, lanes=lanes)

    whole = with_lanes(budget - held - item * size**2)
    needed = held + item * size**2 + engine.sharing * whole.lanes * lane_bytes
    if needed <= budget or size <= _BLOCK_SIDES[-1]:
        return Plan(engine, whole, size, needed)

    schedule = with_lanes(_BLOCK_SHARE * (budget - held))
    held += engine.sharing * schedule.lanes * lane_bytes
    room = _BLOCK_SHARE * (budget - held) / engine.sharing
    block = next((s for s in _BLOCK_SIDES if item * s**2 <= room and s < size), _BLOCK_SIDES[-1])
    held += engine.sharing * item * block**2
    waiting_bytes = run_bytes // 2  # between calls, a run has no arguments or results in flight
    at_once = max(1, min(labels, int(_LABEL_SHARE * (budget - held) // waiting_bytes)))
    held += at_once * waiting_bytes
    cached = max(_FEWEST_CACHED, min(size, (budget - held) // (item * size)))
    cached -= cached % (1 << max(0, cached.bit_length() - 4))  # free memory varies, and each size compiles
    return Plan(engine, schedule, size, held + cached * item * size, block, cached, at_once)
