"""One line for each row of the input: CSV that is safe to open in a spreadsheet, JSON Lines or Parquet."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from jaxml.cli.messages import printable
from jaxml.datasets import Dataset

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
# A spreadsheet that splits at semicolons or tabs starts a cell there, whatever the quotes.
_INNER_FORMULA = re.compile(r'(?<=[;\t])(?=[ "]*+[=+@-])')
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
_PREFIXES = {"scores": "score:", "probabilities": "probability:"}
Rows = list[dict[str, Any]]


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    mark = "'" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else ""
    return mark + _INNER_FORMULA.sub("'", cell)


def id_heading(name: str, taken: Container[str]) -> str:
    """An id column's name in an output whose own columns are `taken`."""
    return f"input {name}" if name in taken else name


def write_csv(stream: BinaryIO, rows: Iterable[Iterable[Any]]) -> None:
    """With every cell as text to a spreadsheet."""
    _send_csv(stream, ([as_text("" if cell is None else str(cell)) for cell in row] for row in rows))


def _send_csv(stream: BinaryIO, rows: Any) -> None:
    if stream.isatty():
        rows = ([printable(str(cell)) for cell in row] for row in rows)
    # The writer quotes only the characters that end its own lines, and a spreadsheet ends one at either.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    _send(stream, "".join(line[:-2] + "\n" for line in lines))


def _send(stream: BinaryIO, text: str) -> None:
    """Flushes, so that a reader at the end of a pipe sees each block at once."""
    stream.write(text.encode(errors="backslashreplace"))
    stream.flush()


class Answers:
    """Turns each block into rows, which a subclass writes in its format."""

    def __init__(self, stream: BinaryIO, *, best_first: bool = False) -> None:
        self._stream, self._best_first, self._started = stream, best_first, False

    def start(self, ids: Iterable[str], names: Sequence[str], shown: Iterable[str]) -> None:
        """Writes what comes before the first row, once."""
        if not self._started:
            self._started = True
            self._head(list(map(_key, ids)), [_PREFIXES[kind] + name for kind in shown for name in names])

    def write(
        self, first_row: int, block: Dataset, labels: np.ndarray, scores: np.ndarray, shown: dict[str, Any]
    ) -> None:
        """`first_row` counts from 0. `shown` holds the "scores" and "probabilities" to add."""
        names, ids = block.label_names, {_key(name): cells for name, cells in block.ids.items()}
        rows = [
            {"row": first_row + i + 1, **{key: cells[i] for key, cells in ids.items()}, "labels": given}
            for i, given in enumerate(self._named(labels, scores, names))
        ]
        self.start(block.ids, names, shown)
        self._add(rows, names, shown)

    def close(self) -> None:
        """Writes what comes after the last row."""

    def _head(self, ids: list[str], numbers: list[str]) -> None:
        """Takes the names of the columns before and after the labels."""

    def _add(self, rows: Rows, names: Sequence[str], shown: dict[str, Any]) -> None:
        raise NotImplementedError

    def _named(self, labels: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> Iterator[list[str]]:
        for given, row in zip(labels, scores, strict=True):
            chosen = np.flatnonzero(given)
            if self._best_first:
                chosen = chosen[np.argsort(-row[chosen], kind="stable")]
            yield [names[j] for j in chosen.tolist()]


class CsvAnswers(Answers):
    def _head(self, ids: list[str], numbers: list[str]) -> None:
        write_csv(self._stream, [["row", *ids, "labels", *numbers]])

    def _add(self, rows: Rows, names: Sequence[str], shown: dict[str, Any]) -> None:
        joinable, lines = not any("|" in name for name in names), []
        for i, row in enumerate(rows):
            number, *ids, given = row.values()
            tags = "|".join(given) if joinable else json.dumps(given, ensure_ascii=False)
            numbers = [str(value) for values in shown.values() for value in values[i]]
            lines.append([number, *(as_text(cell or "") for cell in ids), as_text(tags), *numbers])
        _send_csv(self._stream, lines)


class JsonAnswers(Answers):
    def _add(self, rows: Rows, names: Sequence[str], shown: dict[str, Any]) -> None:
        def line(i: int, row: dict[str, Any]) -> str:
            # Through text, a float32 keeps its shortest digits.
            extra = {k: dict(zip(names, map(float, map(str, v[i])), strict=True)) for k, v in shown.items()}
            return json.dumps(row | extra) + "\n"

        _send(self._stream, "".join(line(i, row) for i, row in enumerate(rows)))


class ParquetAnswers(Answers):
    """The columns of the CSV, with each row's labels as a list."""

    _writer: Any = None

    def _head(self, ids: list[str], numbers: list[str]) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        self._keys = ["row", *ids, "labels"]
        types = [pa.int64(), *[pa.string()] * len(ids), pa.list_(pa.string()), *[pa.float64()] * len(numbers)]
        schema = pa.schema(zip(self._keys + numbers, types, strict=True))
        self._writer = parquet.ParquetWriter(self._stream, schema)

    def _add(self, rows: Rows, names: Sequence[str], shown: dict[str, Any]) -> None:
        import pyarrow as pa

        columns: list[Any] = [[row[key] for row in rows] for key in self._keys]
        columns += [column for values in shown.values() for column in np.asarray(values, np.float64).T]
        self._writer.write_table(pa.table(columns, schema=self._writer.schema))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def _key(name: str) -> str:
    return id_heading(name, ("row", "labels", *_PREFIXES))
