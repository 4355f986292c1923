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
    strings: dict[str, np.ndarray] = field(default_factory=dict)  # each category and text; None is missing
    ids: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def concatenate(cls, parts: Sequence[Table]) -> Table:
        """Put tables with the same columns one below another. The result has the last one's schema."""
        last = parts[-1]
        strings = {name: stacked([part.strings[name] for part in parts]) for name in last.strings}
        ids = {name: stacked([part.ids[name] for part in parts]) for name in last.ids}
        return cls(last.schema, stacked([part.numbers for part in parts]), strings, ids)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def take(self, rows: Any) -> Table:
        """Return the rows chosen by a slice, a mask or indices."""
        strings, ids = (
            {name: cells[rows] for name, cells in part.items()} for part in (self.strings, self.ids)
        )
        return Table(self.schema, self.numbers[rows], strings, ids)

    def without(self, reasons: Mapping[str, str]) -> Table:
        """Leave out feature columns, called as in `Schema.names`, and record the reason for each."""
        kept = [j for j, name in enumerate(self.schema.number_names) if name not in reasons]
        numbers = self.numbers if len(kept) == self.numbers.shape[1] else self.numbers[:, kept]
        strings = {name: cells for name, cells in self.strings.items() if name not in reasons}
        return Table(self.schema.without(reasons), numbers, strings, self.ids)

    def columns(self) -> dict[str, np.ndarray]:
        """Return each feature column by its name, in the schema's order. Numbers are made dense."""
        columns = dict(zip(self.schema.number_columns or (), columns_of(self.numbers), strict=True))
        columns |= self.strings
        return {name: columns[name] for name in self.schema.columns or ()}

    def texts(self, column: str) -> list[str]:
        """Return a text column, with an empty string for a missing value."""
        return [text or "" for text in self.strings[column].tolist()]
