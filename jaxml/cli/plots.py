"""The report's plots, each as SVG text. No name from the user's file goes into one."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib import style, ticker
from matplotlib.figure import Figure

_BLUE, _ORANGE, _GREY = "#1f66b3", "#d9631e", "#8b949e"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxml",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "legend.frameon": False,
}
_UNIT = (-0.02, 1.02)
# More points than this would make the page larger and look the same.
_CURVE_POINTS = 400
_BINS, _SETTINGS_SHOWN = 10, 18


def _plot(draw: Callable[..., None]) -> Callable[..., str]:
    """Turn a function that draws on axes into one that returns SVG text."""

    @functools.wraps(draw)
    def as_svg(*data: Any) -> str:
        with style.context("default"), matplotlib.rc_context(_STYLE):
            figure, text = Figure(figsize=(5.2, 3.9), layout="constrained"), io.StringIO()
            draw(figure.subplots(), *data)
            figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
        return text.getvalue()

    return as_svg


@_plot
def f1_by_frequency(axes: Any, support: np.ndarray, f1: np.ndarray) -> None:
    """Plot each label's F1 against the number of rows that have it."""
    present = support > 0
    axes.scatter(support[present], f1[present], s=34, color=_BLUE, alpha=0.65, linewidths=0)
    axes.set(xscale="log", ylim=(-0.04, 1.04), xlabel="Rows that have the label", ylabel="F1")
    axes.set_xlim(support[present].min() / 1.6, support.max() * 1.6)
    narrow = support.max() < 300 * support[present].min()
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if narrow else (1,)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def curve(relevant: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return recall and precision at thresholds that are evenly spaced in recall."""
    positives = np.sort(scores[relevant])
    ranks = np.linspace(0, len(positives) - 1, _CURVE_POINTS).round().astype(int)
    thresholds = np.unique(positives[ranks])[::-1]
    hits = len(positives) - np.searchsorted(positives, thresholds)
    return hits / len(positives), hits / (len(scores) - np.searchsorted(np.sort(scores), thresholds))


@_plot
def precision_recall(
    axes: Any, relevant: np.ndarray, scores: np.ndarray, predicted: np.ndarray, positives: int, cells: int
) -> None:
    """Plot the precision-recall curve of some of the cells, and mark the point of the predictions."""
    recall, precision = curve(relevant, scores)
    recall = recall * relevant.sum() / positives
    axes.plot(
        [0, *recall], [precision[0], *precision], color=_BLUE, drawstyle="steps-pre", label="Any threshold"
    )
    if predicted.any():
        hits = (relevant & predicted).sum()
        axes.plot(hits / positives, hits / predicted.sum(), "o", color=_ORANGE, ms=8, label="As predicted")
    axes.axhline(positives / cells, color=_GREY, ls="--", lw=1, label="Chance")
    axes.set(xlim=_UNIT, ylim=_UNIT, xlabel="Recall", ylabel="Precision")
    axes.figure.legend(loc="outside upper center", ncols=3)


def binned(relevant: np.ndarray, values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, ...]:
    """Return the mean value, the share of relevant cells and the size of each bin that is not empty."""
    values = np.clip(values, low, high)
    bins = np.minimum(((values - low) / (high - low) * _BINS).astype(int), _BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    return (
        np.bincount(bins, values)[used] / sizes[used],
        np.bincount(bins, relevant)[used] / sizes[used],
        sizes[used],
    )


@_plot
def calibration(axes: Any, relevant: np.ndarray, values: np.ndarray, are_probabilities: bool) -> None:
    """Plot a reliability diagram of probabilities or of scores."""
    mean, share, sizes = binned(relevant, values, *((0, 1) if are_probabilities else (-2, 2)))
    if are_probabilities:
        axes.plot([0, 1], [0, 1], color=_GREY, ls="--", lw=1)
        axes.set_xlim(_UNIT)
    error = np.sqrt(share * (1 - share) / sizes)
    axes.errorbar(mean, share, 2 * error, color=_BLUE, marker="o", ms=5, elinewidth=1)
    axes.set(
        ylim=_UNIT, xlabel="Probability" if are_probabilities else "Score", ylabel="Share that is relevant"
    )


@_plot
def search(axes: Any, rows: list[dict[str, Any]], metric: str) -> None:
    """Plot the cross-validated score of the best settings. `rows` are in order of rank."""
    rows, folds = rows[:_SETTINGS_SHOWN], rows[0]["folds"]
    for place, row in enumerate(rows):
        colour = _BLUE if place else _ORANGE
        axes.plot(row["score"], place, "o", color=colour, mfc=colour if row["folds"] == folds else "white")
    axes.set_yticks(range(len(rows)), [_setting(row) for row in rows], fontsize=8.5)
    axes.set(ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel(f"{metric} on held-out folds", parse_math=False)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5))


def _setting(row: dict[str, Any]) -> str:
    names = {"gamma": "gamma", "C": "C", "dec_alpha": "DEC"}
    return ", ".join(f"{name} {row[key]:.3g}" for key, name in names.items() if row[key] is not None)
