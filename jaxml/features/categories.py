"""One-hot encoding."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from jaxml.data.schema import Column, Schema
from jaxml.data.table import Table
from jaxml.errors import counted, quoted
from jaxml.features.steps import Computation, FeatureBlock, step

# Rarer values than these add width and little else.
MOST_CATEGORIES = 1000
# Up to this many one-hot columns are kept dense, which is faster. More would waste memory.
MOST_DENSE_CATEGORIES = 256


@step
class OneHot(FeatureBlock):
    """A missing or unknown value has no 1."""

    column: str
    categories: tuple[str, ...]

    @property
    def kind(self) -> str:
        return "category"

    @property
    def width(self) -> int:
        return len(self.categories)

    def compute(self, run: Computation) -> sparse.csr_array:
        position = self._positions
        codes = np.array([position.get(value, -1) for value in run.table.strings[self.column]], np.int32)
        starts = np.concatenate([[0], np.cumsum(codes >= 0)]).astype(np.int32)
        return sparse.csr_array((np.ones(starts[-1]), codes[codes >= 0], starts), (len(codes), self.width))

    def suits(self, schema: Schema) -> bool:
        return Column(self.column, "category", self.categories) in schema.non_numeric

    def names(self, schema: Schema) -> Iterator[str]:
        return (f"{self.column}={value}" for value in self.categories)

    def describe(self) -> list[str]:
        return [f"Turns {quoted(self.column)} into {counted(self.width, 'one-hot column')}."]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {value: j for j, value in enumerate(self.categories)}


def with_categories(table: Table) -> Schema:
    """Return the table's schema, with the most frequent values of each category column in sorted order."""

    def fitted(column: Column) -> Column:
        counts = collections.Counter(filter(None, table.strings[column.name]))
        frequent = sorted(counts, key=lambda value: (-counts[value], value))[:MOST_CATEGORIES]
        return replace(column, categories=tuple(sorted(frequent)))

    columns = (fitted(column) if column.kind == "category" else column for column in table.schema.non_numeric)
    return replace(table.schema, non_numeric=tuple(columns))
