"""The memory and the cores that this process may use: the machine's, within its container and its ulimit."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/")
# For versions 2 and 1 of cgroups: the files for the limit and the usage, and the entry of memory.stat
# that counts file cache which the kernel would give back.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
# `ulimit -v` and `ulimit -d`, each with what counts against it.
_ULIMITS = {"Max address space": "VmSize:", "Max data size": "VmData:"}
# Addresses that the compiler's and the workers' threads will reserve for stacks and heaps, and hardly use.
_RESERVED_LATER = 2**29
# A level may lack the file, or have a limit of "max".
_NO_LIMIT = (OSError, ValueError, LookupError)


def free_memory(root: Path = _ROOT) -> int:
    try:
        available = _entry(root / "proc/meminfo", "MemAvailable:") * 1024
    except (OSError, LookupError):
        import psutil

        return psutil.virtual_memory().available
    return max(0, min([available, *_room_in_cgroups(root), *_room_in_ulimits(root)]))


def cores(root: Path = _ROOT) -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([count, *_quotas(root)])


@functools.cache
def _quotas(root: Path) -> list[int]:
    """The cores' worth of time that each group allows. Reading them takes longer than scoring a row."""
    found = []
    for folder in _cgroups(root, "cpu"):
        for names in _QUOTA_FILES:
            with contextlib.suppress(*_NO_LIMIT):
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                found += [math.ceil(quota / period)] * (quota > 0)
    return found


def _room_in_cgroups(root: Path) -> Iterator[int]:
    for folder in _cgroups(root, "memory"):
        for limit, usage, cache in _MEMORY_FILES:
            with contextlib.suppress(*_NO_LIMIT):
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                if room < 2**60:  # version 1 writes "no limit" as a huge number
                    yield room + _entry(folder / "memory.stat", cache)


def _room_in_ulimits(root: Path) -> Iterator[int]:
    for name, usage in _ULIMITS.items():
        with contextlib.suppress(*_NO_LIMIT):
            room = _entry(root / "proc/self/limits", name) - 1024 * _entry(root / "proc/self/status", usage)
            yield max(room - _RESERVED_LATER, room // 4)


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    """The folders whose limits apply: this process's group, and the groups above it."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, own = root / "sys/fs/cgroup" / (controller if controllers else ""), Path(group.lstrip("/"))
            yield from (mount / level for level in (own, *own.parents))


def _entry(path: Path, key: str) -> int:
    """The number after `key` at the start of a line."""
    return int(f"\n{path.read_text()}".split(f"\n{key}", 1)[1].split(maxsplit=1)[0])
