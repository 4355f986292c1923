"""Which devices a call runs on."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import jax

from jaxml.errors import Advice, InputError, Message
from jaxml.runtime import forks

Device = Any  # jax.Device, which the type checker cannot use as a type


def resolve(devices: Any = None) -> tuple[Device, ...]:
    """The devices that `devices=` names.

    None is JAX's default device: the first GPU when there is one, else the CPU. "cpu" and "gpu" are
    all of this process's devices of that kind.
    """
    forks.check()
    if devices is None:
        default = jax.config.jax_default_device  # type: ignore[attr-defined]
        return (default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0],)
    if isinstance(devices, str) and devices in ("cpu", "gpu"):
        return _of_kind(devices)
    chosen = tuple(devices) if isinstance(devices, Sequence) else (devices,)
    if not chosen or not all(isinstance(device, jax.Device) for device in chosen):
        raise InputError(f'devices is {devices!r}. Pass "cpu", "gpu" or a list of JAX devices.')
    if len({device.platform for device in chosen}) > 1:
        raise InputError("devices mixes CPUs and GPUs. Pass devices of one kind.")
    if not local(chosen):
        raise InputError(
            f"devices holds no device of this process, number {jax.process_index()}. "
            "Pass jax.devices() in every process, or jax.local_devices() to work alone."
        )
    return tuple(dict.fromkeys(chosen))


def local(chosen: Sequence[Device]) -> tuple[Device, ...]:
    """Those that this process drives. After `jax.distributed.initialize` there may be others."""
    return tuple(device for device in chosen if device.process_index == jax.process_index())


def _of_kind(kind: str) -> tuple[Device, ...]:
    try:
        return tuple(jax.local_devices(backend=kind))
    except RuntimeError:
        remedy = (
            Message(
                'With an NVIDIA card and driver, run pip install ".[cuda13]" in the jaxml checkout, or '
                '".[cuda12]" for an older driver. Otherwise ',
                Advice('choose "cpu" or leave the device out.', "pass --device cpu or leave --device out."),
            )
            if kind == "gpu"
            else "Add cpu to JAX_PLATFORMS or leave the device out."
        )
        raise InputError(f"A {kind.upper()} was asked for, but JAX finds none. ", remedy) from None


def describe(devices: Sequence[Device]) -> str:
    """For reports: "cpu", "NVIDIA H100", "4 x NVIDIA H100" or "8 x NVIDIA H100 in 2 processes"."""
    kinds = Counter(device.device_kind for device in devices)
    names = " + ".join(kind if count == 1 else f"{count} x {kind}" for kind, count in kinds.items())
    processes = len({device.process_index for device in devices})
    return names if processes == 1 else f"{names} in {processes} processes"
