"""Rows of results as Markdown, printed as they arrive."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any


class Table:
    """`columns` maps each heading to a format string over a row's keys, such as "{seconds:.2f}"."""

    def __init__(self, title: str, columns: Mapping[str, str], keep: Callable[[Any], Any]) -> None:
        self._columns, self._keep = columns, keep
        self._widths = [max(len(heading), 6) for heading in columns]
        print(f"\n{title}\n")
        self._print(columns)
        self._print("-" * width for width in self._widths)

    def add(self, row: dict[str, Any]) -> dict[str, Any]:
        self._print(cell(pattern, row) for pattern in self._columns.values())
        self._keep(row)
        return row

    def _print(self, cells: Iterable[str]) -> None:
        padded = [text.ljust(width) for text, width in zip(cells, self._widths, strict=True)]
        self._widths[:-1] = map(len, padded[:-1])  # a long note does not widen the rows after it
        print(f"| {' | '.join(padded)} |", flush=True)


def cell(pattern: str, row: Mapping[str, Any]) -> str:
    """A cell is empty if the row lacks one of its keys."""
    try:
        return pattern.format_map({key: value for key, value in row.items() if value is not None})
    except KeyError:
        return ""
