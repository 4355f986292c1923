"""Converts whatever is passed for prediction to a Table with the columns of the training data."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data import cells, units
from jaxml.data.checks import as_features, as_floats, as_matrix, as_scipy, shifted
from jaxml.data.columns import CellReader
from jaxml.data.differences import Difference
from jaxml.data.frames import (
    Frame,
    as_column,
    as_table,
    columns_of,
    is_jax_sparse,
    is_sparse_frame,
    stacked_columns,
    with_durations_like,
)
from jaxml.data.names import (
    check_unique,
    column_names,
    in_training_order,
    positions_of,
    training_order,
    with_training_names,
)
from jaxml.data.schema import Schema, made_up_name
from jaxml.data.table import Table
from jaxml.errors import ByRow, InputError, counted, quoted, several
from jaxml.runtime.warning import warn

_X = ByRow("X")
_DATA_FILE = re.compile(r"\.([ct]sv|txt|jsonl?|xlsx|parquet|feather|arff|svm|npz)(\.\w+)?$", re.IGNORECASE)


def conform(X: Any, schema: Schema) -> Table:
    """Match X to the columns of `schema`, and warn of categories that training did not have.

    Parameters
    ----------
    X : array, sparse matrix, frame, list, dict, str, Dataset or Table
        Named columns are matched by name, and those that training did not use are ignored. Other columns
        are matched by position. One string or one dict is one row.
    schema : Schema
        The training data's.

    Returns
    -------
    Table
        It may share the memory of X. There is no warning for a Table, or for a Dataset that was read
        like this schema, since their categories have been checked before.
    """
    given = _without_labels(X)
    table = in_schema(given, schema)
    was_checked = isinstance(given, Table) and (X is given or given.schema.non_numeric == schema.non_numeric)
    for column in () if was_checked else schema.non_numeric:
        if unknown := column.unknown_values(table.non_numeric[column.name]):
            warn(Difference.of(f"X: values of {quoted(column.name)} that the model does not know", unknown))
    return table


def conform_matrix(X: Any, schema: Schema, dtype: np.dtype) -> Table:
    """Match X to a model that was trained on a plain matrix: the same columns, and finite numbers only.

    Integers are not cast yet, since a block at a time takes less memory.
    """
    X = _without_labels(X)
    if not isinstance(X, Table):
        X = in_training_order(X, schema.feature_names, "X")
    elif X.non_numeric:
        raise InputError(
            f"X has text, categories or the like in {several(X.non_numeric)}, but the model takes only "
            "numbers. "
            "Pass the columns that it was trained on."
        )
    else:
        order = training_order(X.schema.feature_names, schema.feature_names, "X")
        X = X.numbers if order is None else X.numbers[:, order]
    matrix = as_features(X, dtype, in_blocks=True)
    check_shape(matrix.shape, schema)
    return Table(schema, matrix)


def check_shape(shape: tuple[int, ...], schema: Schema) -> None:
    """Raise unless `shape` is that of a matrix with the schema's number of features."""
    if len(shape) != 2 or shape[1] != schema.n_features:
        raise InputError(
            f"X has shape {shape}, but the model takes (rows, {schema.n_features} features). "
            "Pass the columns that it was trained on."
        )


def in_schema(X: Any, schema: Schema) -> Table:
    """Return what `conform` does for anything but a Dataset, without checking the categories."""
    if isinstance(X, Table):
        return _of_table(X, schema)
    if hasattr(X, "iloc") and X.ndim == 1 and schema.columns and all(n in X.index for n in schema.columns):
        X = X.to_dict()  # a row of a frame
    X = as_scipy(X) if is_jax_sparse(X) else X
    X = with_durations_like(as_table([X] if isinstance(X, str) else X), schema)
    X = X if hasattr(X, "shape") else np.array(X, dtype=object)
    order = _order_by_name(column_names(X) if len(X.shape) == 2 else None, schema)
    if order is None:
        return _by_position(X, schema)
    if is_sparse_frame(X) and not schema.non_numeric:
        return Table(schema, as_matrix(X.iloc[:, order], "X"))
    reader = _reader(schema, schema.missing)
    named, numeric = dict(zip(schema.columns or (), columns_of(X, order), strict=True)), schema.number_names
    lines = range(1, X.shape[0] + 1)
    numbers = reader.numbers([named[name] for name in numeric], lines, numeric)
    others = {column.name: reader.column(column, named[column.name], lines) for column in schema.non_numeric}
    return Table(schema, numbers, others)


def _reader(schema: Schema, missing: Sequence[str]) -> CellReader:
    return CellReader(_X, missing, usual_decimal=schema.decimal, units=dict(schema.units), separate_rows=True)


def _without_labels(X: Any) -> Any:
    """Return a Dataset's Table, and other rows as they are. The Dataset's module imports this one."""
    # Reading the file would let a text that an application passes on choose what is read.
    if isinstance(X, os.PathLike) or (isinstance(X, str) and _DATA_FILE.search(X) and os.path.isfile(X)):
        raise InputError(
            f"X is the name of the file {quoted(str(X))}. Pass its rows, as datasets.read(path, like=model) "
            "returns them. To pass the name itself as a text, put it in a list."
        )
    return X._table if hasattr(type(X), "_table") else X


