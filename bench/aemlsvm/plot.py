"""The plot of quality against training time."""

from pathlib import Path
from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure

_PANELS = {
    "average_precision": "Average precision, by row",
    "label_average_precision": "Mean average precision, by label",
    "hamming_loss": "Hamming loss (lower is better)",
}
_STYLES = {"AEMLSVM": "o-", "random control": "s--", "exact": "k*"}


def quality_against_time(rows: list[dict[str, Any]], title: str, path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    figure.suptitle(f"{title}; each point is marked with the share of rows kept")
    for axes, (metric, name) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        for method, style in _STYLES.items():
            points = sorted((r["keep"], r["train_warm"], r[metric]) for r in rows if r["method"] == method)
            (line,) = axes.plot([p[1] for p in points], [p[2] for p in points], style, label=method)
            for keep, *place in points:
                offset = {"xytext": (4, 4), "textcoords": "offset points"}
                axes.annotate(f"{keep:.0%}", place, fontsize=8, color=line.get_color(), **offset)
        axes.set(xscale="log", xlabel="Training, warm (s)", title=name)
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.margins(0.1)
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
