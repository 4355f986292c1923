"""Running compiled calls from several threads. One XLA call on a CPU mostly keeps one core busy."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import jax
import numpy as np

from jaxml.runtime import forks
from jaxml.runtime.devices import Device

T = TypeVar("T")

# How long the caller's thread sleeps at a time; on some systems Ctrl-C does not wake it.
_POLL_SECONDS = 0.2
_thread = threading.local()


class _Abandoned(Exception):
    """Another thread failed or the user interrupted, so this thread's work is no longer wanted."""


class OutOfTime(Exception):
    """The condition of `until` came true."""


class Queue(Generic[T]):
    """Hands each item to exactly one of the threads that iterate over it."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items, self._lock = iter(items), threading.Lock()

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        checkpoint()
        with self._lock:
            return next(self._items)


def checkpoint() -> None:
    """Ends this worker if its run was stopped. Call it between compiled calls."""
    stop = getattr(_thread, "stop", None)
    if stop is not None and stop.is_set():
        raise _Abandoned
    if (expired := getattr(_thread, "expired", None)) is not None and expired():
        raise OutOfTime


@contextmanager
def until(expired: Callable[[], bool]) -> Iterator[None]:
    """Once `expired()` holds, a checkpoint on this thread or on its workers raises OutOfTime."""
    _thread.expired = expired
    try:
        yield
    finally:
        _thread.expired = None


@contextmanager
def scope(device: Device) -> Iterator[None]:
    """Where concrete work runs: on `device`, with float64 available, outside any trace of the caller's."""
    forks.check()
    with (
        jax.enable_x64(True),
        jax.default_device(device),
        jax.core.eval_context(),
        jax.set_mesh(None),
        # A caller's strict rules are meant for the caller's own code.
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
    ):
        yield


def precision_scope(dtype: Any) -> AbstractContextManager[Any]:
    """Turn x64 on for float64 work. It belongs outside `jit`, and each new thread has to enter it again."""
    return jax.enable_x64(True) if np.dtype(dtype) == np.float64 else nullcontext()


def run(work: Callable[[Device], None], workers: Sequence[Device]) -> None:
    """Calls `work(device)` for each worker, each on a thread of its own and in its device's scope.

    The first error, or Ctrl-C, stops the others at their next checkpoint and is raised once they end.
    """
    if len(workers) == 1:
        with scope(workers[0]):
            return work(workers[0])
    started, stop = threading.Event(), threading.Event()
    expired = getattr(_thread, "expired", None)

    def start(device: Device) -> None:
        _thread.stop, _thread.expired = stop, expired
        started.wait()  # Ctrl-C while threads are being started could leave a busy one that nobody waits for
        checkpoint()
        with scope(device):
            work(device)

    with ThreadPoolExecutor(len(workers), thread_name_prefix="jaxml") as pool:
        try:
            pending = {pool.submit(start, device) for device in workers}
            started.set()
            while pending:
                done, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        finally:
            stop.set()
            started.set()
    return None


def each(work: Callable[[T, Device], None], items: Iterable[T], workers: Sequence[Device]) -> None:
    """Calls `work(item, device)` once for every item, in order, on whichever worker is free."""
    rest = iter(items)
    first = list(islice(rest, len(workers)))  # a worker with no item needs no thread
    queue = Queue(chain(first, rest))

    def drain(device: Device) -> None:
        for item in queue:
            work(item, device)

    if first:
        run(drain, workers[: len(first)])
