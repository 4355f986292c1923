"""How many bytes a call may use, and host arrays that XLA can use without a copy."""

from __future__ import annotations

import ctypes
import math
import numbers
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxml.runtime.devices import Device

# The share of free memory that a call plans to use. The rest is for the compiler, the allocator's
# slack and other programs.
_SHARE_OF_FREE = 0.8
# XLA uses a host array in place when it starts on a multiple of this many bytes.
_ALIGNMENT = 64
# What an accelerator that cannot be asked is taken to have free. Few have less.
_UNKNOWN_FREE = 2**32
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
    """Unused bytes on an accelerator, or on the host within its container's limit."""
    if device.platform == "cpu":
        return free_on_host()
    pool, on_card = device.memory_stats() or {}, _free_on_card(device)
    if "bytes_limit" not in pool:
        return _UNKNOWN_FREE if on_card is None else on_card
    # JAX's pool can grow to its limit only while other programs leave the room.
    reach = math.inf if on_card is None else pool.get("pool_bytes", pool["bytes_in_use"]) + on_card
    return min(pool["bytes_limit"], reach) - pool["bytes_in_use"]


def _free_on_card(device: Device) -> int | None:
    """What NVIDIA's driver has given to no program, or None if it cannot say. JAX has no call for this."""
    card, context = ctypes.c_int(), ctypes.c_void_p()
    unused, total = ctypes.c_size_t(), ctypes.c_size_t()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    if driver.cuDeviceGet(ctypes.pointer(card), device.local_hardware_id):
        return None
    if driver.cuDevicePrimaryCtxRetain(ctypes.pointer(context), card):
        return None
    if not (failed := driver.cuCtxPushCurrent_v2(context)):
        failed = driver.cuMemGetInfo_v2(ctypes.pointer(unused), ctypes.pointer(total))
        driver.cuCtxPopCurrent_v2(ctypes.pointer(context))
    driver.cuDevicePrimaryCtxRelease_v2(card)
    return None if failed else unused.value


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
    """Zeros that XLA can read in place."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def show(size: float) -> str:
    """A size for people, rounded up so that it can be passed back as a budget."""
    power = min(int(math.log2(max(size, 1))) // 10, 4)
    return f"{math.ceil(size / 1024**power * 10) / 10:g}{('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


class DoesNotFit(ValueError):
    """The refusal of work that needs more memory than it may have."""


def too_small(work: str, needed: int, allowed: int, remedy: str = "") -> DoesNotFit:
    return DoesNotFit(
        f"{work} needs at least {needed} bytes ({show(needed)}), but memory_budget and the free memory "
        f"allow {show(allowed)}. Raise memory_budget or free some memory{remedy}."
    )
