"""A hierarchy of labels as the user gives it: a dict, a table of children and parents, or Mulan's XML."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxml.data.cells import tidy
from jaxml.data.dataset import Dataset
from jaxml.datasets import reader
from jaxml.errors import InputError, Option, several
from jaxml.io import arff_header
from jaxml.io.options import Options
from jaxml.model.hierarchy import Hierarchy, children_first
from jaxml.runtime.warning import warn

Pairs = list[tuple[str, str]]


def pairs_in(hierarchy: Any) -> Pairs:
    """Return each (child, parent) pair by name. A cycle is an error."""
    if isinstance(hierarchy, str | os.PathLike) and Path(hierarchy).suffix.lower() == ".json":
        hierarchy = _in_json(Path(hierarchy).expanduser())
    if isinstance(hierarchy, Mapping):
        listed = [(child, parent) for child, parents in hierarchy.items() for parent in _each(parents)]
    elif isinstance(hierarchy, str | os.PathLike):
        path = Path(hierarchy).expanduser()
        listed = arff_header.xml_parents(path) if path.suffix.lower() == ".xml" else _in_table(path)
    else:
        raise InputError(
            Option("hierarchy"), f" is a {type(hierarchy).__name__}. Pass a dict of parents, or a file."
        )
    pairs = [(_name(child), _name(parent)) for child, parent in listed]
    if childless := [parent for child, parent in pairs if parent and not child]:
        raise InputError(
            f"The hierarchy has a blank child under {several(childless)}. Name it, or drop the row."
        )
    pairs = [pair for pair in dict.fromkeys(pairs) if all(pair)]  # a top label has no parent
    children_first(pairs)
    return pairs


def applied(pairs: Pairs, data: Dataset) -> tuple[Dataset, Hierarchy]:
    """Return the data with an unknown label for each parent that it lacks, and the hierarchy."""
    if not pairs or (labels := data._labels) is None:
        return data, Hierarchy()
    names, parents = dict.fromkeys(data.label_names), dict[str, list[str]]()
    for child, parent in pairs:
        parents.setdefault(child, []).append(parent)
    for name in children_first(pairs):
        names |= dict.fromkeys(parents.get(name, ()) if name in names else ())
    if not (used := [pair for pair in pairs if pair[0] in names]):
        raise InputError(
            f"No child in the hierarchy is a label. It has {several(parents)}, and the labels are "
            f"{several(names)}. Give each child, written as its label is, with its parent."
        )
    if joined := [name for name in names if "|" in name and name not in data.label_names]:
        raise InputError(
            f"The hierarchy joins parents in {several(joined)}. Give each a row, or pass a list."
        )
    if unused := [child for child in parents if child not in names]:
        warn(f"The hierarchy names children that are not labels, which are left out: {several(unused)}.")
    schema = replace(data._schema, label_names=tuple(names))
    labels = labels.moved(range(labels.n_labels), len(names))
    return data._with(Y=labels, _schema=schema), Hierarchy.of(used, schema.label_names)


def _each(parents: Any) -> list[Any]:
    return list(parents) if np.iterable(parents) and not isinstance(parents, str | Mapping) else [parents]


def _joined(entries: list[tuple[str, Any]]) -> dict[str, list[Any]]:
    """Merge the entries of a JSON object, which may name a child twice."""
    joined: dict[str, list[Any]] = {}
    for child, parents in entries:
        joined.setdefault(child, []).extend(_each(parents))
    return joined


def _name(value: Any) -> str:
    if isinstance(value, Mapping | list):
        raise InputError("The hierarchy is nested. Give each child with its parent: {child: parent}.")
    return "" if value is None or value != value else tidy(str(value))


def _in_json(path: Path) -> Any:
    """Return the dict from child to parents, or the path itself if the file lists rows."""
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_joined)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not JSON ({error}). Correct it.", file=str(path)) from None
    return content if isinstance(content, dict) else path


def _in_table(path: Path) -> list[tuple[Any, Any]]:
    def column(name: str, other: str) -> np.ndarray:
        """Read a column as ids, which keeps names such as 01 and NA. `other` is the required feature."""
        ids = reader.whole(path, Options.checked(labels=False, ids=name, text=other), None).ids
        return ids[min(ids, key=lambda own: own.casefold() != name)]

    try:
        return list(zip(column("child", "parent"), column("parent", "child"), strict=True))
    except InputError as error:
        raise error.extended(" A hierarchy is a table with the columns child and parent.") from None
