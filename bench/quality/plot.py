"""Test micro F1 against seconds, with a panel for each set."""

import json
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from bench.quality.parts import PEERS

_MARKERS, _COLOURS = "sD^vP", ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#555555")


def draw(results: Sequence[Path], names: Sequence[str], path: Path) -> None:
    """Of two saved runs of one thing the later counts. By default, each set with 2 peers or more."""
    runs = {}
    for file in results:
        for row in json.loads(file.read_text()).get("runs", []):
            if row["contender"] in ("fit", *PEERS) and not {"metric", "embedder", "memory_budget"} & set(row):
                runs[row["set"], row["contender"], row.get("time_limit")] = row
    compared = [name for name, contender, _ in runs if contender != "fit"]
    names = names or [name for name in dict.fromkeys(compared) if compared.count(name) > 1]
    if not names:
        raise SystemExit("The results hold no set with peers. Run the part curve first.")
    figure = Figure(figsize=(max(3 * len(names), 7), 3.4), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        rows = [row for row in runs.values() if row["set"] == name]
        ours = sorted((row["seconds"], row["micro_f1"]) for row in rows if row["contender"] == "fit")
        axes.plot(*zip(*ours, strict=True), "o-", color="#0050a0", label="jaxml.fit at several limits")
        for peer, marker, colour in zip(PEERS, _MARKERS, _COLOURS, strict=True):
            points = [row for row in rows if row["contender"] == peer and "seconds" in row]
            seconds, values = ([row[key] for row in points] for key in ("seconds", "micro_f1"))
            axes.plot(seconds, values, marker, color=colour, label=peer)
        axes.set(title=name, xscale="log", xlabel="seconds")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(0.1)
    figure.axes[0].set_ylabel("test micro F1")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=6 if len(names) > 3 else 3,
        frameon=False,
    )
    figure.savefig(path, dpi=110)
    print(f"Wrote {path}")
