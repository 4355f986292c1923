"""What the command says on standard error, in its own terms and with no traceback."""

from __future__ import annotations

import contextlib
import errno
import shlex
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import click

from jaxml.cli import cache
from jaxml.errors import (
    Advice,
    Cell,
    Option,
    Wording,
    is_out_of_memory,
    message_of,
    needing_full_install,
    printable,
)

_MISTAKES = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
# Options whose flag is not their own name.
_FLAGS = {"C": "-C", "cv": "--folds"}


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


def worded(message: str | BaseException) -> str:
    """Return a note, a warning or an error in the command's own terms."""
    return Flags().text(message if isinstance(message, str) else message_of(message))


class UserError(click.ClickException):
    """A mistake in the flags or in a file."""

    exit_code = 2


def _is_quiet() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.params.get("quiet"))


def say(*notes: str) -> None:
    """Print notes on standard error, unless --quiet was passed."""
    if not _is_quiet():
        for note in notes:
            click.echo(printable(worded(note)), err=True)


def warn(notes: Iterable[str | Warning]) -> None:
    """Print warnings on standard error, even with --quiet."""
    for note in notes:
        click.echo(f"Warning: {printable(worded(note))}", err=True)


def flag(name: str) -> str:
    """Return the flag for an option's Python name."""
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Turn each warning of a command into one line, and each failure into one message."""
    from jaxml.data.blank import BlankTexts
    from jaxml.runtime.progress import quietly

    blank: list[int] = []  # each block of a file has its own count

    def show(message: Any, *details: Any, **more: Any) -> None:
        if isinstance(message, BlankTexts):
            blank.append(message.args[0])
        elif not cache.repair(str(message)):
            warn([message])

    with warnings.catch_warnings(), quietly(_is_quiet()):
        warnings.filterwarnings("default", category=UserWarning)
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and other parts that it skips
        warnings.filterwarnings("always", category=BlankTexts)
        warnings.showwarning = show
        try:
            with needing_full_install():
                yield
            warn([str(BlankTexts(sum(blank)))] if blank else [])
        except (ValueError, ModuleNotFoundError) as error:
            raise UserError(printable(worded(error))) from None
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not is_out_of_memory(error):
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
        return UserError(f"{cause} Check the path.")
    return click.ClickException(cause)
