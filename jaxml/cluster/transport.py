"""Arrays as bytes, and bytes between processes through JAX's collectives. Nothing is ever unpickled."""

from __future__ import annotations

import functools
import io
import zlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from scipy import sparse

from jaxml.runtime import threads
from jaxml.runtime.devices import Device

# Bytes travel in pieces of one of these sizes. Each size compiles, and each gap between two costs padding.
_PIECES = (2**17, 2**20, 2**23)


def pack(arrays: Sequence[Any]) -> bytes:
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, np.asarray(array), allow_pickle=False)
    return stream.getvalue()


def unpack(message: bytes) -> list[np.ndarray]:
    stream, arrays = io.BytesIO(message), []
    while stream.tell() < len(message):
        arrays.append(np.load(stream, allow_pickle=False))
    return arrays


def digest(value: Any) -> int:
    """A checksum of arrays, sparse matrices, numbers and text, or of a pytree of them."""
    total = 0
    for leaf in jax.tree.leaves(value):
        if sparse.issparse(leaf):
            leaf = digest(
                [leaf.shape, leaf.data, leaf.indices.astype(np.int64), leaf.indptr.astype(np.int64)]
            )
        array = np.asarray(leaf)
        total = zlib.crc32(f"{array.dtype}{array.shape}".encode(), total)
        for part in np.array_split(np.atleast_1d(array), 1 + array.nbytes // _PIECES[-1]):
            total = zlib.crc32(part.tobytes(), total)
    return total


def all_gather(mine: Any, leaders: tuple[Device, ...]) -> np.ndarray:
    """Every process's array of this one shape, stacked. `leaders` has one device of each process."""
    (here,) = (device for device in leaders if device.process_index == jax.process_index())
    split, collect = _gathering(leaders)
    with threads.scope(here):
        part = jax.device_put(mine, here, may_alias=True)
        whole = jax.make_array_from_single_device_arrays(
            (len(leaders) * len(part), *part.shape[1:]), split, [part]
        )
        return np.asarray(collect(whole).addressable_data(0)).reshape(len(leaders), *part.shape)


@functools.cache
def _gathering(leaders: tuple[Device, ...]) -> tuple[NamedSharding, Any]:
    mesh = Mesh(np.array(leaders), "processes")
    collect = jax.jit(lambda parts: parts, out_shardings=NamedSharding(mesh, PartitionSpec()))
    return NamedSharding(mesh, PartitionSpec("processes")), collect


def exchange(message: bytes, lengths: Sequence[int], leaders: tuple[Device, ...]) -> list[bytes]:
    """Every process's message, given all of their lengths."""
    piece = next((size for size in _PIECES if size >= max(lengths)), _PIECES[-1])
    parts = [
        all_gather(np.frombuffer(message[start : start + piece].ljust(piece, b"\0"), np.uint8), leaders)
        for start in range(0, max(lengths), piece)
    ]
    return [b"".join(part[rank].data for part in parts)[:length] for rank, length in enumerate(lengths)]
