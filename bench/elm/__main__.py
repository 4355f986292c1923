"""python -m bench.elm [speed] [quality] [paper] [exactness] [--json FILE]"""

import importlib
from pathlib import Path
from typing import Any

import click

from bench.tables import Record, Table

PARTS = ("speed", "quality", "paper", "exactness")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--json", "path", type=click.Path(dir_okay=False, path_type=Path), help="Write the JSON here.")
def main(parts: tuple[str, ...], path: Path | None) -> None:
    """Measure the stream learner. All parts run unless some are named."""
    record = Record("elm", path)
    for part in parts or PARTS:
        for title, rows in importlib.import_module(f"bench.elm.{part}").tables():
            _print(title, rows)
            for row in rows:
                record.add(part, {"table": title} | row)


def _print(title: str, rows: list[dict[str, Any]]) -> None:
    # A heading such as "ridge 0.001" cannot name a field of a format string, so cells go by position.
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    table = Table(title, {heading: f"{{cells[{j}]}}" for j, heading in enumerate(headings)})
    for row in rows:
        values = (row.get(heading, "") for heading in headings)
        table.add({"cells": [f"{value:.4g}" if isinstance(value, float) else value for value in values]})


if __name__ == "__main__":
    main()
