"""Errors and messages that keep their facts apart from their wording.

A message is a sequence of plain text, options and cells. Python words an option as `top_k=3`, and the
command words the same message with `--top-k 3`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

# A message lists this many names and counts the rest, and shows this many characters of a user's text.
_NAMES_SHOWN, _CHARACTERS_SHOWN = 10, 60


_STEERING = re.compile(
    "[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069\\ud800-\\udfff\\ufeff\\ufffe\\uffff]"
)
FULL_INSTALL = (
    "The light install only serves, and predicts from rows in memory. For everything else, run "
    "pip uninstall jaxml-light, and then pip install . in the jaxml checkout."
)


@dataclass(frozen=True)
class Option:
    """An option by its Python name, with a value if the message suggests one."""

    name: str
    value: str | float | None = None


@dataclass(frozen=True)
class Cell:
    """A position in an array that the caller passed. Without a column it means the whole row."""

    array: str
    row: int
    column: int | None = None


@dataclass(frozen=True)
class Advice:
    """A remedy that differs between Python and the command by more than an option's spelling."""

    python: str
    command: str


Part: TypeAlias = str | Option | Cell | Advice


class Wording:
    """Words the parts of a message for a Python program. The command has a subclass."""

    def option(self, option: Option) -> str:
        value = quoted(option.value) if isinstance(option.value, str) else option.value
        return option.name if value is None else f"{option.name}={value}"

    def cell(self, cell: Cell) -> str:
        if cell.column is None:
            return f"Row {cell.row} of {cell.array}"
        return f"{cell.array}[{cell.row}, {cell.column}]"

    def advice(self, advice: Advice) -> str:
        return advice.python

    def text(self, *parts: Part) -> str:
        """Return the parts as one string. A `Message` among them is worded again from its own parts."""
        return "".join(map(self._part, _flattened(parts)))

    def _part(self, part: Part) -> str:
        if isinstance(part, Option):
            return self.option(part)
        if isinstance(part, Cell):
            return self.cell(part)
        return self.advice(part) if isinstance(part, Advice) else part


class Message(str):
    """A string in Python's wording that remembers its parts.

    To extend one, pass it as a part of another. An f-string would keep only Python's wording.
    """

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, Wording().text(*parts))
        message.parts = tuple(_flattened(parts))
        return message


class ByRow(str):
    """The name of an input that has rows but no lines, such as a Parquet file or a DataFrame."""


class InputError(ValueError):
    """Raised for data or an option that jaxml cannot use. The message gives the cause and a remedy.

    Attributes
    ----------
    file : str or None
        The name of the input that was being read.
    row : int or None
        The number that the message gives: a line or row of `file`, counted from 1, or else a position
        in an array, counted from 0.
    column : str, int or None
        The column's name, or its position in an array.
    option : str or None
        The Python name of the first option that the message mentions.
    """

    def __init__(
        self, *parts: Part, file: str | None = None, row: int | None = None, column: str | None = None
    ) -> None:
        where = ""
        if file is not None:
            where = file + (f", {place(file, row)}" if row else "")
            where += f", column {quoted(column)}: " if column else ": "
        self.message = Message(where, *parts)
        super().__init__(str(self.message))
        # The message without the place that it starts with.
        self.cause = str(Message(*("The value" if isinstance(part, Cell) else part for part in parts)))
        cell = next((part for part in self.message.parts if isinstance(part, Cell)), None)
        self.file = file
        self.row = row if cell is None else cell.row
        self.column = column if cell is None else cell.column
        self.option = next((part.name for part in self.message.parts if isinstance(part, Option)), None)

    def extended(self, *parts: Part) -> InputError:
        """Return an error with the same location, whose message goes on with `parts`."""
        error = InputError(self.message, *parts)
        error.file, error.row, error.column = self.file, self.row, self.column
        return error


def message_of(problem: BaseException) -> str:
    """Return the text of an error or a warning, as a `Message` if it has parts."""
    if isinstance(problem, InputError):
        return problem.message
    first = problem.args[0] if problem.args else None
    return first if isinstance(first, Message) else str(problem)


@contextmanager
def counting_rows_from(first: int) -> Iterator[None]:
    """Number the rows in errors from `first`, around work on one block of a longer input."""
    try:
        yield
    except InputError as error:
        parts = error.message.parts
        if not first or not any(isinstance(part, Cell) for part in parts):
            raise
        raise InputError(
            *(replace(p, row=first + p.row) if isinstance(p, Cell) else p for p in parts)
        ) from None


@contextmanager
def needing_full_install() -> Iterator[None]:
    """Say what to install if an import within fails for lack of another package."""
    try:
        yield
    except ModuleNotFoundError as error:
        if FULL_INSTALL in str(error) or (error.name or "jaxml").partition(".")[0] == "jaxml":
            raise
        raise ModuleNotFoundError(
            f"This needs the package {error.name}. {FULL_INSTALL}", name=error.name
        ) from None


def place(file: str, number: int) -> str:
    """Return "line 7" or "row 7", whichever the input has."""
    return f"{'row' if isinstance(file, ByRow) else 'line'} {number}"


def quoted(text: str) -> str:
    """Quote a user's text, cut short and with control characters escaped so that a terminal ignores them."""
    short = text if len(text) <= _CHARACTERS_SHOWN else text[:_CHARACTERS_SHOWN] + "..."
    escaped = json.dumps(short, ensure_ascii=False)
    return printable(escaped)


def printable(text: str) -> str:
    """Escape the characters that could steer a terminal, break a line or reverse the text around them.

    Joiners, special spaces and emoji that are newer than Python's tables are kept, since they are writing.
    """
    return text if text.isprintable() else _STEERING.sub(lambda match: ascii(match[0])[1:-1], text)


def listing(names: Sequence[str]) -> str:
    """Join names with commas, and cut a long list short."""
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def several(names: Iterable[str]) -> str:
    """List a user's names, each in quotes."""
    return listing([quoted(name) for name in names])


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _flattened(parts: Iterable[Any]) -> Iterator[Part]:
    for part in parts:
        yield from part.parts if isinstance(part, Message) else (part,)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error is XLA's report that a device is out of memory."""
    return "RESOURCE_EXHAUSTED" in str(error)
