"""A table, written block by block as CSV, TSV, JSON, JSON Lines, Parquet or a workbook."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from jaxml.errors import InputError, printable

# Each column's name, and the type of its values: int, float, str, list (of strings) or dict (of floats).
Columns = Sequence[tuple[str, type]]
Rows = Iterable[Sequence[Any]]  # None is an empty cell

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
# A spreadsheet that splits at semicolons or tabs starts a cell there, whatever the quotes.
_INNER_FORMULA = re.compile(r'(?<=[;\t])(?=[ "]*+[=+@-])')
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
# A workbook writes as _x000D_ what XML would lose, and likewise the start of text that looks like that.
_ESCAPED = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 2**20, 2**14, 2**15 - 1


class Writer:
    """Call `start` once, `add` for each block of rows, and `close`."""

    containers: tuple[type, ...] = ()  # which of list and dict a cell can be

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def start(self, columns: Columns) -> None:
        raise NotImplementedError

    def add(self, rows: Rows) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Write what comes after the last row. The stream stays open."""

    def _send(self, text: str) -> None:
        """Write and flush, so that a reader at the end of a pipe sees each block at once."""
        self._stream.write(text.encode(errors="backslashreplace"))
        self._stream.flush()


class Csv(Writer):
    """Its text is safe to open in a spreadsheet."""

    _delimiter = ","

    def start(self, columns: Columns) -> None:
        self.add([[name for name, _ in columns]])

    def add(self, rows: Rows) -> None:
        rows = ([as_text(cell) if isinstance(cell, str) else _digits(cell) for cell in row] for row in rows)
        if self._stream.isatty():
            rows = (list(map(printable, row)) for row in rows)
        # The writer quotes only the characters that end its own lines, and a spreadsheet ends one at either.
        lines: list[str] = []
        sink = SimpleNamespace(write=lines.append)
        csv.writer(sink, delimiter=self._delimiter, lineterminator="\r\n").writerows(rows)
        self._send("".join(line[:-2] + "\n" for line in lines))


class Tsv(Csv):
    _delimiter = "\t"


class JsonLines(Writer):
    containers = (list, dict)

    def start(self, columns: Columns) -> None:
        self._keys = [name for name, _ in columns]

    def add(self, rows: Rows) -> None:
        self._send("".join(self._object(row) + "\n" for row in rows))

    def _object(self, row: Sequence[Any]) -> str:
        return json.dumps(dict(zip(self._keys, row, strict=True)), default=_shortest)


class Json(JsonLines):
    """One array, with an object for each row."""

    _is_empty = True

    def add(self, rows: Rows) -> None:
        if objects := ",\n".join(map(self._object, rows)):
            self._send(("[\n" if self._is_empty else ",\n") + objects)
            self._is_empty = False

    def close(self) -> None:
        self._send("[]\n" if self._is_empty else "\n]\n")


class Parquet(Writer):
    containers = (list,)
    _writer: Any = None

    def start(self, columns: Columns) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        types = {int: pa.int64(), float: pa.float64(), str: pa.string(), list: pa.list_(pa.string())}
        self._writer = parquet.ParquetWriter(self._stream, pa.schema((n, types[t]) for n, t in columns))

    def add(self, rows: Rows) -> None:
        import pyarrow as pa

        if columns := list(zip(*rows, strict=True)):
            schema = self._writer.schema
            # Arrow would widen a float32 to float64 only in an array.
            arrays = [np.array(c, np.float64) if isinstance(c[0], np.floating) else c for c in columns]
            self._writer.write_table(pa.table(arrays, schema=schema))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


class Workbook(Writer):
    """Every string is stored as text, so none becomes a formula, an error, a date or a number."""

    _book: Any = None

    def start(self, columns: Columns) -> None:
        import openpyxl

        if len(columns) > _SHEET_COLUMNS:
            raise _too_large(f"{_SHEET_COLUMNS:,} columns, and the table has {len(columns):,}")
        self._book = openpyxl.Workbook(write_only=True)
        self._sheet, self._count = self._book.create_sheet("jaxml"), 0
        self._sheet.freeze_panes = "A2"
        self.add([[name for name, _ in columns]])

    def add(self, rows: Rows) -> None:
        for row in rows:
            if self._count == _SHEET_ROWS:
                raise _too_large(f"{_SHEET_ROWS:,} rows, and the table has more")
            self._sheet.append(list(map(self._cell, row)))
            self._count += 1

    def close(self) -> None:
        if self._book is not None:
            self._book.save(self._stream)

    def _cell(self, value: Any) -> Any:
        from openpyxl.cell import WriteOnlyCell

        if not isinstance(value, str):
            return _shortest(value) if isinstance(value, np.generic) else value
        if len(text := _ESCAPED.sub(lambda match: f"_x{ord(match[0]):04X}_", value)) > _CELL_CHARACTERS:
            raise _too_large(f"{_CELL_CHARACTERS:,} characters in a cell, and row {self._count:,} has more")
        if not text:
            return None
        cell = WriteOnlyCell(self._sheet, text)
        cell.data_type = "s"
        return cell


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell of CSV that starts like a formula, unless an apostrophe comes first."""
    mark = "'" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else ""
    return mark + _INNER_FORMULA.sub("'", cell)


def _digits(number: Any) -> str:
    return "" if number is None else str(number)


def _shortest(number: np.generic) -> Any:
    """Return a NumPy number as Python's. Through text, a float32 keeps its shortest digits."""
    return float(str(number)) if isinstance(number, np.floating) else number.item()


def _too_large(limit: str) -> InputError:
    return InputError(f"A workbook holds at most {limit}. Pass a name that ends in .csv or .parquet.")
