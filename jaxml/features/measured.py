"""The feature blocks that turn one column into several measurements: dates and vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxml.data.schema import Column, Schema
from jaxml.data.table import Table
from jaxml.errors import counted, quoted
from jaxml.features.numbers import Numbers
from jaxml.features.steps import Computation, FeatureBlock, step
from jaxml.runtime.fields import array, require, require_positions

_PARTS = ("days since 1970", "month", "day of the month", "weekday", "hour", "is missing")
# A date is also measured from each of this many earlier date columns, as a delivery is from its order.
_MOST_OTHERS = 3
_DAY = np.timedelta64(1, "D")


@step
class DateParts(FeatureBlock):
    """The standardised parts of a date that varied in training. Those of a missing date are their means."""

    column: str
    others: tuple[str, ...]  # the date columns that it is measured from
    parts: Any = array("index", "parts")
    mean: Any = array("float64", "parts")
    deviation: Any = array("float64", "parts")

    @classmethod
    def fit(cls, column: Column, table: Table) -> DateParts:
        dates = [one.name for one in table.schema.non_numeric if one.kind == "date"]
        others = tuple(dates[: dates.index(column.name)][-_MOST_OTHERS:])
        X = _parts(table, column.name, others)
        parts = np.flatnonzero(np.fmax.reduce(X, axis=0) > np.fmin.reduce(X, axis=0))
        scaling = Numbers.fit(X[:, parts], "auto")
        return cls(column.name, others, parts, scaling.fill, scaling.divisor)

    @property
    def kind(self) -> str:
        return "date"

    @property
    def width(self) -> int:
        return len(self.parts)

    def compute(self, run: Computation) -> np.ndarray:
        X = _parts(run.table, self.column, self.others)[:, self.parts]
        return np.nan_to_num((X - self.mean) / self.deviation)

    def suits(self, schema: Schema) -> bool:
        return {self.column, *self.others} <= {one.name for one in schema.non_numeric if one.kind == "date"}

    def names(self, schema: Schema) -> Iterator[str]:
        return (f"{self.column}: {part}" for part in self._part_names())

    def describe(self) -> list[str]:
        return [f"Turns the date {quoted(self.column)} into: {', '.join(self._part_names()) or 'nothing'}."]

    def _part_names(self) -> list[str]:
        names = [*_PARTS, *(f"days since {other}" for other in self.others)]
        return [names[j] for j in self.parts]

    def _validate(self) -> None:
        require_positions("parts", self.parts, len(_PARTS) + len(self.others))
        require((self.deviation > 0).all(), "deviation is not positive")


@step
class Vector(FeatureBlock):
    """A vector's numbers as they are, since they share one scale. A missing one is its training mean."""

    column: str
    mean: Any = array("float64", "length")

    @classmethod
    def fit(cls, column: Column, table: Table) -> Vector:
        return cls(column.name, Numbers.fit(_rows(table, column.name, column.length), "none").fill)

    @property
    def kind(self) -> str:
        return "vector"

    @property
    def width(self) -> int:
        return len(self.mean)

    def compute(self, run: Computation) -> np.ndarray:
        X = _rows(run.table, self.column, self.width)
        return np.where(np.isnan(X), self.mean, X)

    def suits(self, schema: Schema) -> bool:
        return Column(self.column, "vector", length=self.width) in schema.non_numeric

    def names(self, schema: Schema) -> Iterator[str]:
        return (f"{self.column}[{j}]" for j in range(self.width))

    def describe(self) -> list[str]:
        return [f"Spreads the vector {quoted(self.column)} over {counted(self.width, 'column')}."]


def _parts(table: Table, column: str, others: Sequence[str]) -> np.ndarray:
    """Return `_PARTS` and the days since each other column, with NaN where a date is missing."""
    dates = table.non_numeric[column]
    days, months, years = (dates.astype(f"M8[{unit}]") for unit in "DMY")
    epoch = np.datetime64(0, "D")
    parts = [
        (dates - epoch) / _DAY,
        (months - years) / np.timedelta64(1, "M"),
        (days - months) / _DAY,
        ((days - epoch) / _DAY + 3) % 7,  # from Monday
        (dates - days) / np.timedelta64(1, "h"),
        np.isnat(dates),
    ]
    return np.column_stack([*parts, *((dates - table.non_numeric[other]) / _DAY for other in others)])


def _rows(table: Table, column: str, length: int) -> np.ndarray:
    missing = np.full(length, np.nan)
    return np.array([missing if v is None else v for v in table.non_numeric[column]]).reshape(-1, length)
