"""Decoded lines with their numbers, and records gathered into batches without waiting on a pipe."""

from __future__ import annotations

import codecs
import collections
import io
import itertools
from collections.abc import Iterator
from typing import TypeVar

from jaxml.datasets.limits import MAX_LINE
from jaxml.datasets.source import peeked
from jaxml.datasets.wording import option, refusal

T = TypeVar("T")

# A batch's cells are Python strings for a moment: larger batches cost memory, smaller ones time.
_BATCH_CHARACTERS = 2**20
_BATCH_ROWS = 4096
# UTF-32 comes first, because its mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


class Lines:
    """An iterator of lines without their ends. `live` input is handed on as it arrives."""

    def __init__(self, chunks: Iterator[bytes], file: str, encoding: str | None, *, live: bool) -> None:
        self.file, self.live = file, live
        self.number = 0
        self.notes: list[str] = []
        self._characters = 0
        self._ready: collections.deque[str] = collections.deque()
        self._arrivals = self._split(self._decoded(chunks, encoding))

    def __iter__(self) -> Lines:
        return self

    def __next__(self) -> str:
        if not self._ready:
            self._ready.extend(next(self._arrivals))
        line = self._ready.popleft()
        self.number += 1
        self._characters += len(line)
        return line

    def peek(self, most: int, at_least: int = 1) -> list[str]:
        """The next lines, which stay unread. On live input it waits for only `at_least` of them."""
        wanted = at_least if self.live else most
        while len(self._ready) < wanted and (
            len(self._ready) < at_least or sum(map(len, self._ready)) < _BATCH_CHARACTERS
        ):
            if (arrived := next(self._arrivals, None)) is None:
                break
            self._ready.extend(arrived)
        return list(itertools.islice(self._ready, most))

    def batches(self, records: Iterator[tuple[int, T] | None]) -> Iterator[tuple[list[int], list[T]]]:
        """Line numbers and rows. `records` yields None for a line with no row, so nothing waits on it."""
        numbers: list[int] = []
        rows: list[T] = []
        for record in records:
            if record is not None:
                numbers.append(record[0])
                rows.append(record[1])
            full = len(rows) >= _BATCH_ROWS or self._characters >= _BATCH_CHARACTERS
            if rows and (full or (self.live and not self._ready)):
                yield numbers, rows
                numbers, rows, self._characters = [], [], 0
        if rows:
            yield numbers, rows

    def refusal(self, cause: str, line: int | None = None, column: str | None = None) -> ValueError:
        return refusal(self.file, cause, line or self.number, column)

    def _arriving(self, offset: int = 0) -> int:
        return self.number + len(self._ready) + 1 + offset

    def _split(self, texts: Iterator[str]) -> Iterator[list[str]]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        unfinished: list[str] = []
        length = 0
        for text in map(newlines.decode, texts):
            if "\0" in text:
                line = self._arriving(text.count("\n", 0, text.index("\0")))
                raise self.refusal(f"holds a zero byte, so it is not text. Check {option('encoding')}.", line)
            # Joined files leave byte-order marks inside, and DOS ends a file with Ctrl-Z.
            *whole, rest = text.replace("\ufeff", "").replace("\x1a", "").split("\n")
            if length + len(whole[0] if whole else rest) > MAX_LINE:
                cause = f"is longer than {MAX_LINE:,} characters. Write one row to a line."
                raise self.refusal(cause, self._arriving())
            if whole:
                whole[0] = "".join([*unfinished, whole[0]])
                unfinished, length = [], 0
                yield whole
            unfinished.append(rest)
            length += len(rest)
        if length:
            yield ["".join(unfinished)]

    def _decoded(self, chunks: Iterator[bytes], given: str | None) -> Iterator[str]:
        head, chunks = peeked(chunks, tuple(_MARKS))
        encoding = given or _evident_encoding(head)
        may_be_windows = encoding is None
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
        for chunk in itertools.chain(chunks, [b""]):
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeDecodeError as error:
                if not (may_be_windows and error.object[: error.start].isascii()):
                    raise self._undecodable(error) from None
                decoder, may_be_windows = codecs.getincrementaldecoder("cp1252")(), False
                self.notes.append(f"Not UTF-8, so read as Windows-1252. Pass {option('encoding')} if wrong.")
                try:
                    text = decoder.decode(error.object)
                except UnicodeDecodeError as second:
                    raise self._undecodable(second) from None
            except UnicodeError as error:
                raise refusal(
                    self.file, f"cannot be decoded ({error}). Check {option('encoding')}."
                ) from None
            may_be_windows = may_be_windows and text.isascii()
            yield text

    def _undecodable(self, error: UnicodeDecodeError) -> ValueError:
        return self.refusal(
            f"byte 0x{error.object[error.start]:02x} is not valid text. "
            f"Save the file as UTF-8, or pass {option('encoding')}.",
            self._arriving(error.object.count(b"\n", 0, error.start)),
        )


def _evident_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if len(head) >= 4 and head[0:4:2].count(0) + head[1:4:2].count(0) == 2:
        return {b"\0\0": "utf-16-be"}.get(head[0:4:2]) or {b"\0\0": "utf-16-le"}.get(head[1:4:2])
    return None
