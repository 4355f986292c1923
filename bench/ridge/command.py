"""Kernel ridge beside scikit-learn's, each in a fresh process, on scaled features."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import processes
from bench.ridge import contenders
from bench.runs import Row, Run, positive

# Twice the inverse of the mean squared distance between mediamill's 120 standardised features.
_MEDIAMILL_GAMMA = 1 / 120
_TOUCHED = 6 * 2**30
_COLUMNS = {"Work".ljust(70): "{work}", "Seconds": "{seconds:.1f}", "Peak, GiB": "{gib:.2f}"}
_COLUMNS["Micro F1"] = "{f1:.3f}"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rows", type=positive, default=10**6, help="of the long stream")


def _measuring(run: Run, key: str, title: str) -> Callable[..., Row]:
    table = run.table(key, title, _COLUMNS)

    def measure(work: str, function: Callable[..., Row], *arguments: Any, **options: Any) -> Row:
        processes.touch(_TOUCHED)
        row = run.in_turns({work: lambda: run.fresh(function, *arguments, **options)})[work]
        table.add({"work": work} | {name: value for name, value in row.items() if name != "scores"})
        return row

    return measure


def landmarks(run: Run) -> None:
    """The defaults, and 4,096 landmarks beside Nystroem and RidgeCV."""
    for name in run.sets("mediamill"):
        measure, gamma = _measuring(run, "landmarks", "Landmarks"), _MEDIAMILL_GAMMA * (name == "mediamill")
        measure(f"{name}: `ridge.train` at its defaults", contenders.ours, name)
        if gamma:
            measure("RBF and 4,096 landmarks", contenders.ours, name, gamma, landmarks=contenders.LANDMARKS)
            measure("the same by `Nystroem` and `RidgeCV`", contenders.nystroem, name, gamma)


def exact(run: Run) -> None:
    """One setting, beside KernelRidge."""
    for name in run.sets("tmc2007_500"):
        measure = _measuring(run, "exact", "The exact model")
        ours = measure(
            f"{name}: exact, at one setting", contenders.ours, name, 1.0, alpha=0.3, landmarks=None
        )
        peer = measure("the same by `KernelRidge`", contenders.kernel_ridge, name, 1.0, 0.3)
        print(f"\n200 rows' scores differ by at most {np.abs(ours['scores'] - peer['scores']).max():.1e}.")


def labels(run: Run) -> None:
    """A set's own labels, and ten times as many."""
    for name in run.sets("corel5k"):
        measure = _measuring(run, "labels", "Time against labels")
        measure(f"{name}: the defaults", contenders.ours, name)
        measure("with ten times the labels", contenders.ours, name, copies=10)


def blocks(run: Run) -> None:
    """A long stream of made-up rows, and a tenth of it."""
    measure = _measuring(run, "blocks", "Time against rows")
    for rows in run.options.rows // 10, run.options.rows:
        measure(f"`train_blocks` on {rows:,} made-up rows, with 1,024 landmarks", contenders.streamed, rows)


def sparse(run: Run) -> None:
    """Made-up rows with 30,000 labels. The peak includes predicting every row's best five."""
    measure = _measuring(run, "sparse", "Many labels")
    row = measure("100,000 made-up rows with 30,000 labels", contenders.many_labels, 100_000, 30_000, 100_000)
    print(f"\n{row['own_centre']:.1%} of the best five labels belong to the row's own cluster.")


PARTS = {part.__name__: part for part in (landmarks, exact, labels, blocks, sparse)}
