"""Columns whose values have types, as in JSON, Parquet and data in memory, on their way into a `Table`.

Numbers stay numbers. Any other value is spelt as a CSV file would have it, and so meets the same rules.
"""

from __future__ import annotations

import contextlib
import json
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxml.data import cells
from jaxml.data.schema import Schema
from jaxml.errors import quoted
from jaxml.io import roles
from jaxml.io.columns import Table
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.wording import option, refusal

# An array of numbers, or Python's values with None for a gap.
Column = np.ndarray | Sequence[Any]
_NUMBER_TYPES = {int, float, bool, type(None)}
_LISTS = (list, tuple, set, frozenset, np.ndarray)


def spelt(value: Any) -> str:
    """A value as the text of a cell."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, (*_LISTS, Mapping)):
        return json.dumps(value, ensure_ascii=False, default=_plain)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else spelt(value)


def from_arrow(column: Any) -> Column:
    import pyarrow as pa

    plain = pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count)
    if pa.types.is_temporal(column.type):  # Python's own types hold no nanoseconds
        column = column.cast(pa.string())
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in column.to_pylist()]
    return column.to_numpy(zero_copy_only=False) if plain else column.to_pylist()


def keep_index_apart(schema: Any, found: Found) -> None:
    """Arrow makes columns of a pandas index, which is no feature in the frame either."""
    with contextlib.suppress(ValueError, TypeError, KeyError):  # other programs write this entry too
        for name in (name for name in schema.pandas_metadata["index_columns"] if name in schema.names):
            found.kinds[name] = "id"
            found.note(f"Took {quoted(name)}, the index of a pandas frame, as an id.")


class TypedTable:
    """Converts batches of columns, which come in the order of `names`."""

    def __init__(self, found: Found, names: Sequence[Any], options: Options, like: Schema | None) -> None:
        header = [cells.tidy(str(name)) or roles.made_up_name(j) for j, name in enumerate(names)]
        roles.assign(found, header, options, like)
        self._found, self._table, self._has_lists = found, Table(found, options, like), False
        found.categories = {column.name: column.categories for column in like.non_numeric} if like else {}

    def block(self, lines: Sequence[int], columns: Sequence[Column]) -> Block:
        found, named = self._found, dict(zip(self._found.header, columns, strict=True))
        numeric = (name for name in found.columns or () if found.kinds.get(name, "number") == "number")
        ready = {n: values for n in numeric if (values := self._numbers(n, named[n], lines)) is not None}

        def grid(names: Sequence[str]) -> np.ndarray:
            texts = np.empty((len(lines), len(names)), object)
            for j, name in enumerate(names):
                texts[:, j] = self._texts(name, named[name], lines)
            return texts

        return self._table.of_columns(lines, grid, ready)

    def _numbers(self, name: str, column: Column, lines: Sequence[int]) -> np.ndarray | None:
        """The column as floats, or None if its cells have to be read one by one."""
        if isinstance(column, np.ndarray) or set(map(type, column)) <= _NUMBER_TYPES:
            with contextlib.suppress(OverflowError):
                values = np.asarray(column, np.float64)
                return None if np.isinf(values).any() else values
        for line, value in zip(lines, column, strict=True):
            if isinstance(value, _LISTS) and len(value) and all(isinstance(v, numbers.Real) for v in value):
                cause = (
                    f"holds a list of numbers. Give each its own column, or pass {option('ignore', name)}."
                )
                raise refusal(self._found.file, cause, line, name)
        return None

    def _texts(self, name: str, column: Column, lines: Sequence[int]) -> Any:
        found = self._found
        if isinstance(column, np.ndarray):
            distinct, codes = np.unique(column, return_inverse=True)
            return np.array(self._texts(name, list(distinct), lines), object)[codes]
        if found.label_columns == (name,):
            self._has_lists = self._has_lists or any(isinstance(v, (*_LISTS, Mapping)) for v in column)
            if self._has_lists:  # where [] says "no tags", a gap says "not known"
                return [self._gap() if v is None or v is np.nan else spelt(v) for v in column]
        if categories := found.categories.get(name):  # a number matches the category that spells it
            spelling: dict[Any, Any] = {cells.number(category, "."): category for category in categories}
            return [
                spelt(spelling.get(v, v) if isinstance(v, numbers.Real | np.bool_) else v) for v in column
            ]
        try:
            return list(map(spelt, column))
        except (TypeError, RecursionError) as error:
            raise refusal(
                found.file, f"holds a value that is not plain data ({error}).", None, name
            ) from None

    def _gap(self) -> str:
        self._found.note("Took rows with no list of tags as not known. Give [] to a row that has no tags.")
        return "?"
