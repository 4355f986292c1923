"""How many bytes a call may use, and host arrays that XLA can use without a copy."""

from __future__ import annotations

import ctypes
import math
import numbers
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxml.errors import InputError, Option, Part
from jaxml.runtime import limits

if TYPE_CHECKING:  # which would import JAX for those who only read data
    from jaxml.runtime.devices import Device

# The share of free memory that a call plans to use. The rest is for the compiler, the allocator's
# slack and other programs.
_SHARE_OF_FREE = 0.8
# XLA uses a host array in place when it starts on a multiple of this many bytes.
_ALIGNMENT = 64
# What an accelerator that cannot be asked is taken to have free. Few have less.
_UNKNOWN_FREE = 2**32
# Asking the system what is free takes longer than filling this many bytes.
_TOO_LITTLE_TO_ASK = 2**24
_UNITS = {"": 1, "b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("", 1024))
}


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
        raise InputError(
            Option("memory_budget"), f' is {memory_budget!r}. Pass a number of bytes or a size like "2GiB".'
        )
    return int(size)


def budget(memory_budget: Any, device: Device) -> int:
    """What may be allocated on `device`: the caller's limit, but never more than is free."""
    asked, usable = parse(memory_budget), int(free(device) * _SHARE_OF_FREE)
    return usable if asked is None else min(asked, usable)


def free(device: Device) -> int:
    """Unused bytes on an accelerator, or on the host within this process's limits."""
    if device.platform == "cpu":
        return limits.free_memory()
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


class DoesNotFit(InputError):
    """Raised for work that needs more memory than it may have."""


def too_small(work: str, needed: int, allowed: int, remedy: Part = "") -> DoesNotFit:
    return DoesNotFit(
        f"{work} needs at least {needed} bytes ({show(needed)}), but ",
        Option("memory_budget"),
        f" and the free memory allow {show(allowed)}. Raise ",
        Option("memory_budget"),
        " or free some memory",
        remedy,
        ".",
    )


def require(work: str, needed: int, allowed: int, remedy: Part = "") -> None:
    """Refuses work that is past its budget, before it allocates."""
    if needed > allowed:
        raise too_small(work, needed, allowed, remedy)


def require_free(work: str, needed: int, remedy: Part = "", device: Device | None = None) -> None:
    """The same for what no budget covers, such as a result. It is held on the host, or on `device`."""
    if needed > _TOO_LITTLE_TO_ASK and needed > (room := free(device) if device else limits.free_memory()):
        raise DoesNotFit(
            f"{work} needs at least {needed} bytes ({show(needed)}), but only {show(room)} are free within "
            "this process's limits. Free some memory",
            remedy,
            ".",
        )
