"""How messages name a place in a file, a value and an option."""

from __future__ import annotations

import contextlib
import contextvars
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from jaxml.errors import InputError, quoted, several

_AS_FLAGS = contextvars.ContextVar("as_flags", default=False)
_QUIET = contextvars.ContextVar("quiet", default=False)


@contextlib.contextmanager
def spelt_as_flags(*, quiet: bool = False) -> Iterator[None]:
    """Inside, messages say `--index-base 0` where they would say `index_base=0`. `quiet` hides progress."""
    tokens = _AS_FLAGS.set(True), _QUIET.set(quiet)
    try:
        yield
    finally:
        for token in tokens:
            token.var.reset(token)


def is_quiet() -> bool:
    return _QUIET.get()


def option(name: str, value: str | int | None = None) -> str:
    """An option as the user would type it."""
    if not _AS_FLAGS.get():
        return name if value is None else f"{name}={quoted(value) if isinstance(value, str) else value}"
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    return f"--{flag} {shlex.quote(str(value))}"


def refusal(file: str, cause: str, line: int | None = None, column: str | None = None) -> ValueError:
    return InputError(cause, file=file, row=line, column=column)


class Difference(str):
    """A sentence about some names or numbers, which remembers them so that those of blocks can be joined."""

    about: str
    items: list[Any]

    @classmethod
    def of(cls, about: str, items: list[Any]) -> Difference:
        listed = several(items) if isinstance(items[0], str) else several(map(str, items)).replace('"', "")
        sentence = cls(f"{about}: {listed}.")
        sentence.about, sentence.items = about, items
        return sentence


def each_once(notes: Iterable[str]) -> tuple[str, ...]:
    found: dict[str, list[Any]] = {}
    for note in notes:
        about, items = (note.about, note.items) if isinstance(note, Difference) else (note, [])
        found.setdefault(about, []).extend(items)
    return tuple(str(Difference.of(about, items)) if items else about for about, items in found.items())
