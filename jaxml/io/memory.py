"""Data in memory, parsed as a file is: frames, Arrow tables, dicts, texts, matrices and lists of tags."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, as_matrix, check_same_rows
from jaxml.data.frames import (
    as_column,
    as_table,
    columns_of,
    is_arrow_table,
    is_sparse_frame,
    with_durations_like,
)
from jaxml.data.labels import Labels, is_tag_lists
from jaxml.data.names import column_names
from jaxml.data.schema import Schema, made_up_name, positions
from jaxml.data.table import Table
from jaxml.data.tags import Tags
from jaxml.errors import ByRow, InputError, Option, counted, several
from jaxml.io.align import assembled
from jaxml.io.columns import Converter, note_arrow_types
from jaxml.io.options import TABLE_OPTIONS, Options
from jaxml.io.parsed import Block, Found

_NAME = ByRow("X")


class Rows(NamedTuple):
    """Features, with their labels if those are passed separately."""

    X: Any
    Y: Any = None


def read_table(X: Any, **options: Any) -> Table:
    """Read training features from memory, and decide the kind of each column.

    `options` are the column options of `datasets.read`. The result's `schema` has what was decided.
    """
    checked = Options.checked(**{"labels": False} | options)
    return assembled(*parse(Rows(X), checked, None), checked, None)._table


def is_in_memory(source: Any) -> bool:
    """Return whether `source` holds data, and is not a path or a file."""
    if isinstance(source, str | bytes | os.PathLike) or hasattr(type(source), "read"):
        return False
    return isinstance(source, Sequence | Mapping) or hasattr(source, "shape") or hasattr(source, "to_pylist")


def is_label_data(labels: Any, X: Any) -> bool:
    """Return whether `labels` holds the labels themselves, and not the names of their columns."""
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
    """Return the facts about the rows, and the rows as one block."""
    check_same_rows(rows.X, rows.Y)
    options.check_only((*TABLE_OPTIONS, "decimal"), "data in memory", _NAME)
    found = Found(_NAME, [])
    own_labels = options if rows.Y is None else replace(options, labels=False, tags=None)
    block = _features(with_durations_like(as_table(rows.X), like), found, own_labels, like)
    if rows.Y is not None:
        block = block._replace(labels=_labels(as_table(rows.Y), block.numbers.shape[0], found, options, like))
    return found, [block]


def _features(X: Any, found: Found, options: Options, like: Schema | None) -> Block:
    X = _shaped(X)
    names = column_names(X) if len(X.shape) == 2 else None
    if len(X.shape) == 1:
        names, columns = (_lone_name(X, like),), [as_column(X)]
        if not all(value is None or isinstance(value, str) or value != value for value in columns[0]):
            raise InputError("is one column, and not of texts. Pass a table of (rows, features).", file=_NAME)
        options = replace(options, text=options.text or (() if options.categorical else names))
    elif len(X.shape) != 2:
        raise InputError(f"has shape {X.shape}. Pass a table of (rows, features).", file=_NAME)
    elif _is_matrix(X, names, options, like):
        found.columns, found.named = names, names is not None
        return Block(_matrix(X), {}, None)
    else:
        columns = columns_of(X)
        if is_arrow_table(X):
            note_arrow_types(X.schema, found)
    found.named = names is not None and (like is None or like.named or len(X.shape) == 2)
    if options.labels is None and options.tags is None and (len(X.shape) == 1 or not (like or found.named)):
        options = replace(options, labels=False)
    converter = Converter.for_names(found, names or list(map(made_up_name, range(X.shape[1]))), options, like)
    for name, dtype in zip(found.header, getattr(X, "dtypes", ()) if len(X.shape) == 2 else (), strict=False):
        if str(dtype).startswith(("category", "Categorical", "Enum", "dictionary")):
            found.coded.add(name)
    return converter.block_of_columns(range(1, X.shape[0] + 1), columns)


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
        raise InputError(
            f"is one column, but training had {expected}. Pass a dict or a table of those.", file=_NAME
        )
    return like.columns[0]


def _is_matrix(X: Any, names: tuple[str, ...] | None, options: Options, like: Schema | None) -> bool:
    """Return whether X holds only numbers, and nothing asks for its columns one by one."""
    types = list(X.dtypes) if hasattr(X, "iloc") else [getattr(X, "dtype", None)]
    is_sparse = sparse.issparse(X) or (bool(types) and all(str(t).startswith("Sparse") for t in types))
    asked = options.labels or options.tags or any(getattr(options, name) for name in TABLE_OPTIONS)
    if sparse.issparse(X) and asked:
        raise InputError(
            "is sparse, so it has no columns to choose. Pass a matrix as ", Option("labels"), ".", file=_NAME
        )
    plain = names is None and all(getattr(t, "kind", "O") in "biuf" for t in types)
    return sparse.issparse(X) or ((plain or is_sparse) and not asked and not (like and like.non_numeric))


def _matrix(X: Any) -> Matrix:
    matrix = as_matrix(X.copy() if sparse.issparse(X) else X, "X")
    if np.isinf(matrix if isinstance(matrix, np.ndarray) else matrix.data).any():
        raise InputError("holds an infinite value. Replace it; NaN means missing.", file=_NAME)
    return matrix


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _labels(
    Y: Any, count: int, found: Found, options: Options, like: Schema | None
) -> Labels | list[Tags] | None:
    """Convert labels that were passed separately, and record their names and form in `found`."""
    if _count(Y) != count:
        raise InputError(f"X has {count:,} rows but Y has {_count(Y):,}. Pass one row of labels per row.")
    is_column = len(Y.shape) == 1 if hasattr(Y, "shape") else is_tag_lists(Y) or not all(map(_is_list, Y))
    if is_column:
        names: tuple[str, ...] = (Y.name if isinstance(getattr(Y, "name", None), str) and Y.name else "tags",)
    elif not (names := column_names(Y) or ()) or isinstance(Y, Labels):
        matrix = Labels.of(Y)
        found.label_names = names or positions(matrix.n_labels)
        return matrix
    own = Found(ByRow("Y"), found.notes, named=True)
    separator = options.tag_separator or (like.tag_separator if like else None)
    chosen = Options(labels=names, tag_separator=separator, missing=options.missing)
    if like and like.has_tag_column and len(names) == 1:
        chosen = replace(chosen, labels=None, tags=names[0])
    elif like and not like.blank_is_negative:
        chosen = replace(chosen, missing=(*chosen.missing, ""))
    converter, lines = Converter.for_names(own, names, chosen, None), range(1, count + 1)
    if is_sparse_frame(Y) and converter.labels.takes_entries(["0"]):
        entries = Y.sparse.to_coo()
        labels: Any = converter.labels.of_entries(entries.data, entries.row, entries.col, lines)
    else:
        labels = converter.block_of_columns(lines, [as_column(Y)] if is_column else columns_of(Y)).labels
    found.label_names, found.has_tag_column = own.label_names, own.has_tag_column
    found.quotes_tags, found.blank_is_negative = own.quotes_tags, own.blank_is_negative
    found.spells_negatives = own.spells_negatives
    if found.named and found.header and not set(own.header) & set(found.columns or ()):
        found.header = tuple(dict.fromkeys(found.header + own.header))
        found.label_columns = own.header
    return labels
