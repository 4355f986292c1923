"""The files that a command writes: the format that a name asks for, and what a file may replace."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import click
import filelock

from jaxml.cli import writers
from jaxml.cli.files import is_same
from jaxml.cli.messages import say, warn
from jaxml.errors import InputError
from jaxml.storage import files
from jaxml.storage.atomic import replacing
from jaxml.storage.container import is_model_file

# The kinds of file, as messages name them.
_MODEL, _TEXT, _PAGE, _OTHER = "a model", "a text file", "an HTML page", "a file of another kind"
_WORKBOOK, _PARQUET = "a workbook", "a Parquet file"
_TABLES: dict[str, type[writers.Writer]] = {
    ".csv": writers.Csv,
    ".tsv": writers.Tsv,
    ".jsonl": writers.JsonLines,
    ".ndjson": writers.JsonLines,
    ".json": writers.Json,
    ".parquet": writers.Parquet,
    ".xlsx": writers.Workbook,
}
_BINARY_TABLES = {".parquet": _PARQUET, ".xlsx": _WORKBOOK}
_PAGES = (".html", ".htm")
_COMPRESSIONS = {".gz": b"\x1f\x8b", ".bz2": b"BZh", ".xz": b"\xfd7zXZ\x00", ".zst": b"\x28\xb5\x2f\xfd"}
_MAGICS = {b"PK\x03\x04": _WORKBOOK, b"PAR1": _PARQUET, b"%PDF": _OTHER}
_MAGICS |= {magic: f"a {suffix} file" for suffix, magic in _COMPRESSIONS.items()}
_MAGICS |= dict.fromkeys([b"\xff\xfe", b"\xfe\xff"], _TEXT)  # UTF-16, which has zero bytes
# A model may have any name but one that promises another format.
_NO_MODELS = {*_TABLES, *_PAGES, *_COMPRESSIONS}
_NO_MODELS |= {".tab", ".txt", ".xls", ".arff", ".libsvm", ".mat", ".npz", ".feather", ".xml", ".zip"}
_NO_MODELS |= {".pkl", ".pickle", ".joblib", ".onnx"}
_SNIFFED_BYTES = 1024


@dataclass(frozen=True)
class Destination:
    """A checked place for a table or a page. Without a name it is standard output."""

    name: str | None
    suffix: str
    compression: str = ""

    @classmethod
    def of_table(cls, name: str | None, *inputs: str | None, jsonl: bool | None = False) -> Destination:
        """A name without an extension gets CSV, or JSON Lines if `jsonl` is set."""
        default = ".jsonl" if jsonl else ".csv"
        if name is None or name == "-":
            return cls(None, default)
        _check_writable(name, inputs)
        suffix, compression = _extensions(name, tuple(_TABLES))
        if jsonl and _TABLES[suffix or default] is not writers.JsonLines:
            raise InputError(f"--jsonl contradicts the name {name}. Leave it out, or end the name in .jsonl.")
        if compression and suffix in _BINARY_TABLES:
            raise InputError(f"{suffix} files are compressed already. Leave {compression} out of {name}.")
        _check_kind(name, f"a {compression} file" if compression else _BINARY_TABLES.get(suffix, _TEXT))
        return cls(name, suffix or default, compression)

    @classmethod
    def of_page(cls, name: str, *inputs: str | None) -> Destination:
        _check_writable(name, inputs)
        suffix, compression = _extensions(name, _PAGES)
        # Text under the name of a page is one, however it starts.
        _check_kind(name, *([f"a {compression} file"] if compression else [_PAGE, *[_TEXT] * bool(suffix)]))
        return cls(name, suffix, compression)

    @contextlib.contextmanager
    def _stream(self) -> Iterator[BinaryIO]:
        """Yield a stream whose bytes replace the file once the block ends without an error."""
        with contextlib.ExitStack() as stack:
            stream: Any = (
                sys.stdout.buffer if self.name is None else stack.enter_context(replacing(self.name))
            )
            if self.compression:
                from xopen import xopen

                stream = stack.enter_context(xopen(stream, "wb", threads=0, format=self.compression[1:]))
            yield stream

    @contextlib.contextmanager
    def table(self) -> Iterator[writers.Writer]:
        with self._stream() as stream, contextlib.closing(_TABLES[self.suffix](stream)) as writer:
            yield writer

    def write_page(self, page: str, *, show: Callable[[], None]) -> None:
        """Print the results and then write the page, so that a failure to print replaces no file."""

        def write() -> None:
            with self._stream() as stream:
                stream.write(page.encode(errors="backslashreplace"))
            say(f"Wrote {self.name}.")

        _show_then_write(show, write)


def claim_model(name: str, *inputs: str | None) -> None:
    """Check the place for a model, which no other command may then write until this one ends.

    The system holds the lock for the process, so a kill frees it.
    """
    _check_writable(name, inputs)
    if (suffix := Path(name).suffix.lower()) in _NO_MODELS:
        raise InputError(f"{name} would hold a model, which is no {suffix} file. End the name in .jaxml.")
    _check_kind(name, _MODEL)
    path = Path(os.path.realpath(Path(name).expanduser()))
    if path.exists() and not path.is_file():
        return
    lock = path.with_name(f".{path.name[:48]}.{zlib.crc32(os.fsencode(path.name.casefold())):08x}.lock")
    try:
        click.get_current_context().with_resource(_locked(lock))
    except filelock.Timeout:
        raise InputError(
            f"Another jaxml command is writing {name}. Wait for it to end, or pass another name."
        ) from None


def save_model(model: Any, name: str, *, show: Callable[[], None], note: str) -> None:
    """Print the results and then save the model, so that a failure to print replaces no file."""

    def save() -> None:
        files.save(model, name)
        say(f"{note} and saved to {name}.")

    _show_then_write(show, save, rescue=lambda: rescue_model(model, name, "The model"))


def rescue_model(model: Any, name: str, what: str) -> None:
    """Save the work of a command that is failing: at `name` if that is free, and otherwise beside it."""
    path = Path(name).expanduser()
    if not path.is_file() or not path.stat().st_size:
        files.save(model, path)
        return warn([f"{what} is saved to {name}."])
    others = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    files.save(model, other := next(other for other in others if not os.path.lexists(other)))
    return warn([f"{what} is saved to {other}, and {name} is as it was."])


def _show_then_write(
    show: Callable[[], None], write: Callable[[], None], rescue: Callable[[], None] = lambda: None
) -> None:
    try:
        show()
    except BaseException as error:
        # A reader that has had enough, as `head` soon has, is no failure.
        (write if isinstance(error, BrokenPipeError) else rescue)()
        raise
    write()


def _extensions(name: str, known: tuple[str, ...]) -> tuple[str, str]:
    """Return a name's format and compression as extensions. Either may be empty."""
    path = Path(name.lower())
    compression = path.suffix if path.suffix in _COMPRESSIONS else ""
    suffix = (Path(path.stem) if compression else path).suffix
    if suffix and suffix not in known:
        raise InputError(
            f"{name} ends in {suffix}, a format that is not written here. End it in one of "
            f"{', '.join(known)}. Add one of {', '.join(_COMPRESSIONS)} to compress a text format."
        )
    return suffix, compression


