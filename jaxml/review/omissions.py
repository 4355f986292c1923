"""One row, and copies of it that each lack one word or one column's value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jaxml.auto import model as auto
from jaxml.auto.views import NUMBERS
from jaxml.data.checks import as_table
from jaxml.data.conform import in_schema
from jaxml.datasets.preparation import Preparation
from jaxml.errors import InputError
from jaxml.features import text
from jaxml.models.model import KernelModel

# Copies are made this many at a time, or fewer if they would have more values than this.
_COPIES_AT_ONCE, _VALUES_AT_ONCE = 512, 2**22


class Omission(NamedTuple):
    name: str
    column: int
    value: Any  # what the column holds in the copy


class Row(NamedTuple):
    values: Any  # a sparse row, or an array (1, columns), of objects if some are words
    omissions: list[Omission]
    columns: tuple[str, ...] | None = None  # if some are words

    @property
    def whole(self) -> Any:
        return self._as_input(self.values)

    def copies(self) -> Iterator[Any]:
        is_sparse = sparse.issparse(self.values)
        size = max(1, min(_COPIES_AT_ONCE, _VALUES_AT_ONCE // max(self.values.size, 1)))
        for start in range(0, len(self.omissions), size):
            _, columns, values = zip(*self.omissions[start : start + size], strict=True)
            rows = self.values[np.zeros(len(columns), int)]
            if is_sparse:
                rows.data[rows.indices == np.repeat(columns, self.values.nnz)] = 0
            else:
                rows[np.arange(len(columns)), columns] = np.array(values, rows.dtype)
            yield self._as_input(rows)

    def _as_input(self, rows: Any) -> Any:
        return rows if self.columns is None else pd.DataFrame(rows, columns=list(self.columns), dtype=object)


def of(model: Any, x: Any) -> Row:
    preparation, x = model._schema.preparation, _as_rows(x, model)
    if preparation is None:
        numbers, words = model._schema.features(x, np.dtype(np.float64)), list[Any]()
        names = model.feature_names
    else:
        table, layout = in_schema(x, preparation._layout), preparation._layout
        numbers, words = table.numbers, list(table.strings.values())
        worded = {column.name for column in layout.non_numeric}
        names = layout.columns and tuple(name for name in layout.columns if name not in worded)
    if numbers.shape[0] != 1:
        raise InputError(f"x has {numbers.shape[0]} rows. Pass one, such as X[0], one string or one dict.")
    usual = _usual(model, numbers.shape[1])
    if sparse.issparse(numbers) and usual is None:
        changes = dict.fromkeys(numbers.indices[numbers.data != 0].tolist(), 0.0)
    else:
        numbers = (numbers.toarray() if sparse.issparse(numbers) else numbers).astype(np.float64)
        usual = np.zeros(numbers.shape[1]) if usual is None else usual
        changes = {j: usual[j] for j in np.flatnonzero((numbers[0] != usual) & ~np.isnan(numbers[0]))}
    omissions = [Omission(names[j] if names else str(j), j, value) for j, value in changes.items()]
    if not words:
        return Row(numbers, omissions)
    values = np.array([[*numbers[0], *(cells[0] for cells in words)]], object)
    omissions += _of_words(preparation, values[0], numbers.shape[1])
    return Row(values, omissions, (*(names or ()), *(column.name for column in layout.non_numeric)))


def _as_rows(x: Any, model: Any) -> Any:
    if isinstance(x, pd.Series):
        if set(x.index) == set(range(len(x))):
            x = x.sort_index()
        named = all(isinstance(name, str) for name in x.index)
        x = x.to_dict() if named else x.to_numpy()
    if sparse.issparse(x):
        return x.reshape(1, -1) if x.ndim == 1 else x
    x = as_table(x)
    if isinstance(x, str) or np.ndim(x) != 1:
        return x
    return np.array([x], object if any(isinstance(cell, str | None) for cell in x) else None)


def _usual(model: Any, width: int) -> np.ndarray | None:
    """The training means, which stand in for what is left out. None for counts and sparse rows."""
    if isinstance(model, auto.Model):
        views = [member.view for member in model._members if NUMBERS in member.view.keys]
        if any(view.unit_rows and view.quantiles is None for view in views):
            return None
    if (preparation := model._schema.preparation) is not None:
        return preparation._arrays.get("fill")
    if not isinstance(model, KernelModel):
        centre = model._layer.centre
        return None if centre is None else np.asarray(centre, np.float64).sum(axis=0)
    expansion = model._expansion
    if expansion.frame.width != width or not len(expansion.support) or sparse.issparse(expansion.rows.values):
        return None
    centre = expansion.frame.centre
    return np.asarray(expansion.rows.values.mean(axis=0) if centre is None else centre, np.float64)


def _of_words(preparation: Preparation, values: np.ndarray, first: int) -> Iterator[Omission]:
    """A word is named with its column only where there are several texts."""
    columns = preparation._layout.non_numeric
    several = sum(column.kind == "text" for column in columns) > 1
    for j, column in enumerate(columns, first):
        if values[j] is None:
            continue
        if column.kind == "category":
            yield Omission(f"{column.name}={values[j]}", j, None)
            continue
        for word, rest in text.without_each_word(str(values[j])):
            yield Omission(f"{column.name}: {word}" if several else word, j, rest)
