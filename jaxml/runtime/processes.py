"""Calls that several processes make together, after `jax.distributed.initialize`.

Each makes the same call, does a share of the work and gets the whole result. They talk only through JAX's
collectives. Before each one, every process sends a fixed-size status message, its note. A process that fails
sends its error there, so the others raise at their next exchange. Nothing is ever unpickled.
"""

from __future__ import annotations

import functools
import json
import math
import signal
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from scipy import sparse

from jaxml.errors import InputError
from jaxml.runtime import threads
from jaxml.runtime.devices import Device, resolve

P = ParamSpec("P")
T = TypeVar("T")

# A note is its kind, its message's length and the start of the message.
_NOTE_BYTES, _HEAD_BYTES = 2**12, 9
_DATA, _DONE, _REFUSED, _FAILED = range(4)
# The rest travels in pieces of one of these sizes. Each size compiles, and each gap costs padding.
_PIECES = (2**17, 2**20, 2**23)
# Whether this thread is inside a joint call that the other processes have not yet given up.
_joined: ContextVar[bool] = ContextVar("joined", default=False)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the end. A process that left in mid-exchange would be out of step for good."""
    handler, pressed = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *press: pressed.append(press))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])


class Processes:
    """The owners of some devices. All must call the same methods in the same order. One sends nothing."""

    def __init__(self, devices: Sequence[Device]) -> None:
        owners = {device.process_index: device for device in reversed(devices)}
        self._leaders = tuple(owners[process] for process in sorted(owners))
        self.size, self.rank = len(owners), sorted(owners).index(jax.process_index())

    def deal(self, count: int) -> list[int]:
        """This process's items out of `count`, which are ordered by falling work. They go back and forth."""
        places = (self.rank, 2 * self.size - 1 - self.rank)
        return [item for item in range(count) if item % (2 * self.size) in places]

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, by rank: arrays of any shape within what JSON holds. Tuples become lists."""
        if self.size == 1:
            return [value]
        return [_unpacked(message) for message in self._exchange(_DATA, _packed(value))]

    def pooled(self, mine: dict[int, Any], kind: Callable[..., T]) -> list[T]:
        """The named tuples of all processes, in the order of their keys."""
        found = {key: kind(*parts) for theirs in self.gather(list(mine.items())) for key, parts in theirs}
        return [found[key] for key in sorted(found)]

    def meet(self) -> None:
        """Returns once all are here, or raises if one has failed. It precedes any other collective."""
        self.gather(None)

    def least(self, *numbers: int) -> list[int]:
        """The smallest of each number over all processes."""
        return np.min(self.gather(numbers), axis=0).tolist()

    def require_same(self, values: dict[str, Any]) -> None:
        """Refuses, in every process, unless they all hold equal values under these names."""
        if self.size == 1:
            return
        notes = self.gather({name: _digest(value) for name, value in values.items()})
        first, *others = (note if isinstance(note, dict) else {} for note in notes)
        for device, theirs in zip(self._leaders[1:], others, strict=True):
            if theirs != first:
                names = [name for name in first if theirs.get(name, first[name]) != first[name]]
                raise InputError(
                    f"Processes {self._leaders[0].process_index} and {device.process_index} differ in "
                    f"{' and '.join(names) or 'the call that they make'}. "
                    "Make the same call in every process, each with all of the rows."
                )

    def _stack(self, mine: Any) -> np.ndarray:
        """Every process's array of this one shape, by rank."""
        here, (_, split, collect) = self._leaders[self.rank], _links(self._leaders)
        with threads.scope(here):
            part = jax.device_put(mine, here, may_alias=True)
            whole = jax.make_array_from_single_device_arrays(
                (self.size * len(part), *part.shape[1:]), split, [part]
            )
            try:
                return np.asarray(collect(whole).addressable_data(0)).reshape(self.size, *part.shape)
            except (ValueError, jax.errors.JaxRuntimeError) as error:
                raise _given_up("The connection to another process broke, so it may have died") from error

    @_uninterrupted()
    def _exchange(self, kind: int, message: bytes) -> list[bytes]:
        # A collective gives up on a process that is late. This waits for as long as the others are alive.
        with _links(self._leaders)[0](list(self._leaders)):
            note = bytes([kind]) + len(message).to_bytes(8) + message
        notes = [bytes(theirs) for theirs in self._stack(_piece(note, 0, _NOTE_BYTES))]
        lengths = [_HEAD_BYTES + int.from_bytes(theirs[1:_HEAD_BYTES]) for theirs in notes]
        for device, theirs, length in zip(self._leaders, notes, lengths, strict=True):
            if kind <= _DONE < theirs[0]:
                reason = theirs[_HEAD_BYTES:length].decode(errors="replace")
                if theirs[0] == _FAILED:
                    raise _given_up(f"Process {device.process_index} failed with {reason}")
                _joined.set(False)
                raise InputError(f"In process {device.process_index}: {reason}")
        if {theirs[0] for theirs in notes} == {_DATA, _DONE}:
            _joined.set(False)
            raise InputError("The processes made different calls. Make the same calls in each of them.")
        if kind != _DATA:
            return []
        size = next((size for size in _PIECES if size >= max(lengths)), _PIECES[-1])
        pieces = [self._stack(_piece(note, start, size)) for start in range(_NOTE_BYTES, max(lengths), size)]
        wholes = (b"".join([notes[rank], *(p[rank].data for p in pieces)]) for rank in range(self.size))
        return [whole[_HEAD_BYTES:length] for whole, length in zip(wholes, lengths, strict=True)]


