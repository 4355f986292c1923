"""The files that flags name: how to read the input, and whether the output can be written."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import filelock

from jaxml.cli.messages import say, warn
from jaxml.data.labels import Labels
from jaxml.datasets import Dataset
from jaxml.errors import InputError, counted
from jaxml.io.options import Options


def options_of(flags: dict[str, Any]) -> Options:
    values = {field.name: flags[field.name] for field in dataclasses.fields(Options)}
    labels = values["labels"]
    if flags["no_labels"]:
        if labels or values["tags"]:
            raise InputError("--no-labels contradicts --labels and --tags. Pass one of them.")
        values["labels"] = False
    elif len(labels) == 1 and re.fullmatch(r"[-+]?[0-9]{1,9}", labels[0]):
        values["labels"] = int(labels[0])
    options = Options.checked(**values)
    return options if flags.get("groups") is None else options.with_groups(flags["groups"])


def name_of(source: str) -> str:
    return "standard input" if source == "-" else source


def noted(data: Dataset) -> Dataset:
    """Says what the reader concluded."""
    say(*data.notes)
    warn(data.differences)
    return data


def need_labels(data: Dataset, source: str) -> Labels:
    if (labels := data._labels) is None:
        raise InputError(f"{name_of(source)} has no labels. Name their columns with --labels.")
    return labels


def say_size(rows: int, data: Dataset) -> None:
    """`data` may be a sample of the `rows`."""
    features, labels = counted(data._schema.n_features, "feature"), counted(len(data.label_names), "label")
    say(f"Read {counted(rows, 'row')}, {features} and {labels}.")


def is_same(first: str, second: str | None) -> bool:
    paths = [Path(name).expanduser() for name in (first, second) if name]
    return len(paths) == 2 and all(map(Path.is_file, paths)) and paths[0].samefile(paths[1])


def check_output(name: str, *inputs: str | None) -> None:
    """Refuses before the work what would fail, or destroy an input, after it."""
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


def claim_output(name: str, *inputs: str | None) -> None:
    """`check_output` for a model, which no other command may then write until this one ends.

    The system holds the lock for the process, so a kill frees it.
    """
    check_output(name, *inputs)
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


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with filelock.FileLock(path, blocking=False):
        try:
            yield
        finally:
            # filelock refuses a lock on a file that has gone meanwhile. On Windows it removes the file.
            with contextlib.suppress(OSError):
                path.unlink()
