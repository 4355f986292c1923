"""The features and labels that were read from a file or from memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxml.data import differences
from jaxml.data.conform import in_schema
from jaxml.data.labels import Labels
from jaxml.data.schema import Schema
from jaxml.data.table import Table
from jaxml.errors import InputError, counted


class _OnDemand:
    """A field that holds a Table or Labels until it is first read, and from then on their public form.

    The caller may change that array or frame in place, so it becomes the only copy.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, data: Dataset, value: Any) -> None:
        vars(data)[self._name] = value

    def __get__(self, data: Dataset | None, owner: type) -> Any:
        if data is None:
            raise AttributeError(self._name)  # which tells `dataclass` that the field has no default
        value = vars(data)[self._name]
        if isinstance(value, Table | Labels):
            value = vars(data)[self._name] = _as_X(value) if isinstance(value, Table) else value.indicators()
        return value


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The rows of a file, or one block of them.

    `X` and `Y` are built when they are first used. Until then the labels are sparse, so with many labels
    pass the Dataset itself where a function takes one.

    Attributes
    ----------
    X : ndarray, csr_array or DataFrame
        Features, with NaN for a missing number. A DataFrame only if there are categories or text.
    Y : ndarray or None
        Float32 (rows, labels): 1, 0, or NaN for not known. None for a file without labels.
    ids : dict of str to ndarray
        Each id column's cells, as written.
    notes : tuple of str
        What was concluded about the file. In blocks, each note comes once.
    differences : tuple of str
        How the file differs from the one given as `like`. In blocks, each comes once.
    """

    X: _OnDemand = _OnDemand()
    Y: _OnDemand = _OnDemand()
    ids: dict[str, np.ndarray]  # type: ignore[misc]
    _schema: Schema  # type: ignore[misc]
    notes: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()

    @classmethod
    def _of(cls, table: Table, labels: Labels | None, **reports: tuple[str, ...]) -> Dataset:
        """Make a Dataset. `reports` are its notes and differences."""
        return cls(table, labels, table.ids, table.schema, **reports)

    def _with(self, **changes: Any) -> Dataset:
        """Change fields as `dataclasses.replace` does, but without building X and Y. Y may be Labels."""
        return Dataset(**vars(self) | changes)

    @property
    def _table(self) -> Table:
        """The features. Once X has been built they are converted from it on each use."""
        X = vars(self)["X"]
        table = X if isinstance(X, Table) else in_schema(X, self._schema)
        is_current = table.schema is self._schema and table.ids is self.ids
        return table if is_current else replace(table, schema=self._schema, ids=self.ids)

    @property
    def _labels(self) -> Labels | None:
        """The labels, with their names. Once Y has been built they are converted from it on each use."""
        if (Y := vars(self)["Y"]) is None:
            return None
        names = self.label_names
        if isinstance(Y, Labels):
            if Y.names is not names:
                Y = vars(self)["Y"] = replace(Y, names=names)
            return Y
        labels = Labels.of(Y, len(self)) if names or np.size(Y) else Labels.of_signs(Y)
        if names and labels.n_labels != len(names):
            raise InputError(
                f"Y has {counted(labels.n_labels, 'column')}, but the Dataset has "
                f"{counted(len(names), 'label')}. To change the labels, use datasets.read(data.X, labels=Y)."
            )
        return replace(labels, names=names or None)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the columns of `X`, or None if the file gives none."""
        return self._schema.feature_names

    @property
    def label_names(self) -> tuple[str, ...]:
        """The names of the columns of `Y`. A label with no name is called by its number."""
        return self._schema.label_names

    def __len__(self) -> int:
        X = vars(self)["X"]
        return len(X) if isinstance(X, Table) else X.shape[0]

    def __repr__(self) -> str:
        return (
            f"Dataset({len(self)} rows, {self._schema.n_features} features, {len(self.label_names)} labels)"
        )

    def take(self, rows: Any) -> Dataset:
        """Return the rows chosen by a slice, a mask or indices."""
        rows = np.asarray(rows) if hasattr(rows, "__array__") else rows

        def taken(part: Any) -> Any:
            if hasattr(part, "iloc"):
                return part.iloc[rows].reset_index(drop=True)
            return part.take(rows) if isinstance(part, Table | Labels) else part[rows]

        X, Y = vars(self)["X"], vars(self)["Y"]
        ids = {name: taken(cells) for name, cells in self.ids.items()}
        return self._with(X=taken(X), Y=None if Y is None else taken(Y), ids=ids)


def joined(blocks: Sequence[Dataset]) -> Dataset:
    """Join consecutive blocks of one file. A label is negative in the labelled rows before its first."""
    if len(blocks) == 1:
        return blocks[0]
    width = len(blocks[-1].label_names)
    labels = [_widened(part, width) for block in blocks if (part := block._labels) is not None]
    return Dataset._of(
        Table.concatenate([block._table for block in blocks]),
        Labels.concatenate(labels) if labels else None,
        notes=tuple(note for block in blocks for note in block.notes),
        differences=differences.merged(note for block in blocks for note in block.differences),
    )


def _widened(labels: Labels, width: int) -> Labels:
    if labels.n_labels in (0, width):
        return labels.widened(width)
    return labels.widened(width).with_unknown(~labels.labelled, np.arange(width) >= labels.n_labels)


def _as_X(table: Table) -> Any:
    if not table.non_numeric:
        return table.numbers
    import pandas as pd

    # Without a dtype, pandas would choose its own type of string, and NaN for a missing one.
    return pd.DataFrame(
        {name: pd.Series(cells, dtype=cells.dtype) for name, cells in table.columns().items()}
    )
