"""Rows as typed columns. Every input becomes a Table once, and later steps never ask what it was."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxml.data.checks import Matrix
from jaxml.data.schema import Schema


@dataclass(frozen=True, eq=False)
class Table:
    """The feature columns that `schema` lists, and the id columns that came with them."""

    schema: Schema
    numbers: Matrix  # (rows, numeric columns), with NaN for a missing value
    strings: dict[str, np.ndarray] = field(default_factory=dict)  # each category and text; None is missing
    ids: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.numbers.shape[0]

    def take(self, rows: Any) -> Table:
        """Return the rows chosen by a slice, a mask or indices."""
        strings, ids = (
            {name: cells[rows] for name, cells in part.items()} for part in (self.strings, self.ids)
        )
        return Table(self.schema, self.numbers[rows], strings, ids)

    def texts(self, column: str) -> list[str]:
        """Return a text column, with an empty string for a missing value."""
        return [text or "" for text in self.strings[column].tolist()]
