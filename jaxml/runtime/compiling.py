"""Compiling for a thread that has a core to itself."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxml.runtime import devices

# By default XLA's CPU backend spreads each operation over a thread pool and splits each reduction
# in two. Our threads already fill the cores, and fused reductions halve the cost of a solver step.
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}
_NO_LIBRARY = {"xla_cpu_experimental_ynn_fusion_type": ""}
_lock = threading.Lock()


def jit(function: Callable[..., Any], device: devices.Device, *, library: bool = False) -> Any:
    """`jax.jit` for calls on `device` outside any trace. `library` lets XLA call its CPU kernels."""
    with _lock:  # or two threads could each make a function, and compile it
        return _jit(function, devices.on_host(device), library)


@functools.cache
def _jit(function: Callable[..., Any], on_host: bool, library: bool) -> Any:
    options = (
        (_CPU_OPTIONS if library else _CPU_OPTIONS | _NO_LIBRARY) if on_host and _options_exist() else None
    )
    return jax.jit(function, compiler_options=options)


@functools.cache
def _options_exist() -> bool:
    """XLA renames its options from time to time. They only affect speed, so we can do without."""
    try:
        jax.jit(lambda x: x, compiler_options=_CPU_OPTIONS | _NO_LIBRARY).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
