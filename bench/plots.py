"""The manual's plots, each from the rows of one table."""

from typing import Any

from matplotlib import ticker
from matplotlib.figure import Figure

Rows = list[dict[str, Any]]
_OURS = "#0050a0"
_BARS = {
    "train": ("jaxml", _OURS),
    "precomputed_train": ("LIBSVM on a precomputed matrix", "#334155"),
    "intelex_train": ("scikit-learn-intelex", "#7c8ba1"),
    "libsvm_train": ("LIBSVM", "#c3ccd9"),
}
_MARKERS, _COLOURS = "sD^vP", ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#555555")
_PANELS = {
    "average_precision": "Average precision, by row",
    "label_average_precision": "Mean average precision, by label",
    "hamming_loss": "Hamming loss (lower is better)",
}
_STYLES = {"AEMLSVM": "o-", "random control": "s--", "exact": "k*"}


def training_speed(rows: Rows) -> Figure:
    """A panel for each of the first four sets, on a linear scale of its own."""
    figure = Figure(figsize=(10.4, 2.3), layout="constrained")
    for axes, row in zip(figure.subplots(1, 4, sharey=True), rows, strict=False):
        for place, (key, (_, colour)) in enumerate(_BARS.items()):
            if seconds := row.get(key):
                axes.bar_label(
                    axes.barh(-place, seconds, color=colour),
                    [f"{seconds:.{int(seconds < 10)}f} s"],
                    padding=3,
                )
        axes.set(title=row["set"], xticks=[], xlim=(0, 1.3 * axes.get_xlim()[1]))
        axes.set_yticks([-place for place in range(len(_BARS))], [name for name, _ in _BARS.values()])
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Time to train all labels, with the kernel matrix and compilation", fontsize="medium")
    return figure


def quality(rows: Rows) -> Figure:
    """Test micro F1 against seconds, with a panel for each set."""
    names, peers = (list(dict.fromkeys(row[key] for row in rows)) for key in ("set", "contender"))
    figure = Figure(figsize=(max(3 * len(names), 7), 3.4), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        styles = [("o-", _OURS), *zip(_MARKERS, _COLOURS, strict=True)]
        for contender, (marker, colour) in zip(peers, styles, strict=False):
            own = (row for row in rows if (row["set"], row["contender"]) == (name, contender))
            points = sorted((row["seconds"], row["micro_f1"]) for row in own if "seconds" in row)
            label = "jaxml.fit at several limits" if contender == "fit" else contender
            axes.plot([p[0] for p in points], [p[1] for p in points], marker, color=colour, label=label)
        _log_seconds(axes, name, "seconds")
    figure.axes[0].set_ylabel("test micro F1")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    return figure


def reduction_curve(rows: Rows) -> Figure:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    figure.suptitle("Each point is marked with the share of rows kept")
    for axes, (metric, name) in zip(figure.subplots(1, len(_PANELS)), _PANELS.items(), strict=True):
        for method, style in _STYLES.items():
            points = sorted((r["keep"], r["train_warm"], r[metric]) for r in rows if r["method"] == method)
            (line,) = axes.plot([p[1] for p in points], [p[2] for p in points], style, label=method)
            for keep, *place in points:
                offset = {"xytext": (4, 4), "textcoords": "offset points"}
                axes.annotate(f"{keep:.0%}", place, fontsize=8, color=line.get_color(), **offset)
        _log_seconds(axes, name, "seconds to train, warm")
    figure.axes[0].legend()
    return figure


def _log_seconds(axes: Any, title: str, label: str) -> None:
    axes.set(title=title, xscale="log", xlabel=label)
    axes.xaxis.set(major_locator=ticker.LogLocator(subs=(1, 2, 5)), minor_formatter=ticker.NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(0.1)


# Each picture in docs, with its table and the function that draws it.
PLOTS = {
    "training-speed.png": ("svm-large", training_speed),
    "quality.png": ("fit-curve", quality),
    "reduction-curve.png": ("aemlsvm-curve", reduction_curve),
}
