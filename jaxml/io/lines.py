"""Decodes bytes into numbered lines, and groups rows into batches without waiting on a pipe."""

from __future__ import annotations

import collections
import io
import itertools
from collections.abc import Iterator
from typing import Any, TypeVar

from jaxml.errors import InputError, Message, Option, Part
from jaxml.io.limits import MAX_LINE
from jaxml.io.source import ChunkReader

T = TypeVar("T")

# A batch's cells are Python strings for a moment: larger batches cost memory, smaller ones time.
_BATCH_CHARACTERS = 2**20
BATCH_ROWS = 4096
_SAMPLE_BYTES = 2**20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# A table has few words to judge by, so chardet guesses wrong more often if it may choose any encoding.
_ENCODINGS = ("ascii", *_UNICODE, "cp1252", "cp1251", "gb18030", "cp932")
# Below these confidences the file is ambiguous: "caf\u00e9" passes for Cyrillic, and damaged UTF-8 for Latin.
_LEAST_CONFIDENCE = {"cp1252": 0.004, "cp1251": 0.04, "gb18030": 0.03, "cp932": 0.04}


class Lines:
    """An iterator over lines without their ends. `live` means a pipe whose rows must not be held back."""

    def __init__(
        self, chunks: Iterator[bytes], file: str, encoding: str | None, *, live: bool, longest: int = MAX_LINE
    ) -> None:
        self.file, self.live, self._longest = file, live, longest
        self.number = 0
        self.notes: list[str] = []
        self._characters = 0
        self._peeked: collections.deque[str] = collections.deque()
        self._line_has_arrived = not live
        if encoding is None:
            sample, chunks = _sample(chunks, live=live)
            encoding = _detect_encoding(sample, file)
            if encoding not in _UNICODE:
                note = f"Not UTF-8, so read as {encoding.replace('cp', 'Windows-')}. Pass "
                self.notes.append(Message(note, Option("encoding"), " if wrong."))
        binary: Any = ChunkReader(self._line_by_line(chunks) if live else chunks)
        self._text = io.TextIOWrapper(binary, encoding)

    def __iter__(self) -> Lines:
        return self

    def __next__(self) -> str:
        line = self._peeked.popleft() if self._peeked else self._read_line()
        if line is None:
            raise StopIteration
        self.number += 1
        self._characters += len(line)
        return line

    def peek(self, most: int, at_least: int = 1) -> list[str]:
        """Return the next lines without consuming them. On a live pipe, wait for only `at_least` of them."""
        size = sum(map(len, self._peeked))
        while len(self._peeked) < most:
            may_stop = len(self._peeked) >= at_least
            if may_stop and (size >= _BATCH_CHARACTERS or not self._line_has_arrived):
                break
            if (line := self._read_line()) is None:
                break
            self._peeked.append(line)
            size += len(line)
        return list(itertools.islice(self._peeked, most))

    def batches(self, records: Iterator[tuple[int, T] | None]) -> Iterator[tuple[list[int], list[T]]]:
        """Yield batches of line numbers and rows. `records` gives None for a line that has no row."""
        numbers: list[int] = []
        rows: list[T] = []
        for record in records:
            if record is not None:
                numbers.append(record[0])
                rows.append(record[1])
            full = len(rows) >= BATCH_ROWS or self._characters >= _BATCH_CHARACTERS
            if rows and (full or not (self._peeked or self._line_has_arrived)):
                yield numbers, rows
                numbers, rows, self._characters = [], [], 0
        if rows:
            yield numbers, rows

    def error(self, *parts: Part, line: int | None = None, column: str | None = None) -> InputError:
        """Return an error located at `line`, or else at the line that was read last."""
        return InputError(*parts, file=self.file, row=line or self.number, column=column)

    def _line_by_line(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Keep the decoder from reading ahead, so that it is known whether its next line would wait."""
        for chunk in chunks:
            pieces = chunk.splitlines(keepends=True)
            complete = len(pieces) if chunk.endswith((b"\n", b"\r")) else len(pieces) - 1
            for count, piece in enumerate(pieces, 1):
                self._line_has_arrived = count < complete
                yield piece

    def _read_line(self) -> str | None:
        number = self.number + len(self._peeked) + 1
        try:
            line = self._text.readline(self._longest + 1)
        except UnicodeDecodeError as error:
            number += error.object.count(b"\n", 0, error.start)
            cause = f"byte 0x{error.object[error.start]:02x} is not valid {self._text.encoding}."
            raise self._encoding_error(cause, number) from None
        except UnicodeError as error:
            raise self._encoding_error(f"cannot be decoded ({error}).", number) from None
        if "\0" in line:
            cause = "holds a zero byte, so it is not text. Check "
            raise self.error(cause, Option("encoding"), ".", line=number)
        if len(line) > self._longest and not line.endswith("\n"):
            cause = f"is longer than {self._longest:,} characters. Write one row to a line."
            raise self.error(cause, line=number)
        # Concatenated files have byte-order marks inside, and DOS ends a file with Ctrl-Z.
        line = line.replace("\ufeff", "").replace("\x1a", "")
        return line.removesuffix("\n") if line else None

    def _encoding_error(self, cause: str, line: int) -> InputError:
        return self.error(f"{cause} Save the file as UTF-8, or pass ", Option("encoding"), ".", line=line)


def _sample(chunks: Iterator[bytes], *, live: bool) -> tuple[bytes, Iterator[bytes]]:
    """Return the bytes to detect the encoding from, and the whole input."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= _SAMPLE_BYTES or (live and (b"\n" in chunk or b"\r" in chunk)):
            break
    # What has arrived on a pipe may end inside a character, so only its whole lines count.
    sample = head[: head.rfind(b"\n") + 1] if live and b"\n" in head else head
    return sample, itertools.chain(iter([head]), chunks)


def _detect_encoding(sample: bytes, file: str) -> str:
    import chardet

    if b"\0" not in sample:  # rows of plain ASCII say nothing, and would drown the others
        lines = sample.splitlines(keepends=True)
        sample = b"".join(lines[:1] + [line for line in lines[1:] if not line.isascii()])
    found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS, compat_names=False)
    encoding = "utf-8" if found["encoding"] in ("ascii", None) else str(found["encoding"])
    if found["confidence"] < _LEAST_CONFIDENCE.get(encoding, 0):
        raise InputError(
            "is not UTF-8, and its letters do not tell which encoding it has. Save it as UTF-8, or pass ",
            *(Option("encoding"), ", such as ", Option("encoding", "cp1252"), " for Western European text."),
            file=file,
        )
    return encoding
