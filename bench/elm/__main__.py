"""python -m bench.elm [speed] [quality] [paper] [exactness] [--json FILE]"""

import importlib
import json
import os
import platform
from pathlib import Path
from typing import Any

import click
import jax
import pandas as pd

PARTS = ("speed", "quality", "paper", "exactness")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--json", "path", type=click.Path(dir_okay=False, path_type=Path), help="Also write JSON here.")
def main(parts: tuple[str, ...], path: Path | None) -> None:
    """Measure the stream learner. All parts run unless some are named."""
    machine = {
        "processor": platform.machine(),
        "cores": os.cpu_count(),
        "device": jax.devices()[0].device_kind,
        "jax": jax.__version__,
    }
    click.echo(machine)
    results: dict[str, Any] = {"machine": machine}
    for part in parts or PARTS:
        for title, rows in importlib.import_module(f"bench.elm.{part}").tables():
            table = pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.4g}".format)
            click.echo(f"\n{title}\n{table}")
            results.setdefault(part, {})[title] = rows
            if path:
                path.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
