"""Results on standard output: aligned text, or JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import click

from jaxml.errors import printable

# A list in text shows this many items. JSON has them all.
_ITEMS_SHOWN = 20


def print_json(value: Any) -> None:
    click.echo(json.dumps(_plain(value), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """Convert to Python's own types, with None for NaN and infinity, which JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Convert columns to one dict for each row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(_plain, columns.values()), strict=True)]


def shown(value: Any, digits: str = ".4g") -> str:
    """Format a value for reading. `digits` is the format of a float."""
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
    """Return each fact's name and text. Sizes are in MiB, and each step or base model has a line."""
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
    """Print names and values in two columns, or as JSON."""
    if as_json:
        print_json(facts)
    else:
        _print_aligned(fact_lines(facts, digits), ["left", "left"])


def print_table(rows: Sequence[Mapping[str, Any]], digits: str = ".4g") -> None:
    """Print rows under their keys, with text aligned left and numbers right."""
    cells = [[shown(row[name], digits) for name in rows[0]] for row in rows]
    alignments = ["left" if isinstance(value, str) else "right" for value in rows[0].values()]
    _print_aligned([list(rows[0]), *cells], alignments)


def _print_aligned(lines: Sequence[Sequence[str]], alignments: list[str]) -> None:
    from tabulate import tabulate

    # Parsing numbers would print a label named "1.10" as 1.1.
    click.echo(tabulate(lines, tablefmt="plain", colalign=alignments, disable_numparse=True))
