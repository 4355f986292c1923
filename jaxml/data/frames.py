"""The columns of a table in memory as NumPy arrays, without importing the library that made it.

A column is an array of numbers, datetime64 or timedelta64, or an array of objects with None or NaN for a
missing value.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.schema import Schema
from jaxml.errors import Cell, InputError, several

_PANDAS_NULLS = ("NAType", "NaTType")


@dataclass(frozen=True, eq=False)
class Frame:
    """Named columns that were given as dicts. It has the few members of a DataFrame that jaxml uses."""

    columns: tuple[Any, ...]
    arrays: tuple[np.ndarray, ...]
    n_rows: int
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.columns)

    def __len__(self) -> int:
        return self.n_rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        grid = stacked_columns(self.arrays, self.n_rows)
        if grid.dtype == object and set(map(type, grid.flat)) <= {int, float, bool, type(None)}:
            dtype = dtype or np.float64
        return np.asarray(grid, dtype)

    def select(self, positions: Sequence[int]) -> Frame:
        """Return the columns at these positions."""
        names, arrays = (tuple(part[j] for j in positions) for part in (self.columns, self.arrays))
        return Frame(names, arrays, self.n_rows)


def as_table(rows: Any) -> Any:
    """Convert a dict for one row, a dict of columns or a list of dicts to a Frame.

    An Arrow array becomes a list, and any other input is returned as it is.
    """
    if hasattr(type(rows), "to_pylist") and not hasattr(rows, "shape"):
        rows = rows.to_pylist()
    if isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        return _of_rows(rows)
    if sparse.issparse(rows) or not isinstance(rows, Mapping):
        return rows
    columns = list(rows.values())
    if columns and all(isinstance(column, Mapping) for column in columns):  # from `DataFrame.to_dict`
        index = dict.fromkeys(key for column in columns for key in column)
        columns = [[column.get(key) for key in index] for column in columns]
    if not columns or not all(np.iterable(c) and not isinstance(c, str | bytes) for c in columns):
        return _of_rows([rows])
    arrays = tuple(map(as_column, columns))
    if len(set(map(len, arrays))) > 1:
        raise InputError("The dict's columns differ in length. Give each one value per row.")
    return Frame(tuple(rows), arrays, len(arrays[0]))


def _of_rows(rows: Sequence[Any]) -> Frame:
    for i, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(Cell("X", i), f" is a {type(row).__name__} among dicts. Make it a dict.")
    names = tuple(dict.fromkeys(name for row in rows for name in row))
    return Frame(names, tuple(objects([row.get(name) for row in rows]) for name in names), len(rows))


def is_arrow_table(table: Any) -> bool:
    return hasattr(type(table), "column_names")


def is_sparse_frame(table: Any) -> bool:
    """Return whether this is a pandas frame of sparse columns that leave out zeros."""
    is_frame = hasattr(table, "iloc") and table.ndim == 2 and table.size > 0
    return is_frame and all(getattr(dtype, "fill_value", None) == 0 for dtype in table.dtypes)


def is_jax_sparse(table: Any) -> bool:
    return type(table).__module__.startswith("jax.experimental.sparse")


def columns_of(table: Any, positions: Iterable[int] | None = None) -> list[np.ndarray]:
    """Return some or all columns of a Frame, a pandas or polars frame, an Arrow table or a matrix."""
    columns: Any
    if isinstance(table, Frame):
        return [table.arrays[j] for j in positions or range(table.shape[1])]
    if hasattr(table, "iloc"):
        columns = [column for _, column in table.items()]
    elif is_arrow_table(table):
        columns = table.columns
    elif hasattr(table, "get_columns"):
        columns = table.get_columns()
    else:
        columns = (table.toarray() if sparse.issparse(table) else np.asarray(table)).T
    return [as_column(columns[j]) for j in positions or range(len(columns))]


def with_durations_like(table: Any, schema: Schema | None) -> Any:
    """Return an Arrow table's durations as plain counts, if that is how the training data had them."""
    if schema is None or schema.durations_in_seconds:
        return table
    if not is_arrow_table(table):
        types = zip(getattr(table, "columns", ()), getattr(table, "dtypes", ()), strict=False)
        durations = [
            str(name) for name, kind in types if str(kind).lower().startswith(("timedelta", "duration"))
        ]
        if unclear := [name for name in durations if name in (schema.number_columns or ())]:
            raise InputError(
                f"X has durations in {several(unclear)}, where the model was trained on plain numbers. "
                "Pass numbers in the unit of training, or the Arrow table or Parquet file."
            )
        return table
    import pyarrow as pa

    fields = [one.with_type(pa.int64()) if pa.types.is_duration(one.type) else one for one in table.schema]
    return table.cast(pa.schema(fields))


