"""The bytes of a path, an open file or standard input, decompressed and handed on as they arrive."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxml.errors import InputError
from jaxml.io.limits import MAX_EXPANSION, STREAM_ALLOWANCE

# Larger reads cost memory and save no time.
_CHUNK = 2**18
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}
_COMPRESSED_SUFFIX = re.compile(r"\.(gz|bz2|xz)$", re.IGNORECASE)


@dataclass
class Source:
    """An open input. `start` is where to read it again from, and None for a pipe."""

    stream: Any
    name: str
    path: Path | None
    start: int | None

    @property
    def plain_name(self) -> Path:
        """The file's name without its compression suffix."""
        return Path(_COMPRESSED_SUFFIX.sub("", self.path.name) if self.path else "")

    def seekable(self, magic: bytes, chunks: Iterator[bytes]) -> Any:
        """The content as a file: the input itself if it is a plain one, or else all `chunks` in memory."""
        if self.start == 0:
            position = self.stream.tell()
            self.stream.seek(0)
            if self.stream.read(len(magic)) == magic:
                return self.stream
            self.stream.seek(position)
        return io.BytesIO(b"".join(chunks))

    def chunks(self) -> Iterator[bytes]:
        """The content from its start, in pieces that are never empty."""
        if self.start is not None:
            self.stream.seek(self.start)
        read = getattr(self.stream, "read1", self.stream.read)
        head, raw = peeked(iter(lambda: read(_CHUNK) or b"", b""), tuple(_COMPRESSIONS))
        for magic, opener in _COMPRESSIONS.items():
            if head.startswith(magic):
                return _decompressed(_Counted(raw), opener, self.name)
        return raw


@contextlib.contextmanager
def opened(source: Any) -> Iterator[Source]:
    """Opens a path or "-". A file that the caller opened stays open."""
    if isinstance(source, str) and source == "-":
        yield _of_stream(sys.stdin, "standard input", None)
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        with _open(path) as stream:
            yield _of_stream(stream, os.fspath(source), path)
    elif hasattr(source, "read"):
        name = getattr(source, "name", None)
        named = isinstance(name, str) and name != ""
        yield _of_stream(source, str(name) if named else "the input", Path(str(name)) if named else None)
    else:
        raise InputError(f'Cannot read a {type(source).__name__}. Pass a path, "-" or an open file.')


def _open(path: Path) -> Any:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"cannot be opened ({error.strerror}). Check the path.", file=str(path)) from None


def _of_stream(stream: Any, name: str, path: Path | None) -> Source:
    if isinstance(stream, io.TextIOBase):
        stream = stream.buffer if hasattr(stream, "buffer") else io.BytesIO(stream.read().encode())
    try:
        # A decompressing wrapper claims to seek even when it reads a pipe.
        inner = getattr(stream, "fileobj", stream)
        start = stream.tell() if inner.seekable() and not inner.isatty() else None
    except (AttributeError, OSError):
        start = None
    return Source(stream, name, path, start)


def peeked(chunks: Iterator[bytes], magics: tuple[bytes, ...]) -> tuple[bytes, Iterator[bytes]]:
    """Enough bytes to tell whether one of `magics` starts the input, and all of the input again."""
    head = b""
    for chunk in chunks:
        head += chunk
        if not any(len(head) < len(magic) and magic.startswith(head) for magic in magics):
            break
    return head, itertools.chain([head] if head else [], chunks)


class _Counted:
    """Chunks as a file whose reads return what has arrived, and that counts them."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._current, self.count = chunks, io.BytesIO(), 0

    def read(self, size: int = -1) -> bytes:
        data = self._current.read(size)
        if not data and size:
            self._current = io.BytesIO(next(self._chunks, b""))
            data = self._current.read(size)
        if size == 2 and len(data) == 1:  # gzip takes a short read of a member's magic for damage
            self._current = io.BytesIO(next(self._chunks, b""))
            data += self._current.read(1)
        self.count += len(data)
        return data


def _decompressed(raw: _Counted, opener: Any, name: str) -> Iterator[bytes]:
    produced, held = 0, []
    try:
        with opener(raw) as stream:
            while chunk := stream.read1(_CHUNK):
                produced += len(chunk)
                held.append(chunk)
                # Output that runs ahead of the limit is held back, so that a bomb is never parsed.
                if produced <= MAX_EXPANSION * raw.count:
                    yield from held
                    held = []
                elif produced > STREAM_ALLOWANCE:
                    raise InputError(
                        f"expands to more than {MAX_EXPANSION} times its size. "
                        "If you trust it, decompress it first.",
                        file=name,
                    )
    except (OSError, EOFError, MemoryError, zlib.error, lzma.LZMAError) as error:
        raise InputError(
            f"its compressed data is damaged or cut short ({error}). Copy it again.", file=name
        ) from None
    yield from held
