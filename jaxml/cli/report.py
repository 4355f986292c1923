"""An evaluation as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Iterator
from html import escape
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxml import __version__, metrics
from jaxml.cli import mistakes, models, plots
from jaxml.cli.files import name_of
from jaxml.cli.flags import given
from jaxml.cli.messages import flag, printable
from jaxml.cli.tables import fact_lines, records, shown
from jaxml.errors import counted
from jaxml.selection.calibration import probabilities

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# Each metric's title and meaning. The first four head the page.
_METRICS = {
    "micro_f1": ("Micro F1", "F1 over all cells, so common labels weigh most"),
    "macro_f1": ("Macro F1", "the mean of the labels' F1, so rare labels count fully"),
    "hamming_loss": ("Hamming loss", "the share of cells that are wrong; lower is better"),
    "exact_match": ("Exact match", "the share of rows with every label right"),
    "example_f1": ("Example F1", "the mean of the rows' F1"),
    "example_precision": ("Example precision", "the share of a row's given labels that are relevant"),
    "example_recall": ("Example recall", "the share of a row's relevant labels that are given"),
    "example_accuracy": ("Example accuracy", "the overlap of a row's given and relevant labels"),
    "average_precision": ("Average precision", "how near the top a row's relevant labels rank"),
    "one_error": ("One-error", "the share of rows whose best label is wrong; lower is better"),
    "ranking_loss": ("Ranking loss", "the share of label pairs in the wrong order; lower is better"),
    "coverage": ("Coverage", "steps down the ranking to the last relevant label; lower is better"),
}
_HEADLINES, _LABELS_SHOWN = 4, 25


class Evaluation(NamedTuple):
    model: Any
    Y: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    overall: dict[str, Any]
    by_label: list[dict[str, Any]]
    differences: list[str]
    worst: list[mistakes.BadRow]


class _Markup(str):
    """Text that is HTML already. All other text is escaped on its way into an element."""


def _tag(name: str, *children: str, **attributes: str) -> _Markup:
    listed = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    inner = "".join(child if isinstance(child, _Markup) else escape(printable(child)) for child in children)
    return _Markup(f"<{name}{listed}>" + ("" if name == "img" else f"{inner}</{name}>"))


def page(evaluation: Evaluation, flags: dict[str, Any]) -> str:
    title = f"{Path(flags['model']).name} on {Path(name_of(flags['file'])).name}"
    rows, labels = evaluation.Y.shape
    changes = given(flags, "precision", "recall", "top_k", "threshold", "min_labels", "convention")
    about = [counted(rows, "row"), counted(labels, "label"), *(f"{flag(k)} {v}" for k, v in changes.items())]
    facts = {name: value for name, value in models.facts(evaluation.model).items() if name != "label_names"}
    settings = ([name.replace("_", " "), text] for name, text in fact_lines(facts))
    body = [
        _tag("h1", title),
        _tag("p", " · ".join(about), class_="quiet"),
        *(_tag("p", difference, class_="warning") for difference in evaluation.differences),
        *_overall(evaluation, flags),
        _tag("div", *_figures(evaluation), class_="plots"),
        *_mistakes(evaluation),
        _tag("h2", "Labels, commonest first"),
        *_by_label(evaluation.by_label),
        _tag("h2", "Model"),
        _table([], settings, "facts"),
        _tag("footer", f"Made by jaxml {__version__}", class_="quiet"),
    ]
    style = resources.files("jaxml.cli").joinpath("report.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{_tag('title', title)}<style>\n{style}</style></head>\n<body>{_tag('main', *body)}</body></html>\n"
    )


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]], kind: str) -> _Markup:
    head = [_tag("th", text, scope="col") for text in heads]
    body = _tag("tbody", *(_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows))
    parts = [_tag("thead", _tag("tr", *head)), body] if head else [body]
    return _tag("div", _tag("table", *parts, class_=kind), class_="scrolls")


def _overall(evaluation: Evaluation, flags: dict[str, Any]) -> Iterator[_Markup]:
    Y, always = evaluation.Y, mistakes.commonest(evaluation.Y)
    guess = np.broadcast_to(np.isin(np.arange(Y.shape[1]), always), Y.shape)
    frequency = np.broadcast_to((Y == 1).mean(axis=0), Y.shape)
    baseline = metrics.evaluate(Y, guess, frequency, **given(flags, "convention"))
    cards = [
        _tag(
            "div",
            _tag("span", title),
            _tag("b", shown(evaluation.overall[key], ".4f")),
            _tag("span", f"baseline {shown(baseline[key], '.4f')}", class_="quiet"),
            _tag("small", meaning),
        )
        for key, (title, meaning) in _METRICS.items()
    ]
    yield _tag("div", *cards[:_HEADLINES], class_="cards headline")
    yield _tag("div", *cards[_HEADLINES:], class_="cards")
    names = shown([evaluation.by_label[j]["label"] for j in always])
    note = f"The baseline ranks labels by their frequency in this file, and gives every row these: {names}."
    yield _tag("p", note, class_="quiet note")


def _mistakes(evaluation: Evaluation) -> Iterator[_Markup]:
    by_label, names = evaluation.by_label, [row["label"] for row in evaluation.by_label]
    if evaluation.worst:
        rows = (
            [
                _tag("div", f"{row.number:,}", _tag("small", row.ids)),
                row.text,
                shown(row.missed),
                shown(row.wrong),
            ]
            for row in evaluation.worst
        )
        yield _tag("h2", "The worst rows")
        yield _tag(
            "p", "These have the most mistakes. Often it is the file's tags that are wrong.", class_="quiet"
        )
        yield _table(["Row", "Content", "Missed", "Wrongly given"], rows, "rows")
    if pairs := mistakes.confusions(evaluation.Y, evaluation.labels):
        cells = ([names[j], names[k], shown(n), f"{n / by_label[j]['support']:.0%}"] for j, k, n in pairs)
        yield _tag("h2", "The labels most confused")
        yield _table(["Missed", "Given in its place", "Rows", "Of the missed label's"], cells, "pairs")
    never = sorted(np.flatnonzero(~evaluation.labels.any(axis=0)), key=lambda j: -by_label[j]["support"])
    if never:
        lost = sum(by_label[j]["support"] for j in never) / max(sum(row["support"] for row in by_label), 1)
        note = f"No row was given {counted(len(never), 'label')}, with {lost:.1%} of the file's tags."
        yield _tag("h2", "Labels never predicted")
        yield _tag("p", f"{note} Each is shown with the rows that have it.", class_="quiet")
        items = [_tag("li", f"{names[j]} ({by_label[j]['support']:,})") for j in never]
        yield from _folded(items, lambda part: _tag("ul", *part, class_="names"))


def _folded(items: list[Any], made: Callable[[list[Any]], _Markup]) -> Iterator[_Markup]:
    """The first labels, and the others behind a click."""
    count = len(items) if len(items) <= 2 * _LABELS_SHOWN else _LABELS_SHOWN
    yield made(items[:count])
    if rest := items[count:]:
        yield _tag("details", _tag("summary", f"{len(rest):,} more labels"), made(rest))


def _by_label(by_label: list[dict[str, Any]]) -> Iterator[_Markup]:
    def cells(row: dict[str, Any]) -> list[str]:
        rates = [shown(row[key], ".3f") for key in ("precision", "recall", "average_precision", "f1")]
        bar = _tag("div", _tag("div", style=f"width:{100 * (row['f1'] or 0):.1f}%"), class_="bar")
        return [row["label"], shown(row["support"]), *rates, bar]

    heads = ["Label", "Rows", "Precision", "Recall", "Average precision", "F1", ""]
    rows = sorted(by_label, key=lambda row: -row["support"])
    return _folded(rows, lambda part: _table(heads, map(cells, part), "labels"))


def _figure(title: str, caption: str, svg: str) -> _Markup:
    image = _tag("img", src=f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}", alt=title)
    return _tag("figure", _tag("h2", title), image, _tag("figcaption", caption))


def _figures(evaluation: Evaluation) -> Iterator[_Markup]:
    model, known = evaluation.model, ~np.isnan(evaluation.Y)
    relevant, sigmoids = evaluation.Y[known] == 1, getattr(model, "calibration", None)
    values = (evaluation.scores if sigmoids is None else probabilities(evaluation.scores, *sigmoids))[known]
    if relevant.any():
        support, f1 = (
            np.array([row[key] for row in evaluation.by_label], float) for key in ("support", "f1")
        )
        absent = (
            f" Not shown: {counted(n, 'label')} that no row has." if (n := int((support == 0).sum())) else ""
        )
        caption = f"One point for each label. Points at the lower left gain most from more rows.{absent}"
        yield _figure("F1 against label frequency", caption, plots.f1_by_frequency(support, f1))
        kind = "scores" if sigmoids is None else "probabilities"
        caption = f"All labels together, as one cut moves through their {kind}."
        svg = plots.precision_recall(relevant, values, evaluation.labels[known] == 1)
        yield _figure("Precision and recall", caption, svg)
    caption = "Points on the diagonal mean that the probabilities can be taken at their word."
    if sigmoids is None:
        caption = "This model has scores, cut off here at ±2. An SVM trained with --tune has probabilities."
    svg = plots.calibration(relevant, values, sigmoids is not None)
    yield _figure("Calibration", f"{caption} Bars are two standard errors.", svg)
    if "rank" in (results := getattr(model, "results", None) or {}):
        rows = sorted(records(results), key=lambda row: row["rank"])
        caption = (
            f"{counted(len(rows), 'setting')} tried, the chosen one first. Hollow ones were dropped early."
        )
        yield _figure("The search", caption, plots.search(rows, model.metric))
