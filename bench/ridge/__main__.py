"""python -m bench.ridge [defaults] [landmarks] [exact] [labels] [stream] [sparse]"""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import click
import numpy as np

from bench import processes
from bench.ridge import contenders
from bench.ridge.contenders import Figures
from bench.tables import Record, Table

# A line of the table: the figure's name, its value, the comparison that it must meet, and a note.
Line = tuple[str, float, str, str]
# Twice the inverse of the mean squared distance between mediamill's 120 standardised features.
_MEDIAMILL_GAMMA = 1 / 120
_TOUCHED = 6 * 2**30


def fresh(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    processes.touch(_TOUCHED if click.get_current_context().params["touch"] else 0)
    call = functools.partial(function, **options)
    return processes.in_fresh_process(call, *arguments, environment=processes.unrestrained(os.environ))


@functools.cache
def _peak() -> float:
    return fresh(contenders.peak_gflops)


def _rate(run: Figures) -> Line:
    """Counts only the triangular and symmetric products of the final fit, over all of the time."""
    rows, held, size = run["rows"], run["held_rows"], run["landmarks"]
    flops = (rows**3 + held**3) / 3 if size is None else (2 * rows + held) * size**2 + 2 * size**3 / 3
    return "GFLOP/s", flops / run["seconds"] / 1e9, "", f"the machine's peak is {_peak():.0f}"


def defaults(options: dict[str, Any]) -> Iterator[Line]:
    ours = fresh(contenders.ours, "mediamill")
    yield "test micro F1", ours["f1"], ">= 0.612", ours["model"]
    yield "seconds", ours["seconds"], "", ""
    yield _rate(ours)
    if options["peers"]:
        peer = fresh(contenders.tuned_svm, "mediamill", options["release"])
        note = "{seconds:.0f} s and F1 {f1:.4f}, from {from}".format_map(peer)
        yield "times as fast as svm.tune", peer["seconds"] / ours["seconds"], ">= 10", note


def landmarks(options: dict[str, Any]) -> Iterator[Line]:
    ours = fresh(contenders.ours, "mediamill", _MEDIAMILL_GAMMA, landmarks=contenders.LANDMARKS)
    yield "seconds", ours["seconds"], "", "F1 {f1:.4f}, {model}".format_map(ours)
    yield _rate(ours)
    if options["peers"]:
        peer = fresh(contenders.nystroem, "mediamill", _MEDIAMILL_GAMMA)
        note = "{seconds:.0f} s and F1 {f1:.4f}, alpha {alpha:g}".format_map(peer)
        yield "times as fast as RidgeCV", peer["seconds"] / ours["seconds"], ">= 8", note
        yield "F1 short of RidgeCV's", peer["f1"] - ours["f1"], "<= 0.002", ""


def exact(options: dict[str, Any]) -> Iterator[Line]:
    ours = fresh(contenders.ours, "tmc2007_500", 1.0, alpha=0.3, landmarks=None)
    yield "seconds", ours["seconds"], "", "{gib:.2f} GiB, F1 {f1:.4f}".format_map(ours)
    yield _rate(ours)
    if options["peers"]:
        peer = fresh(contenders.kernel_ridge, "tmc2007_500", 1.0, 0.3)
        yield "time over KernelRidge's", ours["seconds"] / peer["seconds"], "<= 1", f"{peer['seconds']:.1f} s"
        yield "memory over KernelRidge's", ours["gib"] / peer["gib"], "<= 0.6", f"{peer['gib']:.2f} GiB"
        yield "largest gap in 200 rows' scores", np.abs(ours["scores"] - peer["scores"]).max(), "<= 0.002", ""


def labels(options: dict[str, Any]) -> Iterator[Line]:
    for name, settings in ("defaults", {}), ("one setting", {"gamma": 1.0, "alpha": 1.0}):
        few, many = (fresh(contenders.ours, "corel5k", copies=n, **settings)["seconds"] for n in (1, 10))
        yield f"10x the labels' time, {name}", many / few, "<= 2.5", f"{many:.1f} s against {few:.1f} s"


def stream(options: dict[str, Any]) -> Iterator[Line]:
    few, many = (fresh(contenders.streamed, options["rows"] // share) for share in (10, 1))
    yield "peak GiB", many["gib"], "<= 2", "{rows:,} rows, F1 {f1:.3f}".format_map(many)
    note = f"{many['seconds']:.0f} s against {few['seconds']:.1f} s"
    yield "time over a tenth of the rows'", many["seconds"] / few["seconds"], "<= 11", note
    yield _rate(many)


def sparse(options: dict[str, Any]) -> Iterator[Line]:
    ours = fresh(contenders.many_labels, 100_000, 30_000, options["asked"])
    note = "{seconds:.0f} s to train, {predict_seconds:.0f} s for the top 5, {model}".format_map(ours)
    yield "peak GiB", ours["gib"], "<= 3", note
    yield "top labels of the right cluster", ours["own_centre"], "", ""


ROWS = {row.__name__: row for row in (defaults, landmarks, exact, labels, stream, sparse)}


def _met(value: float, target: str) -> bool:
    sign, bound = target.split()
    return bool(value >= float(bound) if sign == ">=" else value <= float(bound))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)))
@click.option(
    "--release", type=click.Path(exists=True, file_okay=False), help="A checkout to run svm.tune from."
)
@click.option("--rows", default=10**7, type=click.IntRange(min=10**5), help="The rows of the long stream.")
@click.option("--asked", default=10**5, type=click.IntRange(1, 10**5), help="The rows that get a top 5.")
@click.option("--peers/--no-peers", default=True, help="Whether to run the peers, which take minutes.")
@click.option("--touch/--no-touch", default=True, help="Whether to touch memory before each contender.")
def main(names: tuple[str, ...], **options: Any) -> None:
    """Measures kernel ridge, each contender in a fresh process. By default it runs every row."""
    record = Record("ridge")
    columns = {"row": "{row:9}", "figure": "{figure:34}", "value": "{value:<8.4g}", "target": "{target:8}"}
    table = Table("Kernel ridge", columns | {"met": "{met}", "note": "{note}"})
    for name in names or ROWS:
        for figure, value, target, note in ROWS[name](options):
            met = ("yes" if _met(value, target) else "NO") if target else ""
            line = {"row": name, "figure": figure, "value": value, "target": target, "met": met, "note": note}
            table.add(line)
            record.add("figures", line)


if __name__ == "__main__":
    main()
