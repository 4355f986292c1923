"""One-hot encoding of categories and of lists."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from jaxml.data import cells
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
        codes = np.array([position.get(value, -1) for value in run.table.non_numeric[self.column]], np.int32)
        starts = np.concatenate([[0], np.cumsum(codes >= 0)]).astype(np.int32)
        return sparse.csr_array((np.ones(starts[-1]), codes[codes >= 0], starts), (len(codes), self.width))

    def suits(self, schema: Schema) -> bool:
        own = (self.column, self.kind, self.categories)
        return any((one.name, one.kind, one.categories) == own for one in schema.non_numeric)

    def names(self, schema: Schema) -> Iterator[str]:
        return (f"{self.column}={value}" for value in self.categories)

    def describe(self) -> list[str]:
        return [f"Turns {quoted(self.column)} into {counted(self.width, 'one-hot column')}."]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {value: j for j, value in enumerate(self.categories)}


@step
class MultiHot(OneHot):
    """A 1 for each known item of a list."""

    @property
    def kind(self) -> str:
        return "list"

    def compute(self, run: Computation) -> sparse.csr_array:
        position, lists = self._positions, run.table.non_numeric[self.column].tolist()
        rows = cells.each(lists, lambda items: sorted(position[i] for i in items or () if i in position))
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        indices = np.fromiter(itertools.chain.from_iterable(rows), np.int32, starts[-1])
        return sparse.csr_array((np.ones(len(indices)), indices, starts), (len(rows), self.width))

    def describe(self) -> list[str]:
        return [f"Turns the lists in {quoted(self.column)} into {counted(self.width, 'column')} of 0 and 1."]


def with_categories(table: Table, most: int = MOST_CATEGORIES) -> Schema:
    """Return the table's schema, with the most frequent values of each category or list in sorted order.

    Past the first thousand, a value has to occur twice.
    """

    def fitted(column: Column) -> Column:
        counts = collections.Counter(column.values_in(table.non_numeric[column.name]))
        frequent = sorted(counts, key=lambda value: (-counts[value], value))[:most]
        frequent[MOST_CATEGORIES:] = [value for value in frequent[MOST_CATEGORIES:] if counts[value] > 1]
        return replace(column, categories=tuple(sorted(frequent)))

    columns = (fitted(one) if one.kind in ("category", "list") else one for one in table.schema.non_numeric)
    return replace(table.schema, non_numeric=tuple(columns))
