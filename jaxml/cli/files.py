"""The file that a command reads: its options, and what the reader says of it."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path
from typing import Any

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
