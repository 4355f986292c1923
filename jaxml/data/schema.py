"""The columns and labels of training data, which new input is matched to."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaxml.data import units
from jaxml.data.codes import Categories
from jaxml.data.moments import ORDERS
from jaxml.errors import counted, listing
from jaxml.runtime.fields import require


@dataclass(frozen=True)
class Column:
    """A feature column that is not numeric. `categories` is empty until they are declared or fitted."""

    name: str
    kind: str  # "category", "text", "date", "list" or "vector"
    categories: tuple[str, ...] = ()  # also the items of lists
    date_order: str = ""  # such as "dmy", if the training dates needed one
    zone: str = ""  # the time zone that dates are brought to
    separator: str = ""  # between the items of a list that has no brackets
    length: int = 0  # of a vector

    @cached_property
    def lookup(self) -> Categories:
        return Categories(self.categories)

    def values_in(self, cells: np.ndarray) -> Iterator[str]:
        """Yield the value of each filled cell of a category, or every item of a list."""
        filled = filter(None, cells.tolist())
        return itertools.chain.from_iterable(filled) if self.kind == "list" else filled

    def unknown_values(self, cells: np.ndarray) -> list[str]:
        """Return the distinct values that are not among the categories, if there are categories."""
        return sorted(set(self.values_in(cells)) - self.lookup.known) if self.categories else []

    def describe(self) -> str:
        """Say in a few words what the column holds."""
        if self.kind == "vector":
            return f"vector of {counted(self.length, 'number')}"
        return self.kind + (f" with {counted(len(self.categories), 'value')}" if self.categories else "")

    def _validate(self) -> None:
        is_known = self.kind in ("category", "text", "date", "list", "vector")
        fits = self.date_order in ("", *ORDERS) and bool(self.length) == (self.kind == "vector")
        distinct = len(set(self.categories)) == len(self.categories)
        require(is_known and fits and distinct, "a column's type is not valid")


@dataclass(frozen=True)
class Schema:
    """The columns of a table, and how its file was written. Model files store these fields by name."""

    n_features: int  # the feature columns, before any is encoded
    columns: tuple[str, ...] | None = None  # their names, or None if they have only positions
    named: bool = False  # False if the reader made those names up
    non_numeric: tuple[Column, ...] = ()  # every other feature column holds numbers
    units: tuple[tuple[str, str], ...] = ()  # the numeric columns that have one, each with it
    id_columns: tuple[str, ...] = ()
    # The columns that jaxml chose not to learn from, each with a reason such as "an id".
    left_out: tuple[tuple[str, str], ...] = ()
    removed: tuple[int, ...] = ()  # where those that `without` left out were among the feature columns
    declared: tuple[str, ...] = ()  # the columns whose type the user named
    header: tuple[str, ...] = ()  # all columns of the file, with the labels and those that were ignored
    label_columns: tuple[str, ...] = ()
    label_names: tuple[str, ...] = ()  # empty if there are no labels, or if they have no names
    has_tag_column: bool = False
    blank_is_negative: bool = False  # in label columns
    tag_separator: str | None = None
    decimal: str | None = None
    index_base: int | None = None  # of LIBSVM text
    missing: tuple[str, ...] = ()  # the user's own words for a missing value
    durations_in_seconds: bool = True  # models of format 1 and 2 took Arrow's as counts of their own unit

    @classmethod
    def of_matrix(
        cls, n_features: int, columns: tuple[str, ...] | None = None, labels: tuple[str, ...] | None = None
    ) -> Schema:
        """Return the schema of a matrix of numbers, whose columns and labels may have names."""
        return cls(n_features, columns, named=columns is not None, label_names=labels or ())

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names that the user gave to the feature columns."""
        return self.columns if self.named else None

    @property
    def n_numbers(self) -> int:
        return self.n_features - len(self.non_numeric)

    @property
    def number_columns(self) -> tuple[str, ...] | None:
        """The names of the numeric columns, in the order of `Table.numbers`."""
        others = {column.name for column in self.non_numeric}
        return None if self.columns is None else tuple(name for name in self.columns if name not in others)

    @property
    def text_columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.non_numeric if column.kind == "text")

    @property
    def kept(self) -> np.ndarray:
        """Where the feature columns are in an input that still has the removed ones."""
        return np.delete(np.arange(self.n_features + len(self.removed)), list(self.removed))

    @property
    def names(self) -> tuple[str, ...]:
        """A name for each feature column. One that has none is called by its place, as in "column 3"."""
        return self.columns or tuple(map(made_up_name, self.kept.tolist()))

    @property
    def number_names(self) -> tuple[str, ...]:
        """Those of `names` that are numeric, in the order of `Table.numbers`."""
        return self.names if self.number_columns is None else self.number_columns

    def without(self, reasons: Mapping[str, str]) -> Schema:
        """Move feature columns, called as in `names`, to `left_out`. Later input may have them or not."""
        places = dict(zip(self.names, self.kept.tolist(), strict=True))
        return replace(
            self,
            n_features=self.n_features - len(reasons),
            columns=self.columns and tuple(name for name in self.columns if name not in reasons),
            non_numeric=tuple(column for column in self.non_numeric if column.name not in reasons),
            left_out=(*self.left_out, *reasons.items()),
            removed=tuple(sorted([*self.removed, *(places[name] for name in reasons)])),
        )

    def describe_columns(self) -> dict[str, str]:
        """Say in plain words what was made of each column of the training input, in its order."""
        offered = map(made_up_name, range(self.n_features + len(self.removed)))
        described = dict.fromkeys(self.header or self.columns or offered, "ignored")
        described |= dict.fromkeys(self.names, "number")
        described |= {name: units.describe(unit) for name, unit in self.units}
        described |= {column.name: column.describe() for column in self.non_numeric}
        described |= dict.fromkeys(self.label_columns, "labels" if self.has_tag_column else "label")
        described |= dict.fromkeys(self.id_columns, "id")
        return described | {name: f"left out: {reason}" for name, reason in self.left_out}

    def describe_labels(self, indices: Sequence[int] | np.ndarray) -> str:
        """List labels for a message: by name if they have names, and else by position."""
        return listing([repr(self.label_names[i]) if self.label_names else str(i) for i in indices])

    def _validate(self) -> None:
        columns, others = self.columns, {column.name for column in self.non_numeric}
        unnamed = columns is None and not self.named and not self.header
        require(
            self.n_features and (unnamed or len(columns or ()) == self.n_features),
            "columns has the wrong length",
        )
        require(len(others) == len(self.non_numeric) and others <= set(columns or ()), "a column is unknown")
        places = range(self.n_features + len(self.removed))
        distinct = len(set(self.removed)) == len(self.removed)
        require(distinct and all(j in places for j in self.removed), "removed is out of range")
        known = (
            self.tag_separator != "" and self.decimal in (None, ".", ",") and self.index_base in (None, 0, 1)
        )
        require(known, "its way of reading a file is not valid")


def made_up_name(position: int) -> str:
    """Return the name of a column that has none."""
    return f"column {position + 1}"


def positions(count: int, first: int = 0) -> tuple[str, ...]:
    """Return the names of labels that have only numbers."""
    return tuple(map(str, range(first, first + count)))
