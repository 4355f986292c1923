"""Results on standard output: aligned text, or JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import click

from jaxml.cli.messages import printable

# A list in text shows this many items. JSON has them all.
_ITEMS_SHOWN = 20


def print_json(value: Any) -> None:
    click.echo(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """Python's own types, with None for a number that JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Columns as one dict for each row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(_plain, columns.values()), strict=True)]


def shown(value: Any, digits: str = ".4g") -> str:
    value = _plain(value)
    if isinstance(value, list):
        rest = f" and {len(value) - _ITEMS_SHOWN:,} more" if len(value) > _ITEMS_SHOWN else ""
        return ", ".join(map(shown, value[:_ITEMS_SHOWN])) + rest if value else "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return format(value, "," if isinstance(value, int) else digits)
    return "-" if value is None else printable(value)


def fact_lines(facts: Mapping[str, Any], digits: str = ".4g") -> list[tuple[str, str]]:
    """Each fact's name and text. Sizes are in MiB, and each step of preparation or member has a line."""
    lines = []
    for name, value in facts.items():
        if name.endswith("_bytes"):
            lines.append((name.removesuffix("_bytes"), f"{math.ceil(value / 2**20 * 10) / 10:,.1f} MiB"))
        elif name in ("preparation", "members") and len(value):
            lines += [("" if i else name, printable(step)) for i, step in enumerate(value)]
        else:
            lines.append((name, shown(value, digits)))
    return lines


def print_facts(facts: Mapping[str, Any], as_json: bool | None = False, digits: str = ".4g") -> None:
    if as_json:
        return print_json(facts)
    lines = fact_lines(facts, digits)
    width = max(len(name) for name, _ in lines)
    return click.echo("\n".join(f"{name.ljust(width)}  {text}" for name, text in lines))


def print_table(rows: Sequence[Mapping[str, Any]], digits: str = ".4g") -> None:
    """Text goes to the left of its column, and numbers to the right."""
    columns = []
    for name, first in rows[0].items():
        cells = [name, *(shown(row[name], digits) for row in rows)]
        align, width = str.ljust if isinstance(first, str) else str.rjust, max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    click.echo("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))
