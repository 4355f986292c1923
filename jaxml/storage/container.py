"""JSON settings and named arrays in one safetensors file, with a version and a checksum."""

from __future__ import annotations

import hashlib
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from jaxml.errors import InputError
from jaxml.runtime.fields import Damaged, require

VERSION = 3
_MARK = "jaxml_format"
# safetensors puts its metadata first, so the mark lies within this many bytes of the start.
_HEAD_BYTES = 256


def packed(version: int, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> bytes:
    """Return the file's bytes. Equal content gives equal bytes."""
    import safetensors.numpy

    text = json.dumps(settings, allow_nan=False, sort_keys=True, separators=(",", ":")).encode("ascii")
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    tensors["settings"] = np.frombuffer(text, np.uint8)
    tensors["sha256"] = np.frombuffer(_checksum(version, tensors), np.uint8)
    return safetensors.numpy.save(tensors, {_MARK: str(version)})


def is_model_file(path: Path) -> bool:
    """Whether the file starts like one. A pipe is never taken for one, since looking would consume it."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return _is_marked(stream.read(_HEAD_BYTES))


def unpacked(path: Path) -> tuple[int, Any, dict[str, np.ndarray]]:
    """Return the format's version, the settings and the arrays, once the checksum is found good."""
    import safetensors.numpy

    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
        if not _is_marked(head):
            raise InputError(f"{path} {_what_else(head)}")
        content = head + stream.read()
    version = _version(content)
    require(version > 0, "its header was altered")
    if version > VERSION:
        raise InputError(
            f"{path} was saved by a newer jaxml, in format {version}; this one reads up to {VERSION}. "
            "Upgrade jaxml to load it."
        )
    try:
        tensors = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise Damaged("it is cut short, or its table of arrays was altered") from None
    if "sha256" not in tensors or tensors.pop("sha256").tobytes() != _checksum(version, tensors):
        raise Damaged("its checksum does not match its content")
    try:
        return version, json.loads(tensors.pop("settings").tobytes()), tensors
    except (KeyError, ValueError, RecursionError):
        raise Damaged("its settings are not JSON") from None


def _is_marked(head: bytes) -> bool:
    return head[8:9] == b"{" and head[5:8] == bytes(3) and f'"{_MARK}"'.encode() in head


def _what_else(head: bytes) -> str:
    if not head:
        return "is empty. Restore it, or train again."
    if head[:1] == b"\x80" and head[1:2] in b"\x02\x03\x04\x05":
        return "looks like a pickle, which could run code and is not opened. Write it with jaxml.save."
    return "is not a jaxml model, or has lost its start. Pass a file from jaxml.save or jaxml train."


def _version(content: bytes) -> int:
    (length,) = struct.unpack_from("<Q", content)
    if 8 + length > len(content):
        raise Damaged("it is cut short")
    try:
        return int(json.loads(content[8 : 8 + length])["__metadata__"][_MARK])
    except (KeyError, TypeError, ValueError, RecursionError):
        raise Damaged("its header was altered") from None


def _checksum(version: int, tensors: dict[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256(f"{version}\n".encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype.name} {','.join(map(str, array.shape))}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).reshape(-1).view(np.uint8).data)
    return digest.digest()