def _order_by_name(names: Sequence[str] | None, schema: Schema) -> list[int] | None:
    """Return where each feature is among `names`, or None if they have to be matched by position."""
    if not (names and schema.columns and (schema.named or set(names) >= set(schema.columns))):
        return None
    header = check_unique([cells.tidy(name) or made_up_name(j) for j, name in enumerate(names)], _X)
    header = with_training_names(header, schema.header or schema.columns)
    return positions_of(schema.columns, header, _X)


def _feature_positions(width: int, schema: Schema) -> list[int] | None:
    """Return where the features are among unnamed columns that include those left out in training."""
    if width == schema.n_features:
        return None
    if width == schema.n_features + len(schema.removed):
        return schema.kept.tolist()
    offered = {*schema.names, *dict(schema.left_out)}
    header = [name for name in schema.header if name in offered]
    return positions_of(schema.names, header, _X) if header and width == len(header) else None


def _by_position(X: Any, schema: Schema) -> Table:
    if len(X.shape) == 2 and (kept := _feature_positions(X.shape[1], schema)) is not None:
        if sparse.issparse(X) or isinstance(X, np.ndarray):
            X = (sparse.csr_array(X) if sparse.issparse(X) else X)[:, kept]
        else:
            X = Frame(tuple(range(len(kept))), tuple(columns_of(X, kept)), X.shape[0])
    if len(X.shape) == 1 and (schema.n_features == 1 or not X.shape[0]):  # such as a list of texts
        X = as_column(X).reshape(-1, schema.n_features)
    if len(X.shape) != 2 or X.shape[1] != schema.n_features:
        names = f" ({several(schema.feature_names)})" if schema.feature_names else ""
        raise InputError(
            f"X has shape {X.shape}, but the training data had {counted(schema.n_features, 'column')}"
            f"{names}. Pass the same columns; datasets.read(path, like=...) aligns a file to them."
        )
    if sparse.issparse(X) and not schema.non_numeric:
        return Table(schema, as_matrix(X, "X"))
    if not schema.non_numeric and not schema.units:
        return Table(schema, as_floats(X, "X"))
    named, lines = dict(zip(schema.names, columns_of(X), strict=True)), range(1, X.shape[0] + 1)
    reader, others = _reader(schema, ()), {}
    for column in schema.non_numeric:
        given = named.pop(column.name)
        if column.kind == "text":  # in a list of texts, "null" is one
            others[column.name] = reader.strings(given, column.name, {""}, column.lookup)
        else:
            others[column.name] = reader.column(column, given, lines)
    if schema.units:
        return Table(schema, reader.numbers(list(named.values()), lines, list(named)), others)
    return Table(schema, as_floats(stacked_columns(list(named.values()), X.shape[0]), "X"), others)


def _of_table(table: Table, schema: Schema) -> Table:
    """Match rows that were read on their own, and so may have other columns or another index base."""
    own = table.schema
    if own is schema:
        return table
    if own.index_base is not None and schema.index_base is not None:
        if (own.index_base, own.removed) == (schema.index_base, schema.removed) and own.removed:
            return replace(table, schema=schema)
        X = _rebased(table.numbers, schema.index_base - own.index_base, schema)
        return Table(schema, X[:, schema.kept] if schema.removed else X, ids=table.ids)
    same_columns = own.columns and (own.columns, own.number_columns) == (
        schema.columns,
        schema.number_columns,
    )
    more_missing = not set(schema.missing) <= set(own.missing)
    table = _in_units_of(table, schema)
    if same_columns and not more_missing and own.non_numeric == schema.non_numeric:
        return replace(table, schema=schema)
    if table.non_numeric or same_columns or (own.named and (schema.non_numeric or more_missing)):
        columns = table.columns() | (table.ids if own.named else {})  # a feature may have passed for an id
        X = Frame(tuple(columns), tuple(columns.values()), len(table))
        return replace(in_schema(X, schema), ids=table.ids)
    order = _order_by_name(own.feature_names, schema)
    X = table.numbers if order is None else table.numbers[:, order]
    return replace(_by_position(X, schema), ids=table.ids)


def _in_units_of(table: Table, schema: Schema) -> Table:
    """Convert the amounts of rows that were read on their own, and so may have another unit."""
    wanted, factors = dict(schema.units), {}
    for name, unit in table.schema.units:
        if (factor := units.factor(unit, wanted.get(name, unit))) is None:
            cause = f"is in {quoted(unit)}, but training had {quoted(wanted[name])}. Convert it."
            raise InputError(cause, file=_X, column=name)
        factors[name] = factor
    if set(factors.values()) <= {1}:
        return table
    return replace(table, numbers=table.numbers * [factors.get(n, 1) for n in table.schema.number_names])


def _rebased(X: Any, shift: int, schema: Schema) -> Any:
    """Move the features of LIBSVM text to the training file's index base and width."""
    width = schema.n_features + len(schema.removed)
    if not shift and X.shape[1] == width:
        return X
    X = sparse.csr_array(X)
    moved, outside = shifted(X, -shift, width)
    if outside.size:
        warn(f"Left out {counted(len(np.unique(X.indices[outside])), 'feature')} that training did not have.")
    return moved
