"""Decoded lines with their numbers, and records gathered into batches without waiting on a pipe."""

from __future__ import annotations

import codecs
import collections
import io
import itertools
import re
from collections.abc import Iterator
from typing import TypeVar

from jaxml.errors import InputError, Message, Option, Part
from jaxml.io.limits import MAX_LINE

T = TypeVar("T")

# A batch's cells are Python strings for a moment: larger batches cost memory, smaller ones time.
_BATCH_CHARACTERS = 2**20
BATCH_ROWS = 4096
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Words of Russian, Chinese or Japanese. Western text has few such runs, and few different bytes in them.
_NOT_LATIN, _FEWEST_LETTERS = re.compile(rb"[\x80-\xff]{4,}|(?:[\x81-\x9f][@-\xfc]){3,}"), 8
_SAMPLE_BYTES = 2**20


class Lines:
    """An iterator of lines without their ends. `live` input is handed on as it arrives."""

    def __init__(
        self, chunks: Iterator[bytes], file: str, encoding: str | None, *, live: bool, longest: int = MAX_LINE
    ) -> None:
        self.file, self.live, self._longest = file, live, longest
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
            full = len(rows) >= BATCH_ROWS or self._characters >= _BATCH_CHARACTERS
            if rows and (full or (self.live and not self._ready)):
                yield numbers, rows
                numbers, rows, self._characters = [], [], 0
        if rows:
            yield numbers, rows

    def error(self, *parts: Part, line: int | None = None, column: str | None = None) -> InputError:
        """Return an error located at `line`, or else at the line that was read last."""
        return InputError(*parts, file=self.file, row=line or self.number, column=column)

    def refusal(self, cause: str, line: int | None = None, column: str | None = None) -> ValueError:
        return self.error(cause, line=line, column=column)

    def _arriving(self, offset: int = 0) -> int:
        return self.number + len(self._ready) + 1 + offset

    def _split(self, texts: Iterator[str]) -> Iterator[list[str]]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        unfinished: list[str] = []
        length = 0
        for text in map(newlines.decode, texts):
            if "\0" in text:
                line = self._arriving(text.count("\n", 0, text.index("\0")))
                raise self.error(
                    "holds a zero byte, so it is not text. Check ", Option("encoding"), ".", line=line
                )
            # Joined files leave byte-order marks inside, and DOS ends a file with Ctrl-Z.
            *whole, rest = text.replace("\ufeff", "").replace("\x1a", "").split("\n")
            if length + len(whole[0] if whole else rest) > self._longest:
                cause = f"is longer than {self._longest:,} characters. Write one row to a line."
                raise self.error(cause, line=self._arriving())
            if whole:
                whole[0] = "".join([*unfinished, whole[0]])
                unfinished, length = [], 0
                yield whole
            unfinished.append(rest)
            length += len(rest)
        if length:
            yield ["".join(unfinished)]

    def _decoded(self, chunks: Iterator[bytes], encoding: str | None) -> Iterator[str]:
        """ASCII is the same in all encodings, so one is chosen at the first lines that hold more."""
        decoder, held = encoding and codecs.getincrementaldecoder(encoding)(), b""
        for chunk in itertools.chain(chunks, [b""]):
            held += chunk
            if not decoder and not (held.isascii() and b"\0" not in held):
                if chunk and len(held) < _SAMPLE_BYTES and not held.rstrip(b"\0").endswith((b"\n", b"\r")):
                    continue
                decoder = codecs.getincrementaldecoder(encoding := _encoding_of(held))()
                if encoding not in _UNICODE:
                    name = encoding.replace("cp", "Windows-")
                    self.notes.append(
                        Message(f"Not UTF-8, so read as {name}. Pass ", Option("encoding"), " if wrong.")
                    )
            try:
                yield decoder.decode(held, final=not chunk) if decoder else held.decode()
            except UnicodeDecodeError as error:
                raise self._undecodable(error) from None
            except UnicodeError as error:
                raise InputError(
                    f"cannot be decoded ({error}). Check ", Option("encoding"), ".", file=self.file
                ) from None
            held = b""

    def _undecodable(self, error: UnicodeDecodeError) -> ValueError:
        return self.error(
            f"byte 0x{error.object[error.start]:02x} is not valid text. Save the file as UTF-8, or pass ",
            Option("encoding"),
            ".",
            line=self._arriving(error.object.count(b"\n", 0, error.start)),
        )


def _encoding_of(data: bytes) -> str:
    """chardet sees the words that tell encodings apart, and chooses among those that could be meant.

    Offered all of them, it takes "caf\u00e9" in a short file for Cyrillic, and damaged UTF-8 for Latin.
    """
    import chardet

    words = [word for word in dict.fromkeys(re.findall(rb"[0-\xff]+", data)) if not word.isascii()]
    others = []
    if "\ufffd" in b"".join(words[:1]).decode(errors="replace"):
        is_latin = len(set(b"".join(_NOT_LATIN.findall(data)))) < _FEWEST_LETTERS
        others = ["cp1252"] if is_latin else ["cp1252", "cp1251", "gb18030", "cp932"]
    offered, default = [*_UNICODE, *others], "cp1252" if others else "utf-8"
    sample = data[: len(data) // 4 * 4] if b"\0" in data else b" ".join(words) + b" " * data[-1:].isascii()
    found = chardet.detect(sample, include_encodings=offered, no_match_encoding=default, compat_names=False)
    return found["encoding"] or "utf-8"
