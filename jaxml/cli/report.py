"""An evaluation as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml import __version__
from jaxml.cli import mistakes, plots
from jaxml.cli.comparison import Comparison
from jaxml.cli.evaluation import Evaluation
from jaxml.cli.facts import model_facts
from jaxml.cli.files import name_of
from jaxml.cli.flags import given
from jaxml.cli.messages import flag, worded
from jaxml.cli.tables import fact_lines, records, shown
from jaxml.errors import counted, printable
from jaxml.metrics.intervals import Interval
from jaxml.model.scores import Scores

# The page lists at most this many labels, the most frequent ones.
_MOST_LABELS = 1024


class _Figure(NamedTuple):
    title: str
    caption: str
    svg: str


def page(
    evaluation: Evaluation,
    figures: dict[str, Interval],
    comparison: Comparison | None,
    drift: Any,
    flags: dict[str, Any],
) -> str:
    """Return the report as HTML. `drift` is None for a model that has no summary of its training rows."""
    Y, predicted, by_label = evaluation.truth, evaluation.predicted, evaluation.by_label
    changes = given(flags, "precision", "recall", "top_k", "threshold", "min_labels", "convention")
    facts = {name: value for name, value in model_facts(evaluation.trained).items() if name != "label_names"}
    baseline_labels = mistakes.best_constant_prediction(Y)
    return _template().render(
        title=f"{Path(flags['model']).name} on {Path(name_of(flags['file'])).name}",
        about=[
            counted(len(Y), "row"),
            counted(len(by_label), "label"),
            *(f"{flag(name)} {value}" for name, value in changes.items()),
        ],
        warnings=[worded(difference) for difference in evaluation.differences],
        overall=figures,
        comparison=comparison,
        drift=drift,
        most_labels=_MOST_LABELS,
        baseline=_baseline_metrics(evaluation, baseline_labels),
        baseline_labels=[by_label[j]["label"] for j in baseline_labels],
        figures=_figures(evaluation),
        worst=evaluation.worst,
        confusions=[(by_label[j], by_label[k], count) for j, k, count in mistakes.confusions(Y, predicted)],
        never_predicted=[by_label[j] for j in np.flatnonzero(predicted.sum(axis=0) == 0)],
        by_label=by_label,
        settings=fact_lines(facts),
        version=__version__,
    )


def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxml.cli", "."),
        autoescape=True,
        finalize=_without_control_characters,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        shown=shown, counted=counted, base64=lambda text: base64.b64encode(text.encode()).decode()
    )
    return environment.get_template("report.html")


def _without_control_characters(value: Any) -> Any:
    """Escape the control characters in text. The output of the template's macros is HTML already."""
    return value if hasattr(value, "__html__") else printable(str(value))


def _baseline_metrics(evaluation: Evaluation, labels: np.ndarray) -> dict[str, Any]:
    """Return the metrics of predicting `labels` for every row, and of ranking by frequency."""
    (rows, width), scores = evaluation.truth.shape, evaluation.scores
    predicted = sparse.csr_array(np.ones((rows, 1), bool)) @ sparse.csr_array(
        np.isin(np.arange(width), labels)[None]
    )
    ranking = Scores(evaluation.truth.positive.sum(axis=0)[None].astype(np.float64))
    ranking = ranking if scores.labels is None else ranking.top(scores.labels.shape[1])
    ranking = Scores(
        *(part if part is None else np.broadcast_to(part, scores.values.shape) for part in ranking)
    )
    return {
        name: draws[0]
        for name, draws in replace(evaluation, predicted=predicted, scores=ranking).draws.items()
    }


def _figures(evaluation: Evaluation) -> Iterator[_Figure]:
    model, truth, scores = evaluation.trained._model, evaluation.truth, evaluation.scores
    positive, unknown, chosen = map(
        scores.cells_of, (truth.positive, truth.unknown, evaluation.predicted > 0)
    )
    relevant, sigmoids = positive[~unknown], model.calibration
    values = (scores.values if sigmoids is None else model._rule.probabilities_of(scores))[~unknown]
    if relevant.any():
        support, f1 = (
            np.array([row[key] for row in evaluation.by_label], float) for key in ("support", "f1")
        )
        absent = (
            f" Not shown: {counted(n, 'label')} that no row has." if (n := int((support == 0).sum())) else ""
        )
        caption = f"One point for each label. Points at the lower left gain most from more rows.{absent}"
        yield _Figure("F1 against label frequency", caption, plots.f1_by_frequency(support, f1))
        kind = "scores" if sigmoids is None else "probabilities"
        caption = f"All labels together, as one threshold moves through their {kind}."
        caption += f" Each row's {scores.values.shape[1]} best labels count." * (scores.labels is not None)
        totals = truth.positive.nnz, math.prod(truth.shape) - truth.unknown.nnz
        svg = plots.precision_recall(relevant, values, chosen[~unknown], *totals)
        yield _Figure("Precision and recall", caption, svg)
    caption = "Points on the diagonal mean that the probabilities can be taken at their word."
    if sigmoids is None:
        caption = "This model has scores, clipped here at ±2. An SVM trained with --tune has probabilities."
    svg = plots.calibration(relevant, values, sigmoids is not None)
    yield _Figure("Calibration", f"{caption} Bars are two standard errors.", svg)
    if "rank" in (results := getattr(model, "results", None) or {}):
        rows = sorted(records(results), key=lambda row: row["rank"])
        caption = (
            f"{counted(len(rows), 'setting')} tried, the chosen one first. Hollow ones were dropped early."
        )
        yield _Figure("The search", caption, plots.search(rows, model.metric))
