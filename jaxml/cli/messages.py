"""What the command says on standard error, in its own terms and with no traceback."""

from __future__ import annotations

import contextlib
import errno
import re
import shlex
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import click

from jaxml.cli import cache
from jaxml.errors import Advice, Cell, InputError, Message, Option, Wording, counting_rows_from

_MISTAKES = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
_ARGUMENTS = "memory_budget|max_steps|max_rows|min_labels|top_k|n_hidden|group_size|block_size|dtype|tol|cv"
_FLAGS = {"cv": "--folds"}
# Advice that only Python can follow, and what the command offers in its place.
_ADVICE = {
    " (see input_scale and sample in elm.init) or the weights": " (see --scale)",
    " to mean 0 and variance 1, for example with StandardScaler": " with --scale standard",
    "Shift them, or": "Pass --scale none if they were so before scaling, or",
    "Lower C or the weights": "Lower -C",
    "Choose a kernel such as kernels.RBF(), raise alpha": "Pass --kernel rbf, raise --alpha",
    "train with landmarks=N for a smaller N": "pass --landmarks N for a smaller N",
    "lower C": "lower -C",
    "lower gamma or the degree": "lower --gamma or --degree",
    "use a ridge of": "use a --ridge of",
    'choose "cpu" or leave the device out': "pass --device cpu or leave --device out",
    ', or start the learner with unknown="skip" to': ", or start from a state of train --elm, which can",
    "Scale X.": "Pass --scale standard.",
}
# Quoted text is matched first and kept, since it is a name from the user's file.
_WORDS = re.compile(
    rf"""(?<!\w)'[^']*'|"[^"]*"|\b(?P<name>{_ARGUMENTS}|gamma(?==))\b(?:=(?:"(?P<word>\w+)"|(?P<value>[\w.+-]*\w)))?"""
    r"|^(?P<first>alpha|landmarks|gamma|coef0|degree|keep|epsilon|ridge|forgetting|threshold|C)(?= is | has )"
)
_ROW = re.compile(r"^(?:Row (\d+)(?: of X)?|[XY]\[(\d+), \d+\])")


class Flags(Wording):
    """Words a message for the command line, where options are flags and rows count from 1."""

    def option(self, option: Option) -> str:
        if option.value is None or isinstance(option.value, bool):
            return flag(f"no_{option.name}" if option.value is False else option.name)
        return f"{flag(option.name)} {shlex.quote(str(option.value))}"

    def cell(self, cell: Cell) -> str:
        return f"Row {cell.row + 1:,}" + ("" if cell.column is None else " has a value that")

    def advice(self, advice: Advice) -> str:
        return advice.command


def worded(message: Any) -> str:
    """Return a note, a warning or an error in the command's own terms."""
    if isinstance(message, Warning) and message.args and isinstance(message.args[0], Message):
        message = message.args[0]
    message = message.message if isinstance(message, InputError) else message
    return Flags().text(message if isinstance(message, str) else str(message))


class Refusal(click.ClickException):
    """A user's mistake."""

    exit_code = 2


def printable(text: str) -> str:
    """Text with control characters escaped, so that a name from a file cannot steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _is_quiet() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.params.get("quiet"))


def say(*notes: str) -> None:
    if not _is_quiet():
        for note in notes:
            click.echo(printable(worded(note)), err=True)


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Warning: {printable(worded(note))}", err=True)


def flag(name: str) -> str:
    return "-C" if name == "C" else _FLAGS.get(name, "--" + name.replace("_", "-"))


def in_flags(message: str) -> str:
    """A learner's message, with flags where it names Python's arguments."""

    def spelt(match: re.Match[str]) -> str:
        name, value = match["name"] or match["first"], match["word"] or match["value"]
        return f"{flag(name)} {value or ''}".rstrip() if name else match[0]

    for python, command in _ADVICE.items():
        message = message.replace(python, command)
    return _WORDS.sub(spelt, message)


@contextlib.contextmanager
def translated(rows_before: int = 0) -> Iterator[None]:
    """Around calls into the learners, which count the rows of one call from 0 and know no flags."""

    def numbered(match: re.Match[str]) -> str:
        return f"Row {rows_before + int(match[1] or match[2]) + 1:,}" + (
            " has a value that" if match[2] else ""
        )

    try:
        with counting_rows_from(rows_before):
            yield
    except ValueError as error:
        if isinstance(error, InputError) and not all(isinstance(p, str) for p in error.message.parts):
            raise
        raise InputError(_ROW.sub(numbered, in_flags(str(error)))) from None


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Around a whole command: each warning is one line, and each failure one message."""
    from jaxml.io.later import BlankTexts
    from jaxml.io.wording import spelt_as_flags

    blank: list[int] = []  # each block of a file has its own count

    def show(message: Any, *details: Any, **more: Any) -> None:
        if isinstance(message, BlankTexts):
            blank.append(message.args[0])
        elif not cache.repair(str(message)):
            warn([in_flags(worded(message))])

    with warnings.catch_warnings(), spelt_as_flags(quiet=_is_quiet()):
        warnings.filterwarnings("default", category=UserWarning)
        warnings.filterwarnings("always", category=BlankTexts)
        warnings.showwarning = show
        try:
            yield
            warn([str(BlankTexts(sum(blank)))] if blank else [])
        except ValueError as error:
            raise Refusal(printable(worded(error))) from None
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" not in str(error):  # as XLA says it
                raise
            raise click.ClickException("Out of memory. Free some, or use fewer rows or units.") from None
        except KeyboardInterrupt:
            raise click.exceptions.Exit(130) from None
        except OSError as error:
            if error.errno == errno.EPIPE:  # the reader has had enough, and click ends quietly
                raise
            raise _failure(error) from None


def _failure(error: OSError) -> click.ClickException:
    cause = printable(f"{error.filename or 'Input or output failed'}: {error.strerror or error}.")
    if isinstance(error, _MISTAKES):
        return Refusal(f"{cause} Check the path.")
    return click.ClickException(cause)
