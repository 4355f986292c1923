"""Medians over several runs of `python -m bench.svm`, with their ratios and the README's plot.

    python -m bench.svm.medians bench/results/svm-*.json [--plot FILE.png]

A machine's speed drifts. Running the whole comparison several times makes the contenders take
turns, so that a slow spell does not fall on all repeats of one of them.
"""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench.svm.command import usual
from bench.svm.comparison import LARGE, MEASURES, time_of
from bench.svm.peers import PEERS
from bench.tables import Table

# For each problem and contender, the row of every run.
Runs = dict[str, dict[str, list[dict[str, Any]]]]
_BARS = {
    "jaxml": ("jaxml", "#c2410c"),
    "precomputed": ("LIBSVM on a precomputed matrix", "#334155"),
    "intelex": ("scikit-learn-intelex", "#7c8ba1"),
    "libsvm": ("LIBSVM", "#c3ccd9"),
}


def read(paths: list[Path]) -> Runs:
    runs: Runs = defaultdict(lambda: defaultdict(list))
    for path in paths:
        for row in json.loads(path.read_text()).get("times", []):
            if "train" in row and not row.get("reused"):
                runs[row["problem"]][row["contender"]].append(row)
    return runs


def times(runs: list[dict[str, Any]], contender: str, measure: str) -> list[float]:
    found = (time_of(run, measure) if contender in PEERS else run.get(measure) for run in runs)
    return [time for time in found if time is not None]


def rows(runs: Runs, measure: str) -> list[dict[str, Any]]:
    """For each problem and budget: jaxml's median and range, and each peer's median and ratio to it."""
    result = []
    for problem, contenders in runs.items():
        found = {name: each for name, own in contenders.items() if (each := times(own, name, measure))}
        peers = {name: statistics.median(found[name]) for name in PEERS if name in found}
        for name in (name for name in found if name not in PEERS):
            time = statistics.median(found[name])
            row = {"problem": problem, "contender": name, "time": time, **peers}
            row |= {"least": min(found[name]), "most": max(found[name])}
            row |= {f"{peer}_ratio": seconds / time for peer, seconds in peers.items()}
            row["fastest_ratio"] = min(peers.values()) / time if peers else None
            row["peak_gib"] = statistics.median(run["peak_gib"] for run in contenders[name])
            row["runs"] = ", ".join(
                f"{one} {len(found[one])}" + " sampled" * any(run["sampled"] for run in contenders[one])
                for one in (name, *peers)
            )
            result.append(row)
    return result


def show(runs: Runs) -> None:
    columns = {"Problem".ljust(42): "{problem}", "Contender  ": "{contender}", "Time": "{time:.3g}"}
    columns |= {"Range".ljust(16): "{least:.3g} to {most:.3g}", "Peak, GiB": "{peak_gib:.2f}"}
    columns |= {peer.ljust(15): f"{{{peer}:.3g}} ({{{peer}_ratio:.1f}}x)" for peer in PEERS}
    columns |= {"Fastest peer": "{fastest_ratio:.1f}x", "Runs": "{runs}"}
    large = [str(usual(name)) for name in LARGE]
    for measure, (title, _) in MEASURES.items():
        if found := rows(runs, measure):
            table = Table(title, columns)
            for row in found:
                table.add(row)
            ratios = [
                r["fastest_ratio"] for r in found if r["problem"] in large and r["contender"] == "jaxml"
            ]
            if len(ratios) == len(large) and all(ratios):
                mean = statistics.geometric_mean(ratios)
                table.add({"problem": "geometric mean", "fastest_ratio": mean, "runs": ", ".join(LARGE)})


def plot(runs: Runs, path: Path) -> None:
    """One panel for each large set that was run, on a linear scale of its own."""
    from matplotlib.figure import Figure

    sets = {name: runs[str(usual(name))] for name in LARGE if str(usual(name)) in runs}
    if not sets:
        raise SystemExit(f"The plot needs one of {', '.join(LARGE)} at its usual settings.")
    figure = Figure(figsize=(2 + 2.1 * len(sets), 2.3), layout="constrained")
    panels = figure.subplots(1, len(sets), sharey=True, squeeze=False)[0]
    for axes, (title, contenders) in zip(panels, sets.items(), strict=True):
        for place, (name, (_, colour)) in enumerate(_BARS.items()):
            if seconds := times(contenders[name], name, "train"):
                median = statistics.median(seconds)
                label = f"{median:.{int(median < 10)}f} s"
                axes.bar_label(axes.barh(-place, median, color=colour), [label], padding=3)
        axes.set(title=title, xticks=[], xlim=(0, 1.3 * axes.get_xlim()[1]))
        axes.set_yticks([-place for place in range(len(_BARS))], [name for name, _ in _BARS.values()])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Time to train all labels, with the kernel matrix and compilation", fontsize="medium")
    figure.savefig(path, dpi=130)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.svm.medians", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("results", nargs="+", type=Path, help="JSON files that bench.svm wrote")
    parser.add_argument("--plot", type=Path, metavar="FILE")
    options = parser.parse_args(arguments)
    runs = read(options.results)
    show(runs)
    if options.plot:
        plot(runs, options.plot)


if __name__ == "__main__":
    main()
