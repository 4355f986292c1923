"""One row, and variants of it that each lack one word or one column's value."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jaxml.data.frames import as_table
from jaxml.data.table import Table
from jaxml.errors import InputError
from jaxml.features import text
from jaxml.features.steps import Concatenate, Select, UnitRows
from jaxml.features.tabular import Clip
from jaxml.model.auto import AutoModel
from jaxml.model.expansion import Expansion
from jaxml.model.model import Model
from jaxml.model.random_layer import RandomLayer
from jaxml.runtime.arrays import dense

# Variants are made this many at a time, or fewer if they would have more values than this.
_VARIANTS_AT_ONCE, _VALUES_AT_ONCE = 512, 2**22


class Omission(NamedTuple):
    name: str
    column: int | str  # a position among the numbers, or the name of another column
    value: Any  # what the column holds in the variant


class Row(NamedTuple):
    table: Table
    omissions: list[Omission]

    def variants(self, n_labels: int) -> Iterator[Table]:
        size = max(1, min(_VARIANTS_AT_ONCE, _VALUES_AT_ONCE // max(self.table.numbers.size, n_labels)))
        for start in range(0, len(self.omissions), size):
            some = self.omissions[start : start + size]
            rows = self.table.take(np.zeros(len(some), int))
            for i, (_, column, value) in enumerate(some):
                if isinstance(column, str):
                    rows.non_numeric[column][i] = value
                else:
                    rows.numbers[i, column] = value
            yield rows


def of(model: Model, x: Any) -> Row:
    table = model._table(_as_rows(x), np.dtype(np.float64))
    if len(table) != 1:
        raise InputError(f"x has {len(table)} rows. Pass one, such as X[0], one string or one dict.")
    numbers, usual, names = table.numbers, _usual(model), model._schema.number_columns
    if isinstance(numbers, sparse.csr_array) and usual is None:
        changes = dict.fromkeys(numbers.indices[numbers.data != 0].tolist(), 0.0)
    else:
        numbers = dense(numbers).astype(np.float64)
        usual = np.zeros(numbers.shape[1]) if usual is None else usual
        changes = {j: usual[j] for j in np.flatnonzero((numbers[0] != usual) & ~np.isnan(numbers[0]))}
    omissions = [Omission(names[j] if names else str(j), j, value) for j, value in changes.items()]
    return Row(replace(table, numbers=numbers), [*omissions, *_of_strings(table)])


def _as_rows(x: Any) -> Any:
    if isinstance(x, pd.Series):
        if set(x.index) == set(range(len(x))):
            x = x.sort_index()
        named = all(isinstance(name, str) for name in x.index)
        x = x.to_dict() if named else x.to_numpy()
    if sparse.issparse(x):
        return x.reshape(1, -1) if x.ndim == 1 else x
    x = as_table(x)
    if isinstance(x, str | Table) or np.ndim(x) != 1:
        return x
    return np.array([x], object if any(isinstance(cell, str | None) for cell in x) else None)


def _usual(model: Model) -> np.ndarray | None:
    """Return the training means, which stand in for what is left out, or None for counts and sparse rows."""
    scorer, features = model._scorer, model._features
    if features is not None:
        numbers: Any = features.blocks[0]
        counts = isinstance(model, AutoModel) and any(
            _takes_as_counts(one, numbers) for one in features.outputs
        )
        return None if counts else numbers.fill
    if isinstance(scorer, RandomLayer):
        centre = scorer.layer.centre
        return None if centre is None else np.asarray(centre, np.float64).sum(axis=0)
    if not isinstance(scorer, Expansion) or scorer.centring.width != model.n_features:
        return None
    if not len(scorer.support) or sparse.issparse(scorer.rows.values):
        return None
    centre = scorer.centring.centre
    return np.asarray(scorer.rows.values.mean(axis=0) if centre is None else centre, np.float64)


def _takes_as_counts(output: Any, numbers: Any) -> bool:
    """`fit` brings rows of counts to unit length, and does not rank them first."""
    match output:
        case UnitRows(source=Select(source=Concatenate(sources=sources))):
            return any(numbers in (one, isinstance(one, Clip) and one.source) for one in sources)
    return False


def _of_strings(table: Table) -> Iterator[Omission]:
    """A word is named with its column only where there are several texts."""
    several = len(table.schema.text_columns) > 1
    for column in table.schema.non_numeric:
        if (value := table.non_numeric[column.name][0]) is None:
            continue
        if column.kind == "category":
            yield Omission(f"{column.name}={value}", column.name, None)
        elif column.kind == "list":
            for item in value:
                yield Omission(f"{column.name}={item}", column.name, tuple(v for v in value if v != item))
        elif column.kind == "vector" or (column.kind == "date" and not np.isnat(value)):
            yield Omission(column.name, column.name, None)
        for word, rest in text.without_each_word(value) if column.kind == "text" else ():
            yield Omission(f"{column.name}: {word}" if several else word, column.name, rest)