def _check_writable(name: str, inputs: tuple[str | None, ...]) -> None:
    """Refuse before the work what would fail, or destroy an input, after it."""
    path = Path(name).expanduser()
    folder = Path(os.path.realpath(path)).parent
    if name == "-":
        raise InputError("This cannot go to standard output. Pass a file's name.")
    if path.is_dir() or name.endswith(("/", os.sep)):
        raise InputError(f"{name} is a folder. Pass a file's name.")
    if any(is_same(name, source) for source in inputs):
        raise InputError(f"{name} is an input of this command, and would be overwritten. Pass another name.")
    if path.exists() and not path.is_file():
        return
    if not folder.is_dir():
        raise InputError(f"{name} cannot be written: {folder} is not a folder. Create it first.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"{name} cannot be written: permission is denied. Pass another path.")


def _check_kind(name: str, *replaceable: str) -> None:
    """Refuse to replace a file of another kind. The first of `replaceable` is what would be written."""
    if (found := _kind_of(Path(name).expanduser())) not in (None, *replaceable):
        raise InputError(
            f"{name} is {found}, and would be replaced by {replaceable[0]}. Pass another name, or delete it."
        )


def _kind_of(path: Path) -> str | None:
    """Return a file's kind by its first bytes, or None if there is nothing to lose."""
    if not path.is_file() or not path.stat().st_size:
        return None
    if is_model_file(path):
        return _MODEL
    with path.open("rb") as stream:
        head = stream.read(_SNIFFED_BYTES)
    if kind := next((kind for magic, kind in _MAGICS.items() if head.startswith(magic)), None):
        return kind
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return _PAGE
    return _OTHER if b"\0" in head else _TEXT


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with filelock.FileLock(path, blocking=False):
        try:
            yield
        finally:
            # filelock refuses a lock on a file that has gone meanwhile. On Windows it removes the file.
            with contextlib.suppress(OSError):
                path.unlink()
