"""`jaxml devices`: list the devices that JAX finds."""

from __future__ import annotations

from typing import Any

import click
import jax

from jaxml.cli.tables import print_facts, print_json, print_table
from jaxml.runtime import devices, limits, memory


def run(flags: dict[str, Any]) -> None:
    default, found = devices.resolve()[0], _of_kind("gpu") + _of_kind("cpu")
    facts = {
        "default": devices.describe([default]),
        "cores": limits.cores(),
        "jax": jax.__version__,
        "compilation_cache": jax.config.jax_compilation_cache_dir,  # type: ignore[attr-defined]
    }
    rows = [{"platform": device.platform, "id": device.id, "kind": device.device_kind} for device in found]
    free = [memory.free(device) for device in found]
    if flags["as_json"]:
        return print_json(
            facts | {"devices": [r | {"free_bytes": n} for r, n in zip(rows, free, strict=True)]}
        )
    print_facts(facts)
    click.echo()
    print_table([row | {"free": memory.show(size)} for row, size in zip(rows, free, strict=True)])
    if not _of_kind("gpu"):
        click.echo(
            '\nJAX finds no GPU. With an NVIDIA card, run pip install ".[cuda13]" in the jaxml checkout, '
            'or ".[cuda12]" for an older driver.'
        )
    return None


def _of_kind(kind: str) -> tuple[devices.Device, ...]:
    try:
        return devices.resolve(kind)
    except ValueError:
        return ()
