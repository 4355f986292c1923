"""Data in memory, parsed as a file is: frames, Arrow tables, dicts, texts, matrices and lists of tags."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data.checks import as_floats, as_table, check_same_rows
from jaxml.data.dataset import indicators
from jaxml.data.labels import as_signs, is_tag_lists
from jaxml.data.names import column_names
from jaxml.data.schema import Schema, positions
from jaxml.errors import ByRow, InputError, counted, several
from jaxml.io import roles
from jaxml.io.options import TABLE_OPTIONS, Options
from jaxml.io.parsed import Block, Found
from jaxml.io.typed import Column, TypedTable, from_arrow, keep_index_apart
from jaxml.io.wording import option, refusal

_NAME = ByRow("X")


class Rows(NamedTuple):
    """Features, with their labels if those are given apart."""

    X: Any
    Y: Any = None


def is_in_memory(source: Any) -> bool:
    if isinstance(source, str | bytes | os.PathLike) or hasattr(type(source), "read"):
        return False
    return isinstance(source, Sequence | Mapping) or hasattr(source, "shape") or hasattr(source, "to_pylist")


def is_label_data(labels: Any, X: Any) -> bool:
    """Whether `labels` holds the labels themselves, and not the names of their columns."""
    if not is_in_memory(labels) or getattr(labels, "shape", None) == ():
        return False
    labels = as_table(labels)
    if len(getattr(labels, "shape", ())) > 1:
        return True
    names = None if is_tag_lists(X) else column_names(X)
    if names is None or not all(isinstance(item, str) for item in labels):
        return names is not None or len(labels) == _count(X) or not all(isinstance(i, str) for i in labels)
    return len(labels) == _count(X) and not all(n in names or fnmatch.filter(names, n) for n in labels)


def _count(X: Any) -> int:
    X = as_table(X)
    return X.shape[0] if hasattr(X, "shape") else len(X)


def parse(rows: Rows, options: Options, like: Schema | None) -> tuple[Found, list[Block]]:
    check_same_rows(rows.X, rows.Y)
    options.check_only((*TABLE_OPTIONS, "decimal"), "data in memory", _NAME)
    found = Found(_NAME, [])
    own_labels = options if rows.Y is None else replace(options, labels=False, tags=None)
    block = _features(as_table(rows.X), found, own_labels, like)
    if rows.Y is not None:
        block = block._replace(labels=_labels(as_table(rows.Y), block.numbers.shape[0], found, options, like))
    return found, [block]


def _features(X: Any, found: Found, options: Options, like: Schema | None) -> Block:
    X = _shaped(X)
    names = column_names(X) if len(X.shape) == 2 else None
    if len(X.shape) == 1:
        names, columns = (_lone_name(X, like),), [_values(X)]
        if not all(value is None or isinstance(value, str) or value != value for value in columns[0]):
            raise refusal(_NAME, "is one column, and not of texts. Pass a table of (rows, features).")
        options = replace(options, text=options.text or (() if options.categorical else names))
    elif len(X.shape) != 2:
        raise refusal(_NAME, f"has shape {X.shape}. Pass a table of (rows, features).")
    elif _is_matrix(X, names, options, like):
        found.columns, found.named = names, names is not None
        return Block(_matrix(X), {}, None)
    else:
        columns = _columns(X)
        if hasattr(type(X), "column_names"):
            keep_index_apart(X.schema, found)
    found.named = names is not None and (like is None or like.named or len(X.shape) == 2)
    if options.labels is None and options.tags is None and (len(X.shape) == 1 or not (like or found.named)):
        options = replace(options, labels=False)
    table = TypedTable(found, names or list(map(roles.made_up_name, range(X.shape[1]))), options, like)
    for name, dtype in zip(found.header, getattr(X, "dtypes", ()) if len(X.shape) == 2 else (), strict=False):
        if str(dtype) == "category":
            found.kinds.setdefault(name, "category")
    return table.block(range(1, X.shape[0] + 1), columns)


def _shaped(X: Any) -> Any:
    if hasattr(X, "shape"):
        return X
    grid = np.array([X] if isinstance(X, str) else X, dtype=object)
    return grid.astype(np.float64) if grid.ndim == 2 and set(map(type, grid.flat)) <= {int, float} else grid


def _lone_name(X: Any, like: Schema | None) -> str:
    if like is None:
        return name if isinstance(name := getattr(X, "name", None), str) and name.strip() else "text"
    if like.n_features != 1 or not like.columns:
        expected = several(like.columns) if like.columns else counted(like.n_features, "feature")
        raise refusal(_NAME, f"is one column, but training had {expected}. Pass a dict or a table of those.")
    return like.columns[0]


def _is_matrix(X: Any, names: tuple[str, ...] | None, options: Options, like: Schema | None) -> bool:
    """Whether X holds only numbers, and nothing asks for its columns one by one."""
    types = list(X.dtypes) if hasattr(X, "iloc") else [getattr(X, "dtype", None)]
    is_sparse = sparse.issparse(X) or (bool(types) and all(str(t).startswith("Sparse") for t in types))
    asked = options.labels or options.tags or any(getattr(options, name) for name in TABLE_OPTIONS)
    if sparse.issparse(X) and asked:
        raise refusal(
            _NAME, f"is sparse, so it has no columns to choose. Pass a matrix as {option('labels')}."
        )
    plain = names is None and all(getattr(t, "kind", "O") in "biuf" for t in types)
    return sparse.issparse(X) or ((plain or is_sparse) and not asked and not (like and like.non_numeric))


def _matrix(X: Any) -> Any:
    if hasattr(X, "sparse") and all(dtype.fill_value == 0 for dtype in X.dtypes):
        X = X.sparse.to_coo()
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.data = as_floats(X.data, "X")
        X.sum_duplicates()
    else:
        X = as_floats(X, "X")
    if np.isinf(X.data if sparse.issparse(X) else X).any():
        raise refusal(_NAME, "holds an infinite value. Replace it; NaN means missing.")
    return X


def _columns(X: Any) -> list[Column]:
    if hasattr(X, "iloc"):
        return [_values(column) for _, column in X.items()]
    if hasattr(type(X), "column_names"):
        return list(map(from_arrow, X.columns))
    return list(map(_values, X.get_columns() if hasattr(X, "get_columns") else np.asarray(X).T))


def _values(column: Any) -> Column:
    """A NumPy, pandas or polars column."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column)
    if hasattr(column, "iloc"):
        return column.astype(object).to_numpy(na_value=None).tolist()
    return column.tolist() if isinstance(column, np.ndarray) else column.to_list()


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _labels(Y: Any, count: int, found: Found, options: Options, like: Schema | None) -> Any:
    """The labels of the block, with what they are noted in `found`."""
    if _count(Y) != count:
        raise InputError(f"X has {count:,} rows but Y has {_count(Y):,}. Pass one row of labels per row.")
    is_column = len(Y.shape) == 1 if hasattr(Y, "shape") else is_tag_lists(Y) or not all(map(_is_list, Y))
    if not (is_column or column_names(Y)):
        signs = as_signs(Y)
        found.label_names = positions(signs.shape[1])
        return indicators(signs)
    if hasattr(Y, "shape") and not is_column:
        names, columns = list(column_names(Y) or ()), _columns(Y)
    else:
        name = Y.name if isinstance(getattr(Y, "name", None), str) and Y.name else "tags"
        names, columns = [name], [_values(Y) if hasattr(Y, "shape") else list(Y)]
    labels = Found(ByRow("Y"), found.notes, named=True)
    chosen = Options(labels=tuple(names), tag_separator=options.tag_separator, missing=options.missing)
    if like:
        chosen = replace(chosen, tag_separator=options.tag_separator or like.tag_separator)
        if like.has_tag_column and len(names) == 1:
            chosen = replace(chosen, labels=None, tags=names[0])
    block = TypedTable(labels, names, chosen, None).block(range(1, count + 1), columns)
    found.label_names, found.has_tag_column = labels.label_names, labels.has_tag_column
    found.quotes_tags = labels.quotes_tags
    if found.named and found.header and not set(labels.header) & set(found.columns or ()):
        found.header = tuple(dict.fromkeys(found.header + labels.header))
        found.label_columns = labels.header
    return block.labels
