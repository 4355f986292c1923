"""Matches the named columns of a table, or the index of a Series, to those of training."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxml.data.frames import Frame, as_table, is_arrow_table
from jaxml.data.labels import Labels, is_tag_lists, tags_in
from jaxml.errors import InputError, listing, several


def column_names(table: Any) -> tuple[str, ...] | None:
    """Return a table's column names or the tags in lists of tags, or None if there are only positions."""
    if isinstance(table, Labels):
        return table.names
    if is_tag_lists(table):
        return tags_in(table)
    table = as_table(table)
    columns = list(getattr(table, "column_names" if is_arrow_table(table) else "columns", ()))
    if not columns or columns == list(range(len(columns))):
        return None
    return check_unique([str(column) for column in columns], "The table")


def loose_name(name: str) -> str:
    """Return a name in a form that ignores case, underscores and extra spaces."""
    return " ".join(name.casefold().replace("_", " ").split())


def check_unique(header: Sequence[str], file: str) -> tuple[str, ...]:
    """Return the header, or raise if it repeats a name."""
    if repeated := [name for name, count in collections.Counter(header).items() if count > 1]:
        cause = f"has more than one column named {several(repeated)}. Give each its own name."
        raise InputError(cause, file=file)
    return tuple(header)


def with_training_names(header: Sequence[str], trained: Sequence[str]) -> tuple[str, ...]:
    """Rename the columns that differ from a training column only in case, underscores or spaces."""
    present, known = set(header), set(trained)
    absent = {loose_name(name): name for name in trained if name not in present}
    return tuple(name if name in known else absent.pop(loose_name(name), name) for name in header)


def positions_of(features: Sequence[str], header: Sequence[str], file: str) -> list[int]:
    """Return where each training feature is in a header that may have further columns."""
    position = {name: j for j, name in enumerate(header)}
    if missing := [name for name in features if name not in position]:
        raise InputError(f"lacks {several(missing)}, which training had. Add the columns.", file=file)
    return [position[name] for name in features]


def in_training_order(table: Any, expected: tuple[str, ...] | None, name: str) -> Any:
    """Return a table with exactly the columns `expected`, matched by name. Unnamed input is not changed."""
    table = as_table(table)
    given = column_names(table)
    if is_tag_lists(table):
        if expected is None:
            return table
        if new := [repr(tag) for tag in sorted(set(given or ()).difference(expected))]:
            raise InputError(f"{name} has tags that training did not have: {listing(new)}. Leave them out.")
        return Labels.of_tags(table.to_list() if hasattr(table, "to_list") else table, expected).indicators()
    is_frame = isinstance(table, Frame) or (hasattr(table, "iloc") and table.ndim == 2)
    if is_frame and expected is None and given is not None and _numbered(table.columns):
        raise InputError(
            f"The columns of {name} are numbered out of order, and there are no names to match them to. "
            f"Pass {name}.sort_index(axis=1), or {name}.to_numpy() if they are in the right order."
        )
    if is_frame and given is None:
        numbers = tuple(map(str, table.columns))
        given = numbers if set(numbers) == set(expected or ()) else None
    if (order := training_order(given, expected, name)) is None:
        return table
    if isinstance(table, Labels):
        return table.select(np.array(order))
    selects = isinstance(table, Frame) or is_arrow_table(table)
    return table.select(order) if selects else getattr(table, "iloc", table)[:, order]


def training_order(
    given: tuple[str, ...] | None, expected: tuple[str, ...] | None, name: str
) -> list[int] | None:
    """Return where each expected column is, or None if nothing has to move. The names must be the same."""
    if expected is None or given is None or given == expected:
        return None
    position = {column: i for i, column in enumerate(given)}
    missing = [repr(column) for column in expected if column not in position]
    extra = [repr(column) for column in sorted(position.keys() - set(expected))]
    if missing or extra or not len(position) == len(given) == len(expected):
        faults = [
            f"{kind}: {listing(names)}" for kind, names in (("missing", missing), ("new", extra)) if names
        ]
        raise InputError(
            f"The columns of {name} differ from those in training ({'; '.join(faults) or 'repeated names'}). "
            "Pass the same columns."
        )
    return [position[column] for column in expected]


def _numbered(columns: Any) -> bool:
    """Return whether the columns are called 0, 1, 2 and so on, in any order."""
    return all(isinstance(c, int | np.integer) for c in columns) and set(columns) == set(range(len(columns)))


def by_label(values: Any, names: tuple[str, ...] | None, count: int, name: str) -> Any:
    """Put a Series with one value per label in the labels' order. Other input is not changed."""
    if not hasattr(values, "iloc") or values.ndim != 1 or list(values.index) == list(range(count)):
        return values
    if names is None and not _numbered(values.index):
        return values
    expected, given = names or tuple(map(str, range(count))), [str(key) for key in values.index]
    if given == list(expected):
        return values
    if len(set(given)) != count or sorted(given) != sorted(expected):
        raise InputError(
            f"The index of {name} ({listing(given)}) does not list each label once ({listing(expected)}). "
            "Correct it, or pass an array in the labels' order."
        )
    return values.iloc[[given.index(key) for key in expected]]
