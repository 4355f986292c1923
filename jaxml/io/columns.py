"""Converts batches of a table's cells to blocks, in every format that has columns."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxml.data import cells
from jaxml.data.codes import Categories
from jaxml.data.columns import CellReader, has_typed_cells
from jaxml.data.frames import objects
from jaxml.data.schema import Schema, made_up_name
from jaxml.errors import InputError, Message, Option, quoted
from jaxml.io import roles
from jaxml.io.first_cells import kind_and_unit
from jaxml.io.inference import ID_NAME
from jaxml.io.labels import LabelColumns
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found

_NO_CATEGORIES = Categories(())


class Converter:
    """Converts batches of rows, and keeps what the earlier ones showed about each column.

    A cell is a string or a typed value. `found` must have its header, from `roles.assign`.
    """

    def __init__(self, found: Found, options: Options, like: Schema | None) -> None:
        self.found = found
        self._features = found.columns or ()
        self._trained = {column.name: column.lookup for column in like.non_numeric} if like else {}
        missing = (*options.missing, *(like.missing if like else ()))
        found.decimal = found.decimal or options.decimal
        found.units.update(like.units if like else ())
        self._cells = CellReader(
            found.file, missing, found.decimal, like.decimal if like else None, found.units
        )
        # The numeric columns whose unit is known, or that are known to have none.
        self._measured = set(like.columns or ()) if like else set()
        for name in self._features:
            if name not in found.kinds and ID_NAME.fullmatch(name):
                found.kinds[name] = "words"
        self.labels = LabelColumns(found, options, like, self._cells.missing)

    @classmethod
    def for_names(cls, found: Found, names: Sequence[Any], options: Options, like: Schema | None) -> Self:
        """Return the converter of a typed source, such as Parquet, JSON or a frame, with these columns."""
        header = [cells.tidy(str(name)) or made_up_name(j) for j, name in enumerate(names)]
        roles.assign(found, header, options, like)
        found.categories = {column.name: column.categories for column in like.non_numeric} if like else {}
        return cls(found, options, like)

    def block(self, lines: Sequence[int], rows: Sequence[Sequence[Any]] | np.ndarray) -> Block:
        """Convert rows that have one cell for each column of the header."""
        grid = np.asarray(rows, dtype=object).reshape(len(rows), len(self.found.header))
        return self.block_of_columns(lines, list(grid.T))

    def block_of_columns(self, lines: Sequence[int], columns: Sequence[np.ndarray | list[Any]]) -> Block:
        """Convert columns that come in the order of the header."""
        arrays = (column if isinstance(column, np.ndarray) else objects(column) for column in columns)
        named, kinds = dict(zip(self.found.header, arrays, strict=True)), self.found.kinds
        for name in self._features:
            if kinds.get(name, "number") == "number" and name not in self._measured:
                self._decide(name, named[name])
        slots = [j for j, name in enumerate(self._features) if kinds.get(name) == "number"]
        names = [self._features[j] for j in slots]
        numbers = self.numbers([named[name] for name in names], lines, names)
        if len(slots) < len(self._features):
            numbers, only_numbers = np.full((len(lines), len(self._features)), np.nan), numbers
            numbers[:, slots] = only_numbers
        others = {}
        for j, name in enumerate(self._features):
            if kinds.get(name, "number") != "number":
                others[name] = self.other(name, named[name])
            if kinds.get(name) == "words" and has_typed_cells(named[name]):
                # The column may yet be settled as numbers, and typed ones must not be parsed then.
                numbers[:, j] = np.array(list(map(cells.typed_number, named[name])), np.float64)
        labels = self.labels.parsed([named[name] for name in self.found.label_columns], lines)
        return Block(numbers, others, labels, lines)

    def numbers(
        self, columns: Sequence[np.ndarray], lines: Sequence[int], names: Sequence[str]
    ) -> np.ndarray:
        """Return the columns as a matrix, and record the decimal mark once a cell has shown it."""
        values = self._cells.numbers(columns, lines, names)
        self.found.decimal = self._cells.decimal
        return values

    def other(self, name: str, column: np.ndarray) -> np.ndarray:
        """Return tidy strings, with None for a missing value, or else dates and lists as they are."""
        if (kind := self.found.kinds[name]) in ("date", "lists", "list", "vector"):
            return cells.replace_missing(column, self._cells.missing)
        known = self._trained.get(name, _NO_CATEGORIES)
        declared = self.found.categories.get(name, ())
        words = known if known.names is declared else Categories(declared)
        missing = {""} if kind == "id" else self._cells.missing_words(words)  # only an empty id is missing
        return self._cells.strings(column, name, missing, known)

    def _decide(self, name: str, column: np.ndarray) -> None:
        """Record a column's kind and unit, once it has a filled cell."""
        kind, unit = kind_and_unit(cells.replace_missing(column, self._cells.missing))
        if kind is None:
            return
        if kind == "objects":
            raise InputError(
                "holds objects with several parts. Give each part its own column, or pass ",
                Message(Option("ignore", name), " or ", Option("text", name), "."),
                file=self.found.file,
                column=name,
            )
        self._measured.add(name)
        is_code = kind == "number" and not unit and name in self.found.coded
        if self.found.kinds.setdefault(name, "category" if is_code else kind) == "number" and unit:
            self.found.units[name] = unit


def note_arrow_types(schema: Any, found: Found) -> None:
    """Record which columns of an Arrow schema are categorical, and which were a pandas index."""
    for field in schema:
        # pyarrow leaves an extension type that it does not know in the field's metadata.
        if (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period":
            cause = "holds pandas periods, which are stored as plain counts. Save them with .dt.start_time."
            raise InputError(cause, file=found.file, column=field.name)
    found.coded |= {cells.tidy(field.name) for field in schema if hasattr(field.type, "index_type")}
    with contextlib.suppress(ValueError, TypeError, KeyError):  # other programs write this entry too
        for name in (name for name in schema.pandas_metadata["index_columns"] if name in schema.names):
            found.kinds[name] = "id"
            found.note(f"Took {quoted(name)}, the index of a pandas frame, as an id.")
        # Parquet gives back categories of integers as plain integers.
        described = schema.pandas_metadata["columns"]
        found.coded |= {cells.tidy(c["field_name"]) for c in described if c["pandas_type"] == "categorical"}
