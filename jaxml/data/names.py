"""Matching the named columns of a DataFrame, or the index of a Series, to those of training."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.data.checks import as_table
from jaxml.data.labels import Labels, is_tag_lists, tags_in
from jaxml.errors import InputError, listing


def column_names(table: Any) -> tuple[str, ...] | None:
    """A table's column names, unless they are only positions; the tags of lists of tags; else None."""
    if isinstance(table, Labels):
        return table.names
    if is_tag_lists(table):
        return tags_in(table)
    table = as_table(table)
    columns = list(getattr(table, "column_names" if _is_arrow(table) else "columns", ()))
    if not columns or columns == list(range(len(columns))):
        return None
    return tuple(str(column) for column in columns)


def _is_arrow(table: Any) -> bool:
    return hasattr(type(table), "column_names")


def in_training_order(table: Any, expected: tuple[str, ...] | None, name: str) -> Any:
    """A DataFrame with its columns matched to `expected` by name. Unnamed input passes as it is."""
    table = as_table(table)
    given = column_names(table)
    if is_tag_lists(table):
        if new := [repr(tag) for tag in given or () if expected is not None and tag not in expected]:
            raise InputError(f"{name} has tags that training did not have: {listing(new)}. Leave them out.")
        return (
            table
            if expected is None
            else Labels.of_tags(
                table.to_list() if hasattr(table, "to_list") else table, expected
            ).indicators()
        )
    if expected is None and given is not None and hasattr(table, "iloc") and _numbered(table.columns):
        raise InputError(
            f"The columns of {name} are numbered out of order, and there are no names to match them to. "
            f"Pass {name}.sort_index(axis=1), or {name}.to_numpy() if they are in the right order."
        )
    if given is None and hasattr(table, "iloc") and table.ndim == 2:
        numbers = tuple(map(str, table.columns))
        given = numbers if set(numbers) == set(expected or ()) else None
    if expected is None or given is None or given == expected:
        return table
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
    order = [position[column] for column in expected]
    return table.select(order) if _is_arrow(table) else getattr(table, "iloc", table)[:, order]


def _numbered(columns: Any) -> bool:
    """Whether the columns are called 0, 1, 2 and so on, in any order."""
    return all(isinstance(c, int | np.integer) for c in columns) and set(columns) == set(range(len(columns)))


def by_label(values: Any, names: tuple[str, ...] | None, count: int, name: str) -> Any:
    """A Series with one value per label, put in the labels' order by its index. Other input passes."""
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