def as_column(values: Any) -> np.ndarray:
    """Convert a list, or a NumPy, pandas, polars or Arrow column."""
    if hasattr(type(values), "to_pylist"):
        return _of_arrow(values)
    if str(getattr(values, "dtype", "")).startswith("period["):
        values = values.dt.start_time if hasattr(values, "dt") else values.start_time
    dtype = getattr(values, "dtype", None)
    kind = dtype.kind if isinstance(dtype, np.dtype) and values.ndim == 1 else "O"
    if kind == "M" and dtype != "M8[D]":  # `tolist` would give nanoseconds as plain integers
        return np.asarray(values).astype("M8[us]")
    if kind in "biufmM":
        return np.asarray(values)
    if hasattr(values, "iloc"):
        return values.astype(object).to_numpy(na_value=None)
    if isinstance(values, np.ndarray):
        return objects(values.tolist())
    return objects(values.to_list() if hasattr(values, "to_list") else values)


def _of_arrow(column: Any) -> np.ndarray:
    import pyarrow as pa

    if getattr(column.type, "extension_name", "") == "pandas.period":
        return as_column(pa.table({"": column}).to_pandas()[""])
    if pa.types.is_interval(column.type):  # whose parts would pass for a vector
        return objects(None if parts is None else dict(enumerate(parts)) for parts in column.to_pylist())
    is_moment = pa.types.is_timestamp(column.type)
    if is_moment and column.type.tz:
        return objects(column.cast(pa.timestamp("us", column.type.tz), safe=False).to_pylist())
    if is_moment or pa.types.is_date(column.type) or pa.types.is_duration(column.type):
        return as_column(column.to_numpy(zero_copy_only=False))
    if pa.types.is_floating(column.type) or (pa.types.is_integer(column.type) and not column.null_count):
        return column.to_numpy(zero_copy_only=False)
    if pa.types.is_temporal(column.type):  # Python's own types hold no nanoseconds
        column = column.cast(pa.string())
    if pa.types.is_map(column.type):
        return objects(None if pairs is None else dict(pairs) for pairs in column.to_pylist())
    return objects(column.to_pylist())


def objects(values: Iterable[Any]) -> np.ndarray:
    """Return a one-dimensional array of objects, even of lists, with None for pandas' NA and NaT."""
    values = list(without_time_types(values) if isinstance(values, np.ndarray) else values)
    if nulls := tuple(kind for kind in set(map(type, values)) if kind.__name__ in _PANDAS_NULLS):
        values = [None if isinstance(value, nulls) else value for value in values]
    return np.fromiter(values, object, len(values))


def without_time_types(column: np.ndarray) -> np.ndarray:
    """Return timedelta64 as seconds, datetime64 as Python's objects, and any other column as it is."""
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    return column.astype(object) if column.dtype.kind == "M" else column


def stacked_columns(columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    """Put columns side by side. There may be none."""
    if not len(columns):
        return np.empty((n_rows, 0), object)
    return np.stack(list(map(without_time_types, columns)), axis=1)
