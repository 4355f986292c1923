"""The summary that printing a model gives."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jaxml.data.schema import Schema
from jaxml.errors import counted, printable
from jaxml.runtime import memory

_NAMES_SHOWN = 6


def summary(model: Any, title: str, facts: Mapping[str, str | Sequence[str]]) -> str:
    """Return a line for the labels, the columns, each of the learner's own facts, and the size."""
    view = model._model
    rows = "holds training rows" if view._holds_rows else "holds no training rows"
    lines = {"labels": f"{view.n_labels:,}" + _some(model.label_names), "columns": _columns(model._schema)}
    found = [title]
    for name, value in (
        lines | dict(facts) | {"size": f"{memory.show(_size(model, set()))}; {rows}"}
    ).items():
        for i, text in enumerate([value] if isinstance(value, str) else value):
            found.append(f"  {'' if i else name:<13}{printable(text)}")
    return "\n".join(found)


def _some(names: Sequence[str] | None) -> str:
    shown = [name if len(name) <= 30 else name[:27] + "..." for name in (names or ())[:_NAMES_SHOWN]]
    return f": {', '.join(shown)}{', ...' * (len(names) > len(shown))}" if names else ""


def _columns(schema: Schema) -> list[str]:
    kinds = collections.defaultdict[str, list[str]](list)
    for column in schema.non_numeric:
        kinds[column.kind].append(column.name)
    lines = [
        counted(len(names), f"{kind} column") + _some(names * schema.named) for kind, names in kinds.items()
    ]
    numbers = counted(schema.n_numbers, "numeric column") + _some(
        schema.number_columns if schema.named else None
    )
    return [numbers] * bool(schema.n_numbers) + lines


def _size(value: Any, seen: set[int]) -> int:
    """Return about how many bytes a file takes for the value."""
    if isinstance(value, str):
        return len(value) + 3
    if isinstance(value, tuple | list | dict):
        return sum(_size(part, seen) for part in (value.values() if isinstance(value, dict) else value))
    if not dataclasses.is_dataclass(value):
        return getattr(value, "nbytes", 0)
    if id(value) in seen:
        return 0
    seen.add(id(value))
    return sum(
        _size(getattr(value, f.name), seen) for f in dataclasses.fields(value) if "unsaved" not in f.metadata
    )
