"""Results as they arrive: Markdown rows on the terminal, and a JSON file that is whole after every row."""

import json
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bench import machine

RESULTS = Path(__file__).resolve().parent / "results"


class Table:
    """`columns` maps each heading to a format string over a row's keys, such as "{seconds:.2f}".

    A cell is empty when the row lacks one of its keys.
    """

    def __init__(self, title: str, columns: Mapping[str, str]) -> None:
        self._columns = columns
        self._widths = [max(len(heading), 6) for heading in columns]
        print(f"\n{title}\n")
        self._print(columns)
        self._print("-" * width for width in self._widths)

    def add(self, row: Mapping[str, Any]) -> None:
        known = {key: value for key, value in row.items() if value is not None}
        self._print(_cell(pattern, known) for pattern in self._columns.values())

    def _print(self, cells: Iterable[str]) -> None:
        padded = [cell.ljust(width) for cell, width in zip(cells, self._widths, strict=True)]
        self._widths[:-1] = map(len, padded[:-1])  # a long note does not widen the rows after it
        print(f"| {' | '.join(padded)} |", flush=True)


class Record:
    """Named lists of rows, saved with the command and the machine. By default each run has its own file."""

    def __init__(self, name: str, path: Path | None = None) -> None:
        self.path = path or RESULTS / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}.json"
        self._content: dict[str, Any] = {"arguments": sys.argv[1:], "machine": machine.describe()}
        self._save()
        print(f"{machine.summary()}\nResults go to {self.path}", flush=True)

    def add(self, section: str, row: Mapping[str, Any]) -> None:
        self._content.setdefault(section, []).append(dict(row))
        self._save()

    def _save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_text(json.dumps(self._content, indent=1, default=lambda array: array.tolist()))
        partial.replace(self.path)


def _cell(pattern: str, row: Mapping[str, Any]) -> str:
    try:
        return pattern.format_map(row)
    except KeyError:
        return ""