def joint(function: Callable[P, T]) -> Callable[P, T]:
    """Makes a call that fails in one of the processes of `devices=` fail in all, its checks included."""

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        devices = options.get("devices")
        if devices is None or _joined.get() or (processes := Processes(resolve(devices))).size == 1:
            return function(*args, **options)
        _joined.set(True)
        try:
            result = function(*args, **options)
        except BaseException as error:
            if _joined.get():
                kind, reason = (
                    (_REFUSED, str(error)) if isinstance(error, ValueError) else (_FAILED, repr(error))
                )
                processes._exchange(kind, reason.encode(errors="replace"))
            raise
        else:
            processes._exchange(_DONE, b"")
            return result
        finally:
            _joined.set(False)

    return call


def _given_up(cause: str) -> RuntimeError:
    _joined.set(False)
    return RuntimeError(f"{cause}. This call has no result: read the other logs, and start it again.")


@functools.cache
def _links(leaders: tuple[Device, ...]) -> tuple[Any, NamedSharding, Any]:
    """A barrier of their own, since JAX's remembers one set of devices; the sharding; the collector."""
    mesh = Mesh(np.array(leaders), "processes")
    collect = jax.jit(lambda parts: parts, out_shardings=NamedSharding(mesh, PartitionSpec()))
    return type(multihost_utils.live_devices)(), NamedSharding(mesh, PartitionSpec("processes")), collect


def _piece(message: bytes, start: int, size: int) -> np.ndarray:
    return np.frombuffer(message[start : start + size].ljust(size, b"\0"), np.uint8)


def _packed(value: Any) -> bytes:
    """A line of JSON, and then the bytes of the arrays that it describes."""
    arrays: list[np.ndarray] = []

    def described(array: Any) -> dict[str, Any]:
        arrays.append(np.asarray(array))
        return {"dtype": arrays[-1].dtype.str, "shape": arrays[-1].shape}

    return b"".join([json.dumps(value, default=described).encode(), b"\n", *(a.tobytes() for a in arrays)])


def _unpacked(message: bytes) -> Any:
    start = message.index(b"\n") + 1

    def restored(entry: dict[str, Any]) -> Any:
        nonlocal start
        if entry.keys() != {"dtype", "shape"}:
            return entry
        array = np.frombuffer(message, entry["dtype"], math.prod(entry["shape"]), start)
        start += array.nbytes
        return array.reshape(entry["shape"]).copy()

    return json.loads(message[:start], object_hook=restored)


def _digest(value: Any) -> int:
    """A checksum of arrays, sparse matrices, numbers and text, or of a pytree of them."""
    total = 0
    for leaf in jax.tree.leaves(value):
        if sparse.issparse(leaf):
            leaf = _digest(
                [leaf.shape, leaf.data, *(i.astype(np.int64) for i in (leaf.indices, leaf.indptr))]
            )
        array = np.asarray(leaf)
        total = zlib.crc32(f"{array.dtype}{array.shape}".encode(), total)
        for part in np.array_split(np.atleast_1d(array), 1 + array.nbytes // _PIECES[-1]):
            total = zlib.crc32(part.tobytes(), total)
    return total
