"""Rows as typed columns. Every input becomes a Table once, and later steps never ask what it was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxml.data.checks import Matrix, stacked
from jaxml.data.frames import columns_of
from jaxml.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Table:
    """The feature columns that `schema` lists, and the id columns that came with them."""

    schema: Schema
    numbers: Matrix  # (rows, numeric columns), with NaN for a missing value
    # Strings for a category or a text, tuples of them for a list and arrays for a vector, with None for a
    # missing value. Dates are datetime64, with NaT.
    non_numeric: dict[str, np.ndarray] = field(default_factory=dict)
    ids: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def concatenate(cls, parts: Sequence[Table]) -> Table:
        """Put tables with the same columns one below another. The result has the last one's schema."""
        last = parts[-1]
        others = {name: stacked([part.non_numeric[name] for part in parts]) for name in last.non_numeric}
        ids = {name: stacked([part.ids[name] for part in parts]) for name in last.ids}
        return cls(last.schema, stacked([part.numbers for part in parts]), others, ids)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def take(self, rows: Any) -> Table:
        """Return the rows chosen by a slice, a mask or indices."""
        others, ids = (
            {name: cells[rows] for name, cells in part.items()} for part in (self.non_numeric, self.ids)
        )
        return Table(self.schema, self.numbers[rows], others, ids)

    def without(self, reasons: Mapping[str, str]) -> Table:
        """Leave out feature columns, called as in `Schema.names`, and record the reason for each."""
        kept = [j for j, name in enumerate(self.schema.number_names) if name not in reasons]
        numbers = self.numbers if len(kept) == self.numbers.shape[1] else self.numbers[:, kept]
        others = {name: cells for name, cells in self.non_numeric.items() if name not in reasons}
        return Table(self.schema.without(reasons), numbers, others, self.ids)

    def columns(self) -> dict[str, np.ndarray]:
        """Return each feature column by its name, in the schema's order. Numbers are made dense."""
        columns = dict(zip(self.schema.number_columns or (), columns_of(self.numbers), strict=True))
        columns |= self.non_numeric
        return {name: columns[name] for name in self.schema.columns or ()}

    def texts(self, column: str) -> list[str]:
        """Return a text column, with an empty string for a missing value."""
        return [text or "" for text in self.non_numeric[column].tolist()]
