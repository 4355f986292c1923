"""Where work runs: the devices, a thread for each share of them, the memory budget and the layout."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import numpy as np

from jaxml.runtime import compiled, limits, memory
from jaxml.runtime import devices as device_choice
from jaxml.runtime.buffers import Buffer, DeviceBuffer, HostBuffer
from jaxml.runtime.devices import Device
from jaxml.runtime.processes import Processes


@dataclass(frozen=True)
class Layout:
    """The shapes that suit a kind of device. They change the order of the work, never its result.

    Only this file, `matrices/products.py` and `solvers/schedule.py` read `vmapped`. Others read the sizes.
    """

    vmapped: bool = False  # labels advance together on a device with its own memory, not one to a core
    tile: int = 1008  # a tile's side: larger ones take fewer calls, and a CPU's must stay in its cache
    flat_tile: int = 200  # the height of a second shape of tile, for a few rows; each shape compiles
    tile_skew: int = 16  # a side is this far short of a multiple of 128, or transposing would thrash a cache
    tile_bytes: int = 2**29  # the most scratch for tiles in one memory
    small_rows: int = 1936  # smaller problems are padded to this and share programs; no other has this size
    labels_per_matrix: int = 1  # reduced labels whose rows may share one matrix, to fill the lanes
    hull_batch: tuple[int, int] = (8, 16)  # a reduction's blocks in a stack, and its hulls in a call
    linear_rows: int = (
        1  # rows in a step of the linear SVM: more make larger products, and disturb each other
    )
    stream_pieces: tuple[int, ...] = (1, 16, 50, 1024)  # rows in a call; 50 fits callers' round batch sizes
    stream_block: int = 64  # rows in one factorisation: more make larger products, and a dearer factor
    stream_unroll: int = 1  # threshold refreshes in one turn of their loop, which then share launches


THREADED = Layout()
VMAPPED = Layout(
    vmapped=True,
    tile=4096,
    flat_tile=4096,
    tile_skew=0,
    tile_bytes=2**40,
    small_rows=0,
    labels_per_matrix=10,
    hull_batch=(32, 1024),
    linear_rows=256,
    stream_pieces=(1, 16, 256, 4096),
    stream_block=256,
    stream_unroll=8,
)


@dataclass(frozen=True)
class Backend:
    devices: tuple[Device, ...]  # those of other processes too
    workers: tuple[Device, ...]  # for each thread of this process, the device that it drives
    budget: int  # bytes that may be allocated on each device
    layout: Layout

    # The switch by which tests and benchmarks run either layout on any device.
    forced_layout: ClassVar[Layout | None] = None

    @classmethod
    def of(cls, devices: Any = None, memory_budget: Any = None) -> Backend:
        """From the caller's `devices=` and `memory_budget=`, within what is free now."""
        chosen = device_choice.resolve(devices)
        return cls.on(chosen, min(memory.budget(memory_budget, one) for one in device_choice.local(chosen)))

    @classmethod
    def on(cls, devices: tuple[Device, ...], budget: int) -> Backend:
        """An accelerator gets one thread, and CPU devices share out the cores."""
        here, layout = device_choice.local(devices), cls.layout_of(devices[0])
        threads = 1 if layout.vmapped else max(1, limits.cores() // len(here))
        return cls(devices, here * threads, budget, layout)

    @classmethod
    def layout_of(cls, device: Device) -> Layout:
        return cls.forced_layout or (THREADED if device.platform == "cpu" else VMAPPED)

    @property
    def processes(self) -> Processes:
        return Processes(self.devices)

    @property
    def local_devices(self) -> tuple[Device, ...]:
        return device_choice.local(self.devices)

    @property
    def sharing(self) -> int:
        """How many threads draw on one memory."""
        return 1 if self.layout.vmapped else len(self.workers)

    def by_memory(self) -> list[Backend]:
        """This process's part in groups that each have one memory: all CPU devices, or one accelerator."""
        return [self.alone(device) for device in self.workers] if self.layout.vmapped else [self.local()]

    def local(self) -> Backend:
        """For work that the other processes take no part in."""
        return replace(self, devices=self.local_devices)

    def alone(self, device: Device) -> Backend:
        """For work that already has a thread of its own."""
        return replace(self, devices=(device,), workers=(device,))

    def halved(self) -> Backend:
        """With half of the threads, and so of their scratch."""
        return replace(self, workers=self.workers[: len(self.workers) // 2])

    def zeros(self, shape: tuple[int, int], dtype: Any) -> Buffer:
        """Room for a large matrix, in the first of the memories."""
        if self.layout.vmapped:
            return DeviceBuffer(shape, dtype, self.workers[0])
        return HostBuffer(shape, dtype)


# By default XLA's CPU backend spreads each operation over a thread pool and splits each reduction
# in two. Our threads already fill the cores, and fused reductions halve the cost of a solver step.
_ONE_CORE = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 1,  # XLA has vectorised the loops, so more of LLVM only takes time
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}
_NO_LIBRARY = {"xla_cpu_experimental_ynn_fusion_type": ""}
# XLA's older emitters compile a program of many small fusions in half the time.
_QUICK_TO_COMPILE = {"xla_cpu_use_fusion_emitters": False}
_lock = threading.Lock()


def jit(
    function: Callable[..., Any],
    device: Device,
    *,
    library: bool = False,
    quick: bool = False,
    donate: Any = None,
) -> Any:
    """`jax.jit` for a worker's calls on `device`, outside any trace.

    `library` lets XLA call CPU kernels, and `quick` is for programs that take longer to compile than to run.
    """
    with _lock:  # or two threads could each make a function, and compile it
        return _jit(function, device.platform == "cpu", library, quick, donate)


@functools.cache
def _jit(function: Callable[..., Any], on_cpu: bool, library: bool, quick: bool, donate: Any) -> Any:
    options = _ONE_CORE | ({} if library else _NO_LIBRARY)
    choices = [options | _QUICK_TO_COMPILE, options] if quick else [options]
    known = next((one for one in choices if on_cpu and _options_exist(*one.items())), None)
    return compiled.jit(function, compiler_options=known, donate_argnums=donate)


@functools.cache
def _options_exist(*options: tuple[str, Any]) -> bool:
    """XLA renames its options from time to time. They only affect speed, so we can do without."""
    try:
        jax.jit(lambda x: x, compiler_options=dict(options)).lower(np.float32(0)).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
