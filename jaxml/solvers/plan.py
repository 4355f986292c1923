"""Fitting a solve into a memory budget, before anything large is allocated."""

from __future__ import annotations

from dataclasses import dataclass, replace

from jaxml.matrices.matrix import KernelMatrix, padded_size
from jaxml.runtime import memory
from jaxml.solvers import schedule as schedules
from jaxml.solvers.runs import VECTORS_PER_RUN
from jaxml.solvers.schedule import Schedule

# Without the whole matrix: the sides that a block may have, and the fewest rows in the cache.
# Larger blocks need fewer sweeps, but each label computes its own.
_BLOCK_SIDES, _FEWEST_CACHED = (2048, 1024, 512, 256, 128), 32
# The shares of what is left that blocks, and then the labels in flight, may take from the cache.
_BLOCK_SHARE, _LABEL_SHARE = 0.25, 0.4
# The same for the labels that wait for a sweep.
_SWEEP_SHARE = 0.125
# The same for a small matrix that is padded to the shared size.
_PADDING_SHARE = 0.05
# Sweeps of the cache are many and short. Wider ones are no faster, and leave more holes in the heap.
_TURNS_IN_BLOCKS = 4
# A device's share of the columns is a multiple of this, which keeps its rows aligned.
_COLUMN_MULTIPLE = 128


@dataclass(frozen=True)
class SolverPlan:
    """How the kernel matrix is held, how the solver is scheduled, and the memory that this takes."""

    matrix: KernelMatrix
    schedule: Schedule
    labels: int
    held: int  # bytes that the caller holds meanwhile
    size: int  # the padded number of rows
    bytes: int  # the most that is in use at once, on each device
    sharded: bool = False  # each device holds some of the matrix's columns, and all work on every label
    block: int = 0  # 0 when the matrix is held whole
    cached_rows: int = 0
    labels_at_once: int = 0


def plan(matrix: KernelMatrix, labels: int, held: int) -> SolverPlan:
    """Return the fastest plan within the backend's budget, of which the caller already holds `held` bytes.

    All of the backend's processes make this call, and get the same kind of plan. Raises
    `DoesNotFit` if none fits.
    """
    budget, processes = matrix.backend.budget, matrix.backend.processes

    def candidates(budget: int) -> list[SolverPlan]:
        for for_tiles in (budget - held, 0):  # the smallest tiles are the last resort
            options = _options(matrix.within(for_tiles), labels, held, budget)
            if any(option.bytes <= budget for option in options):
                break
        return options

    options = candidates(budget)
    possible = processes.least(*(option.bytes <= budget and _memory_has_room(option) for option in options))
    if any(possible):
        chosen = options[possible.index(True)]
        lanes = processes.least(chosen.schedule.lanes)[0] if chosen.sharded else chosen.schedule.lanes
        return replace(chosen, schedule=replace(chosen.schedule, lanes=lanes))
    needed = budget
    while (more := min(option.bytes for option in candidates(needed) if not option.sharded)) > needed:
        needed = more
    if needed == budget:  # it is another process that has too little, and that one says so
        processes.meet()
    raise memory.too_small(f"Training on {len(matrix)} rows", needed, budget, ", or use fewer rows or labels")


