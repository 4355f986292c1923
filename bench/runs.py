"""One run of a benchmark: its options, its data, its fresh processes and its file of results."""

import argparse
import functools
import importlib.util
import json
import os
import shlex
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench import data, machine, processes
from bench.tables import Table

RESULTS = Path(__file__).resolve().parent / "results"
Row = dict[str, Any]


class Figure(NamedTuple):
    figure: str
    value: float
    target: str = ""


def positive(text: str) -> int:
    if (count := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{count} is not 1 or more")
    return count


def skip(what: str, why: object) -> None:
    print(f"\nSkipped {what}: {why}", flush=True)


def installed(package: str) -> bool:
    if not (found := importlib.util.find_spec(package) is not None):
        skip(package, "it is not installed.")
    return found


def medians(rows: Sequence[Row]) -> Row:
    """The first row, with each real number replaced by its median."""
    numbers = [key for key, value in rows[0].items() if isinstance(value, float)]
    return rows[0] | {key: statistics.median(row[key] for row in rows) for key in numbers}


class Run:
    def __init__(self, name: str, options: argparse.Namespace, arguments: Sequence[str] = ()) -> None:
        self.name, self.options, self.done = name, options, dict[str, Any]()
        self.path = options.json or RESULTS / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}.json"
        # Paths mean nothing on another machine.
        shown = [Path(word).name if os.sep in word else word for word in arguments]
        self._content: Row = {
            "command": f"python -m bench {shlex.join(shown)}",
            "machine": machine.describe(),
        }
        self._content["tables"] = {}
        self._save()
        print(f"{machine.summary(self._content['machine'])}\nResults go to {self.path}", flush=True)

    def sets(self, *usual: str) -> list[str]:
        """Those of `--sets`, or else the usual ones. Any that cannot be had is skipped by name."""
        reasons = {name: data.why_missing(name) for name in self.options.sets or usual}
        for name, reason in reasons.items():
            if reason:
                skip(name, reason)
        return [name for name, reason in reasons.items() if not reason]

    def table(self, key: str, title: str, columns: Mapping[str, str]) -> Table:
        """A table that is saved row by row. Those with one key are saved as one."""
        empty = {
            "title": title,
            "columns": {name.strip(): cell for name, cell in columns.items()},
            "rows": [],
        }
        rows = self._content["tables"].setdefault(f"{self.name}-{key}", empty)["rows"]
        return Table(title, columns, lambda row: (rows.append(dict(row)), self._save()))

    def figures(self, key: str, title: str, figures: Iterable[Figure]) -> None:
        columns = {"Figure".ljust(70): "{figure}", "Value": "{value:,.4g}", "Target": "{target}"}
        table = self.table(key, title, columns)
        for one in figures:
            table.add(one._asdict() | {"value": float(one.value)})

    def fresh(
        self, function: Callable[..., Any], *arguments: Any, timeout: Any = None, **options: Any
    ) -> Any:
        """The result of a call in a new process that has all cores and nothing compiled."""
        call, environment = functools.partial(function, **options), processes.unrestrained(os.environ)
        return processes.in_fresh_process(call, *arguments, environment=environment, timeout=timeout)

    def in_turns(self, contenders: Mapping[str, Callable[[], Row]]) -> dict[str, Row]:
        """Each one's medians. They take turns, so that a slow spell of the machine falls on all."""
        rounds = [[work() for work in contenders.values()] for _ in range(self.options.repeats)]
        return dict(zip(contenders, map(medians, zip(*rounds, strict=True)), strict=True))

    def _save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        partial.write_text(json.dumps(self._content, indent=1, default=lambda array: array.tolist()))
        partial.replace(self.path)
