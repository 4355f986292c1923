"""Opens a path, an open file or standard input, and yields its bytes, decompressed, as they arrive."""

from __future__ import annotations

import contextlib
import functools
import gzip
import io
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxml.errors import InputError
from jaxml.io.limits import MAX_EXPANSION, STREAM_ALLOWANCE

# Larger reads cost memory and save no time.
_CHUNK_BYTES = 2**18
# xopen's name for each compression, which is also its file extension.
_COMPRESSIONS = {b"\x1f\x8b": "gz", b"BZh": "bz2", b"\xfd7zXZ\x00": "xz", b"\x28\xb5\x2f\xfd": "zst"}


@dataclass
class Source:
    """An open input. `start` is the position to read it again from, and None for a pipe."""

    stream: Any
    name: str
    path: Path | None
    start: int | None

    @property
    def plain_name(self) -> Path:
        """The file's name without its compression suffix."""
        name = Path(self.path.name if self.path else "")
        return name.with_suffix("") if name.suffix[1:].lower() in _COMPRESSIONS.values() else name

    def seekable(self, magic: bytes, chunks: Iterator[bytes]) -> Any:
        """Return the input itself if it is a file that starts with `magic`, or else `chunks` in memory."""
        if self.start == 0:
            position = self.stream.tell()
            self.stream.seek(0)
            if self.stream.read(len(magic)) == magic:
                return self.stream
            self.stream.seek(position)
        return io.BytesIO(b"".join(chunks))

    def chunks(self) -> Iterator[bytes]:
        """Return the decompressed content from its start, in pieces that are never empty."""
        if self.start is not None:
            self.stream.seek(self.start)
        read = getattr(self.stream, "read1", self.stream.read)
        head, chunks = peeked(iter(lambda: read(_CHUNK_BYTES) or b"", b""), tuple(_COMPRESSIONS))
        for magic, compression in _COMPRESSIONS.items():
            if head.startswith(magic):
                return self._within_expansion_limit(ChunkReader(chunks), compression)
        return chunks

    def _within_expansion_limit(self, compressed: ChunkReader, compression: str) -> Iterator[bytes]:
        """Hold back output that is ahead of the limit, so that a decompression bomb is never parsed."""
        produced, held = 0, []
        for chunk in self._decompressed(compressed, compression):
            produced += len(chunk)
            held.append(chunk)
            if produced <= MAX_EXPANSION * compressed.bytes_read:
                yield from held
                held = []
            elif produced > STREAM_ALLOWANCE:
                cause = f"expands to more than {MAX_EXPANSION} times its size."
                raise InputError(f"{cause} If you trust it, decompress it first.", file=self.name)
        yield from held

    def _decompressed(self, compressed: ChunkReader, compression: str) -> Iterator[bytes]:
        from xopen import xopen

        opener: Any = functools.partial(xopen, threads=0, format=compression)
        if compression == "gz" and self.start is None:
            opener = gzip.open  # xopen's gzip reader would hold a pipe's rows until its buffer is full
        try:
            with opener(compressed, "rb") as stream:
                while chunk := stream.read1(_CHUNK_BYTES):
                    yield chunk
        except Exception as error:  # each decompressor has its own exception types
            cause = f"its compressed data is damaged or cut short ({error}). Copy it again."
            raise InputError(cause, file=self.name) from None


class ChunkReader(io.RawIOBase):
    """Chunks as a binary file. A read returns what has arrived, and waits only if that is nothing."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, io.BytesIO()
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._chunk.readinto(buffer)
        if not count and len(buffer):
            self._chunk = io.BytesIO(next(self._chunks, b""))
            count = self._chunk.readinto(buffer)
        self.bytes_read += count
        return count


@contextlib.contextmanager
def opened(source: Any) -> Iterator[Source]:
    """Open a path or "-", or wrap an open file. A file that the caller opened stays open."""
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
    """Return enough bytes to tell whether the input starts with one of `magics`, and the whole input."""
    head = b""
    for chunk in chunks:
        head += chunk
        if not any(len(head) < len(magic) and magic.startswith(head) for magic in magics):
            break
    return head, itertools.chain([head] if head else [], chunks)
