"""Fitting a solve into a memory budget, before anything large is allocated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxml.cluster.team import team_of
from jaxml.kernels.functions import Kernel
from jaxml.matrices.engine import Engine, engine_within, padded_size
from jaxml.matrices.rows import Rows
from jaxml.runtime import devices as device_choice
from jaxml.runtime import memory
from jaxml.runtime.devices import Device
from jaxml.solvers import schedule as schedules
from jaxml.solvers.matrix import rows_per_part
from jaxml.solvers.runs import VECTORS_PER_RUN
from jaxml.solvers.schedule import Schedule

# Without the whole matrix: the sides that a block may have, and the fewest rows in the cache.
# Larger blocks need fewer sweeps, but each label computes its own.
_BLOCK_SIDES, _FEWEST_CACHED = (2048, 1024, 512, 256, 128), 32
# The shares of what is left that blocks, and then the labels in flight, may take from the cache.
_BLOCK_SHARE, _LABEL_SHARE = 0.25, 0.4
# The same for the labels that wait for a sweep.
_SWEEP_SHARE = 0.125
# Sweeps of the cache are many and short. Wider ones are no faster, and leave more holes in the heap.
_VISITS_IN_BLOCKS = 4
# A device's share of the columns is a multiple of this, which keeps its rows aligned.
_COLUMN_MULTIPLE = 128


@dataclass(frozen=True)
class Plan:
    engine: Engine
    schedule: Schedule
    devices: tuple[Device, ...]  # those of other processes too
    size: int  # the padded number of rows
    bytes: int  # the most that is in use at once, on each device
    sharded: bool = False  # each device holds some of the matrix's columns, and all work on every label
    block: int = 0  # 0 when the matrix is held whole
    cached_rows: int = 0
    labels_at_once: int = 0


def plan(budget: int, held: int, kernel: Kernel, rows: Rows, labels: int, devices: Sequence[Device]) -> Plan:
    """The fastest layout within `budget`, of which the caller holds `held` bytes, or a refusal.

    If `devices` belong to several processes, all of them make this call and get the same kind of layout.
    """

    def candidates(budget: int) -> list[Plan]:
        for for_tiles in (budget - held, 0):  # the smallest tiles are the last resort
            engine = engine_within(for_tiles, kernel, rows, devices)
            options = layouts(budget, held, engine, rows, labels, devices)
            if any(option.bytes <= budget for option in options):
                break
        return options

    options = candidates(budget)
    with team_of(devices) as team:
        fits = team.least(*(option.bytes <= budget and _host_has_room(option) for option in options))
        if any(fits):
            chosen = options[fits.index(True)]
            lanes = team.least(chosen.schedule.lanes)[0] if chosen.sharded else chosen.schedule.lanes
            return replace(chosen, schedule=replace(chosen.schedule, lanes=lanes))
        needed = budget
        while (more := min(option.bytes for option in candidates(needed) if not option.sharded)) > needed:
            needed = more
        if needed == budget:  # it is another process that has too little, and that one says so
            team.meet()
        remedy = ", or use fewer rows or labels"
        raise memory.too_small(f"Training on {len(rows)} rows", needed, budget, remedy)


def layouts(
    budget: int, held: int, engine: Engine, rows: Rows, labels: int, devices: Sequence[Device]
) -> list[Plan]:
    """Each way to hold the matrix, fastest first and as large as `budget` allows. Some may exceed it."""
    size, item = padded_size(len(rows)), rows.norms.itemsize
    schedule = schedules.for_device(devices[0])
    # A fixed schedule checks gradients on a part of the matrix at a time, in float64.
    checking = 8 * size * rows_per_part(size, np.float64) if schedule.fixed_trips else 0
    base = Plan(engine, schedule, tuple(devices), size, held + max(engine.scratch_bytes(rows), checking))
    each = -(-labels // len(devices))
    options = [_resident(base, budget, item, each)]
    if len(devices) > 1:
        size += -size % (_COLUMN_MULTIPLE * len(devices))
        options.append(_resident(replace(base, size=size, sharded=True), budget, item, labels))
    if base.size > _BLOCK_SIDES[-1]:
        options.append(_in_blocks(base, budget, item, labels))
    return options


def _host_has_room(option: Plan) -> bool:
    """CPU devices each get the budget, but their shards all come out of the host's one memory."""
    if not (option.sharded and option.engine.on_host):
        return True
    here = device_choice.local(option.devices)
    return len(here) * option.bytes <= memory.budget(None, here[0])


