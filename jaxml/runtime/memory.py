"""How many bytes a call may use, and host arrays that XLA can use without a copy."""

from __future__ import annotations

import functools
import gc
import math
import numbers
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from jaxml.runtime.devices import Device

P = ParamSpec("P")
T = TypeVar("T")

# The share of free memory that a call plans to use. The rest is for the compiler, the allocator's
# slack and other programs.
_SHARE_OF_FREE = 0.8
# XLA uses a host array in place when it starts on a multiple of this many bytes.
_ALIGNMENT = 64
# The arrays that `released` waits for, and the most seconds that it waits.
_ALIVE: ContextVar[WeakValueDictionary[int, np.ndarray] | None] = ContextVar("alive", default=None)
_PATIENCE = 0.5
_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("", 1024))
}
# For each version of cgroups: its folder, its files for the limit and the usage, and the entry
# of memory.stat that counts file cache which the kernel would give back.
_CGROUP_V2 = ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file")
_CGROUP_V1 = ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


def parse(memory_budget: Any) -> int | None:
    """Bytes from a number or from text such as "2GiB" or "500 MB"; None stays None."""
    if memory_budget is None:
        return None
    size = math.nan
    if isinstance(memory_budget, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*", memory_budget.lower())
        if match and match[2] in _UNITS:
            size = float(match[1]) * _UNITS[match[2]]
    elif isinstance(memory_budget, numbers.Real) and not isinstance(memory_budget, bool):
        size = float(memory_budget)
    if not 1 <= size < math.inf:
        raise ValueError(f'memory_budget is {memory_budget!r}. Pass a number of bytes or a size like "2GiB".')
    return int(size)


def budget(memory_budget: Any, device: Device) -> int:
    """What may be allocated on `device`: the caller's limit, but never more than is free."""
    asked, usable = parse(memory_budget), int(free(device) * _SHARE_OF_FREE)
    return usable if asked is None else min(asked, usable)


def free(device: Device) -> int:
    """Unused bytes in an accelerator's pool, or on the host within its container's limit."""
    pool = None if device.platform == "cpu" else device.memory_stats()
    if pool and "bytes_limit" in pool:
        return pool["bytes_limit"] - pool["bytes_in_use"]
    return free_on_host()


def free_on_host(root: Path = Path("/")) -> int:
    try:
        available = _entry(root / "proc/meminfo", "MemAvailable:") * 1024
    except (OSError, LookupError):
        import psutil

        return psutil.virtual_memory().available
    return max(0, min([available, *_room_in_cgroups(root)]))


def _room_in_cgroups(root: Path) -> Iterator[int]:
    """The room under each limit that applies: a group's own, and those of the groups above it."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, usage, cache = _CGROUP_V1 if controllers else _CGROUP_V2
        own = Path(group.lstrip("/"))
        for folder in (root / mount / level for level in (own, *own.parents)):
            try:
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                if room < 2**60:  # version 1 writes "no limit" as a huge number
                    yield room + _entry(folder / "memory.stat", cache)
            except (OSError, ValueError, LookupError):  # no such level here, or a limit of "max"
                continue


def _entry(path: Path, key: str) -> int:
    words = path.read_text().split()
    if key not in words:
        raise LookupError(key)
    return int(words[words.index(key) + 1])


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that XLA can read in place. NumPy asks for huge pages, which XLA's allocator does not."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _ALIGNMENT, np.uint8)
    if (alive := _ALIVE.get()) is not None:
        alive[id(raw)] = raw
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def released(function: Callable[P, T]) -> Callable[P, T]:
    """Decorates a call whose host matrix must be gone when it returns.

    JAX keeps an array that it read in place until its next call or the next garbage collection. Until
    then, another fit would find that much less memory free. XLA's threads may also let go of it a little
    after their result is ready, so collection is repeated.
    """

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        alive: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()
        token = _ALIVE.set(alive)
        try:
            result = function(*args, **options)
        finally:
            _ALIVE.reset(token)
            gc.collect(0)
        deadline = time.monotonic() + _PATIENCE
        while alive and time.monotonic() < deadline:
            time.sleep(0.001)
            gc.collect(0)
        return result

    return call


def show(size: float) -> str:
    """A size for people, rounded up so that it can be passed back as a budget."""
    power = min(int(math.log2(max(size, 1))) // 10, 4)
    return f"{math.ceil(size / 1024**power * 10) / 10:g}{('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def too_small(work: str, needed: int, allowed: int, remedy: str = "") -> ValueError:
    """The refusal for work that cannot fit."""
    return ValueError(
        f"{work} needs at least {needed} bytes ({show(needed)}), but memory_budget and the free memory "
        f"allow {show(allowed)}. Raise memory_budget or free some memory{remedy}."
    )
