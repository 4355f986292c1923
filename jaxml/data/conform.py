"""Rows in memory as a Table with the columns of the training data."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.data import cells
from jaxml.data.checks import as_features
from jaxml.data.dataset import Dataset
from jaxml.data.names import in_training_order
from jaxml.data.schema import Schema
from jaxml.data.table import Table
from jaxml.errors import InputError
from jaxml.io.later import separated


def conform(X: Any, schema: Schema) -> Table:
    """Match X to the columns of `schema`, and warn of categories that training did not have."""
    if isinstance(X, Table):
        return X
    numbers, words = separated(X.X if isinstance(X, Dataset) else X, schema)
    strings = {
        column.name: np.array([None if v is None else cells.tidy(str(v)) for v in values], object)
        for column, values in zip(schema.non_numeric, words, strict=True)
    }
    return Table(schema, numbers, strings)


def conform_matrix(X: Any, schema: Schema, dtype: np.dtype) -> Table:
    """Match X to a model that was trained on a plain matrix: the same columns, and finite numbers only.

    Whole numbers are not cast yet, since a block at a time takes less memory.
    """
    X = X._table if isinstance(X, Dataset) else X
    X = X.numbers if isinstance(X, Table) else in_training_order(X, schema.feature_names, "X")
    matrix = as_features(X, dtype, in_blocks=True)
    check_shape(matrix.shape, schema)
    return Table(schema, matrix)


def check_shape(shape: tuple[int, ...], schema: Schema) -> None:
    if len(shape) != 2 or shape[1] != schema.n_features:
        raise InputError(
            f"X has shape {shape}, but the model takes (rows, {schema.n_features} features). "
            "Pass the columns that it was trained on."
        )