def _resident(base: Plan, budget: int, item: int, labels: int) -> Plan:
    shares, threads = (len(base.devices), 1) if base.sharded else (1, base.engine.sharing)
    held, lane = base.bytes + item * base.size**2 // shares, lane_bytes(base.schedule, base.size, item)
    schedule = _with_lanes(base.schedule, labels, (budget - held) / lane)
    base = replace(base, schedule=schedule, bytes=held + threads * schedule.lanes * lane)
    return _with_sweeps(base, budget, labels, each=2 * _waiting_bytes(base.size))


def _in_blocks(base: Plan, budget: int, item: int, labels: int) -> Plan:
    size, sharing, lane = base.size, base.engine.sharing, lane_bytes(base.schedule, base.size, item)
    schedule = _with_lanes(base.schedule, labels, _BLOCK_SHARE * (budget - base.bytes) / lane)
    schedule = replace(schedule, visits=min(schedule.visits, _VISITS_IN_BLOCKS))
    # The runs themselves are counted below, which leaves their part of a sweep's arguments and results.
    base = _with_sweeps(replace(base, schedule=schedule), budget, labels, each=_waiting_bytes(size))
    schedule, held = base.schedule, base.bytes + sharing * schedule.lanes * lane
    copies = sharing * (1 if schedule.lanes == 1 else 2 * schedule.lanes)  # lanes' blocks are then stacked
    room = _BLOCK_SHARE * (budget - held) / copies
    block = next((s for s in _BLOCK_SIDES if item * s**2 <= room and s < size), _BLOCK_SIDES[-1])
    held += copies * item * block**2
    at_once = max(1, min(labels, int(_LABEL_SHARE * (budget - held) // _waiting_bytes(size))))
    held += at_once * _waiting_bytes(size)
    cached = max(_FEWEST_CACHED, min(size, (budget - held) // (item * size)))
    cached -= cached % (1 << max(0, cached.bit_length() - 4))  # free memory varies, and each size compiles
    held += cached * item * size
    return replace(base, bytes=held, block=block, cached_rows=cached, labels_at_once=at_once)


def _with_sweeps(base: Plan, budget: int, labels: int, *, each: int) -> Plan:
    """Labels wait to share a sweep, at `each` bytes, only where memory is plentiful, and never on shards."""
    schedule = base.schedule
    waiting = base.engine.sharing * (schedule.sweep_labels - schedule.lanes) * each
    if labels == 1 or base.sharded or waiting > _SWEEP_SHARE * (budget - base.bytes):
        return replace(base, schedule=replace(schedule, visits=1))
    return replace(base, bytes=base.bytes + waiting)


def _waiting_bytes(size: int) -> int:
    """Between calls, a run has no arguments or results."""
    return VECTORS_PER_RUN * 8 * size // 2


def lane_bytes(schedule: Schedule, size: int, item: int) -> int:
    """A run's vectors and its working set's block."""
    return VECTORS_PER_RUN * 8 * size + 2 * item * schedule.working_set**2


def _with_lanes(schedule: Schedule, labels: int, most: float) -> Schedule:
    """Lanes come in powers of two, since each number of them compiles."""
    lanes = min(schedule.lanes, 1 << max(0, labels - 1).bit_length())
    while lanes > max(most, 1):
        lanes //= 2
    return replace(schedule, lanes=lanes)
