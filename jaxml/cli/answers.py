"""One line for each row of the input: CSV that is safe to open in a spreadsheet, JSON Lines or Parquet."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from jaxml.cli.messages import printable
from jaxml.datasets import Dataset

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
_PREFIXES = {"scores": "score:", "probabilities": "probability:"}


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def write_csv(stream: BinaryIO, rows: Iterable[Iterable[Any]]) -> None:
    """With every cell as text to a spreadsheet."""
    _send(
        stream, _csv(stream, ([as_text("" if cell is None else str(cell)) for cell in row] for row in rows))
    )


def _csv(stream: BinaryIO, rows: Any) -> str:
    if stream.isatty():
        rows = ([printable(str(cell)) for cell in row] for row in rows)
    # The writer quotes only the characters that end its own lines, and a spreadsheet ends one at either.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    return "".join(line[:-2] + "\n" for line in lines)


def _send(stream: BinaryIO, text: str) -> None:
    stream.write(text.encode(errors="backslashreplace"))
    stream.flush()


class Answers:
    """Writes UTF-8, and flushes each block so that a reader at the end of a pipe sees it at once."""

    def __init__(self, stream: BinaryIO, *, jsonl: bool, best_first: bool = False) -> None:
        self._stream, self._jsonl, self._best_first, self._started = stream, jsonl, best_first, False

    def write(
        self, first_row: int, block: Dataset, labels: np.ndarray, scores: np.ndarray, shown: dict[str, Any]
    ) -> None:
        """`first_row` counts from 0. `shown` holds the "scores" and "probabilities" to add."""
        names, ids = block.label_names, {_own_key(name): cells for name, cells in block.ids.items()}
        rows = [
            {"row": first_row + i + 1, **{key: cells[i] for key, cells in ids.items()}, "labels": given}
            for i, given in enumerate(self._named(labels, scores, names))
        ]
        self._add(rows, list(ids), names, shown)

    def close(self) -> None:
        """Ends the output."""

    def _add(
        self, rows: list[dict[str, Any]], ids: list[str], names: Sequence[str], shown: dict[str, Any]
    ) -> None:
        if self._jsonl:
            _send(self._stream, "".join(_json_lines(rows, names, shown)))
        else:
            self.start(ids, names, list(shown))
            _send(self._stream, _csv(self._stream, _cells(rows, names, shown)))

    def start(self, ids: Sequence[str], names: Sequence[str], shown: Sequence[str]) -> None:
        """Writes the CSV header, once."""
        if not (self._started or self._jsonl):
            extra = [_PREFIXES[kind] + name for kind in shown for name in names]
            _send(self._stream, _csv(self._stream, [["row", *map(as_text, ids), "labels", *extra]]))
        self._started = True

    def _named(self, labels: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> Iterator[list[str]]:
        for given, row in zip(labels, scores, strict=True):
            chosen = np.flatnonzero(given)
            if self._best_first:
                chosen = chosen[np.argsort(-row[chosen], kind="stable")]
            yield [names[j] for j in chosen.tolist()]


class ParquetAnswers(Answers):
    """The columns of the CSV, with each row's labels as a list."""

    _writer: Any = None

    def start(self, ids: Sequence[str], names: Sequence[str], shown: Sequence[str]) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        if self._writer is None:
            fields = [
                ("row", pa.int64()),
                *((name, pa.string()) for name in ids),
                ("labels", pa.list_(pa.string())),
            ]
            fields += [(_PREFIXES[kind] + name, pa.float64()) for kind in shown for name in names]
            self._writer = parquet.ParquetWriter(self._stream, pa.schema(fields))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _add(
        self, rows: list[dict[str, Any]], ids: list[str], names: Sequence[str], shown: dict[str, Any]
    ) -> None:
        import pyarrow as pa

        self.start(ids, names, list(shown))
        columns: list[Any] = [[row[key] for row in rows] for key in ("row", *ids, "labels")]
        columns += [column for values in shown.values() for column in np.asarray(values, np.float64).T]
        self._writer.write_table(pa.table(columns, schema=self._writer.schema))


def _own_key(name: str) -> str:
    return f"input {name}" if name in ("row", "labels", *_PREFIXES) else name


def _json_lines(rows: list[dict[str, Any]], names: Sequence[str], shown: dict[str, Any]) -> Iterator[str]:
    for i, row in enumerate(rows):
        # Through text, a float32 keeps its shortest digits.
        extra = {kind: dict(zip(names, map(float, map(str, v[i])), strict=True)) for kind, v in shown.items()}
        yield json.dumps(row | extra) + "\n"


def _cells(rows: list[dict[str, Any]], names: Sequence[str], shown: dict[str, Any]) -> Iterator[list[Any]]:
    joinable = not any("|" in name for name in names)
    for i, row in enumerate(rows):
        number, *ids, given = row.values()
        tags = "|".join(given) if joinable else json.dumps(given, ensure_ascii=False)
        numbers = [str(value) for values in shown.values() for value in values[i]]
        yield [number, *(as_text(cell or "") for cell in ids), as_text(tags), *numbers]
