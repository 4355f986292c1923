"""Whether one model is better than another on the same rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.cli.evaluation import Evaluation
from jaxml.errors import InputError, counted, several
from jaxml.metrics import intervals, sets
from jaxml.metrics.blocks import Truth
from jaxml.metrics.intervals import Interval

_LOWER_IS_BETTER = ("hamming_loss", "one_error", "coverage", "ranking_loss")
_LABELS_SHOWN = 5


class Comparison(NamedTuple):
    model: str  # the other one's file
    metric: str  # what the verdict rests on
    verdict: str  # "better", "worse" or "no improvement"
    summary: str
    metrics: list[dict[str, Any]]
    gained: list[dict[str, Any]]
    lost: list[dict[str, Any]]


def compared(ours: Evaluation, theirs: Evaluation, name: str, other_name: str) -> Comparison:
    """Compare on all labels that either model has. A model misses each one that it lacks."""
    if len(ours.truth) != len(theirs.truth):
        raise InputError(
            "The two models read a different number of rows from the file. Remove its blank rows."
        )
    own, other = (one.trained._model._names for one in (ours, theirs))
    if not set(own) & set(other):
        raise InputError(f"{name} and {other_name} have no label in common. Compare models of the same tags.")
    names, mulan = list(dict.fromkeys([*own, *other])), ours.convention == "mulan"
    position = {label: j for j, label in enumerate(names)}
    places = np.array([position[label] for label in other])
    extra = theirs.truth.select(np.flatnonzero(places >= len(own)))
    truth = Truth(sparse.hstack([ours.truth.as_matrix(), extra.as_matrix()], format="csr"), None)
    sides = (ours, np.arange(len(own))), (theirs, places)
    predicted = [_moved(one.predicted, at, len(names)) for one, at in sides]
    for one, at in sides:  # a model that names a child has answered for its parents, too
        closed = one.trained._model._rule.hierarchy.closed
        predicted = [part.maximum(_moved(closed(part[:, at]), at, len(names))) for part in predicted]
    draws = [intervals.drawn(truth, one, {}, mulan) for one in predicted]
    if len(own) == len(other) == len(names):  # rankings compare only among the same labels
        draws = [evaluation.draws | common for evaluation, common in zip((ours, theirs), draws, strict=True)]
    rows = {}
    for key in filter(draws[1].__contains__, draws[0]):
        change = Interval.of(draws[0][key] - draws[1][key])
        rows[key] = {
            "metric": key,
            "model": draws[0][key][0],
            "other": draws[1][key][0],
            "difference": change.value,
        }
        rows[key] |= {"low": change.low, "high": change.high}
    asked = {"accuracy": "exact_match"}.get(ours.metric, ours.metric or "micro_f1")
    metric = asked if asked in rows else "micro_f1"
    verdict, summary = _verdict(rows[metric], name, other_name)
    for file, only in (name, set(own) - set(other)), (other_name, set(other) - set(own)):
        summary += f" Only {file} has {counted(len(only), 'label')}: {several(sorted(only))}." if only else ""
    if metric != asked:
        summary += f" These two cannot be compared by {asked}."
    return Comparison(
        other_name, metric, verdict, summary, list(rows.values()), *_labels(truth, predicted, names, mulan)
    )


def _moved(predicted: sparse.csr_array, places: np.ndarray, width: int) -> sparse.csr_array:
    return sparse.csr_array(
        (predicted.data, places[predicted.indices], predicted.indptr), (predicted.shape[0], width), copy=True
    ).sorted_indices()


def _verdict(row: dict[str, Any], name: str, other: str) -> tuple[str, str]:
    figures = (
        f"{row['metric']} is {row['model']:.4f} against {row['other']:.4f}, a difference of "
        f"{row['difference']:+.4f} (95% interval {row['low']:+.4f} to {row['high']:+.4f})."
    )
    if not (row["low"] > 0 or row["high"] < 0):
        return "no improvement", f"These rows show no improvement of {name} on {other}: {figures}"
    verdict = "better" if (row["low"] > 0) != (row["metric"] in _LOWER_IS_BETTER) else "worse"
    return verdict, f"{name} is {verdict} than {other}: {figures}"


def _labels(truth: Truth, predicted: Any, names: list[str], mulan: bool) -> list[list[dict[str, Any]]]:
    """Return the labels that gained most and lost most, by their change in F1 times their rows."""
    counts = [sets.count(truth, one)[1] for one in predicted]
    (ours, theirs), support = (sets.rates(one, mulan)["f1"] for one in counts), counts[0][1]
    change = (ours - theirs) * np.maximum(support, 1)
    return [
        [
            {"label": names[j], "support": int(support[j]), "f1": ours[j], "other_f1": theirs[j]}
            for j in np.argsort(-side, kind="stable")[: min(_LABELS_SHOWN, np.count_nonzero(side > 0))]
        ]
        for side in (change, -change)
    ]