def _options(matrix: KernelMatrix, labels: int, held: int, budget: int) -> list[SolverPlan]:
    """Return a plan for each way to hold the matrix, fastest first. Some may exceed `budget`."""
    size, devices = padded_size(len(matrix)), len(matrix.backend.devices)
    base = SolverPlan(
        matrix, schedules.of(matrix.backend.layout), labels, held, size, held + matrix.scratch_bytes
    )
    options = [_resident(replace(base, size=_shared_size(base, budget)), budget, -(-labels // devices))]
    if devices > 1:
        size += -size % (_COLUMN_MULTIPLE * devices)
        options.append(_resident(replace(base, size=size, sharded=True), budget, labels))
    if base.size > _BLOCK_SIDES[-1]:
        options.append(_in_blocks(base, budget, labels))
    return options


def _shared_size(base: SolverPlan, budget: int) -> int:
    """Return the size to which all small problems are padded, if the budget easily allows it."""
    small = base.matrix.backend.layout.small_rows
    roomy = base.matrix.dtype.itemsize * small**2 <= _PADDING_SHARE * (budget - base.bytes)
    return max(base.size, small) if roomy else base.size


def _memory_has_room(option: SolverPlan) -> bool:
    """Return whether the shards fit together, since CPU devices share one memory."""
    devices = option.matrix.backend.by_memory()[0].devices
    return (
        not option.sharded
        or len(devices) == 1
        or len(devices) * option.bytes <= memory.budget(None, devices[0])
    )


def _resident(base: SolverPlan, budget: int, labels: int) -> SolverPlan:
    """Plan to hold the whole matrix, on each device or sharded."""
    backend = base.matrix.backend
    shares, threads = (len(backend.devices), 1) if base.sharded else (1, backend.sharing)
    held = base.bytes + base.matrix.dtype.itemsize * base.size**2 // shares
    base = _with_lanes(base, labels, budget - held)
    base = replace(base, bytes=held + threads * _lanes_bytes(base))
    return _with_sweeps(base, budget, labels, each=2 * _waiting_bytes(base.size))


def _in_blocks(base: SolverPlan, budget: int, labels: int) -> SolverPlan:
    """Plan block decomposition with a cache of kernel rows."""
    size, sharing, item = base.size, base.matrix.backend.sharing, base.matrix.dtype.itemsize
    schedule = _with_lanes(base, labels, _BLOCK_SHARE * (budget - base.bytes)).schedule
    schedule = replace(schedule, turns_per_check=min(schedule.turns_per_check, _TURNS_IN_BLOCKS))
    # The runs themselves are counted below, which leaves their part of a sweep's arguments and results.
    base = _with_sweeps(replace(base, schedule=schedule), budget, labels, each=_waiting_bytes(size))
    held = base.bytes + sharing * _lanes_bytes(base)
    copies = sharing * (1 if schedule.lanes == 1 else 2 * schedule.lanes)  # lanes' blocks are then stacked
    allowed = _BLOCK_SHARE * (budget - held) / copies
    block = next((s for s in _BLOCK_SIDES if item * s**2 <= allowed and s < size), _BLOCK_SIDES[-1])
    held += copies * item * block**2
    at_once = max(1, min(labels, int(_LABEL_SHARE * (budget - held) // _waiting_bytes(size))))
    held += at_once * _waiting_bytes(size)
    cached = max(_FEWEST_CACHED, min(size, (budget - held) // (item * size)))
    cached -= cached % (1 << max(0, cached.bit_length() - 4))  # free memory varies, and each size compiles
    held += cached * item * size
    return replace(base, bytes=held, block=block, cached_rows=cached, labels_at_once=at_once)


def _with_sweeps(base: SolverPlan, budget: int, labels: int, *, each: int) -> SolverPlan:
    """Let labels wait to share a sweep, at `each` bytes, if memory is plentiful and `base` is not sharded."""
    schedule = base.schedule
    waiting = base.matrix.backend.sharing * (schedule.sweep_labels - schedule.lanes) * each
    if labels == 1 or base.sharded or waiting > _SWEEP_SHARE * (budget - base.bytes):
        return replace(base, schedule=replace(schedule, turns_per_check=1))
    return replace(base, bytes=base.bytes + waiting)


def _waiting_bytes(size: int) -> int:
    """Return a run's bytes between calls, when it has no arguments or results."""
    return VECTORS_PER_RUN * 8 * size // 2


def _lanes_bytes(base: SolverPlan) -> int:
    """Return one thread's bytes: each run's vectors and working-set block, and the update's scratch."""
    schedule = base.schedule
    blocks = 2 * schedule.lanes * base.matrix.dtype.itemsize * schedule.working_set**2
    return blocks + 8 * base.size * (schedule.lanes * VECTORS_PER_RUN + schedule.update_vectors)


def _with_lanes(base: SolverPlan, labels: int, allowed: float) -> SolverPlan:
    """Choose the most lanes that fit in `allowed` bytes: a power of two, since each count compiles."""
    lanes = min(base.schedule.lanes, 1 << max(0, labels - 1).bit_length())
    while (
        _lanes_bytes(base := replace(base, schedule=replace(base.schedule, lanes=lanes))) > allowed
        and lanes > 1
    ):
        lanes //= 2
    return base
