"""`jaxml evaluate`"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import click
import numpy as np

from jaxml.cli import models
from jaxml.cli.comparison import Comparison, compared
from jaxml.cli.destinations import Destination
from jaxml.cli.evaluation import Evaluation
from jaxml.cli.files import options_of
from jaxml.cli.messages import say
from jaxml.cli.tables import print_facts, print_json, print_table
from jaxml.errors import InputError, counted, printable
from jaxml.metrics.intervals import Interval
from jaxml.review import drifting
from jaxml.runtime.warning import muted

# With more labels than the first, the table has only the commonest ones. JSON has them all.
_MANY_LABELS, _COMMONEST, _DRIFT_SHOWN = 1024, 50, 10


def run(flags: dict[str, Any]) -> None:
    options, inputs = options_of(flags), (flags["file"], flags["model"], flags["against"])
    output = flags["report"] and Destination.of_page(flags["report"], *inputs)
    if flags["against"] and (flags["file"] == "-" or Path(flags["file"]).expanduser().is_fifo()):
        raise InputError("--against reads FILE twice, which a pipe does not allow. Save it to a file first.")
    model, other = models.loaded(flags), flags["against"] and models.loaded(flags, "against")
    if (
        other
        and flags["threshold"] is not None
        and not all(one._model._threshold_is_probability for one in (model, other))
    ):
        raise InputError(
            "--threshold is a probability only for a model of fit, and other models' scores do not compare. "
            "Leave it out, and each model uses its own."
        )
    evaluation, comparison = Evaluation.of(model, flags, options), None
    if other:
        try:
            with muted():  # the file has had its warnings
                theirs = Evaluation.of(other, flags, options, evaluation)
        except InputError as error:
            raise InputError(
                f"{flags['against']} cannot be evaluated on the same rows. ", error.message
            ) from None
        comparison = compared(evaluation, theirs, flags["model"], flags["against"])
    marked = evaluation.truth.positive + evaluation.truth.unknown + (evaluation.predicted > 0)
    if (empty := int((np.diff(marked.indptr) == 0).sum())) and flags["convention"] is None:
        say(
            f"{counted(empty, 'row')} got no labels and had none of the model's, which the "
            "example metrics count as 0. "
            "Pass --convention mulan to count that as 1."
        )
    try:
        drift = drifting.drift(model, evaluation.sample).to_dict("records")
    except drifting.NoSummary:
        drift = None
    figures = {name: Interval.of(draws) for name, draws in evaluation.draws.items()}
    show = functools.partial(_as_json if flags["as_json"] else _print, evaluation, figures, comparison, drift)
    if not output:
        return show()
    from jaxml.cli import report

    return output.write_page(report.page(evaluation, figures, comparison, drift, flags), show=show)


def _overall(evaluation: Evaluation, figures: dict[str, Interval]) -> dict[str, Any]:
    return {"rows": len(evaluation.truth)} | {name: one.value for name, one in figures.items()}


def _as_json(
    evaluation: Evaluation, figures: dict[str, Interval], comparison: Comparison | None, drift: Any
) -> None:
    print_json(
        _overall(evaluation, figures)
        | {"intervals": {name: one[1:] for name, one in figures.items()}}
        | {"per_label": evaluation.by_label, "warnings": evaluation.differences, "drift": drift}
        | ({} if comparison is None else {"against": comparison._asdict()})
    )


def _print(
    evaluation: Evaluation, figures: dict[str, Interval], comparison: Comparison | None, drift: Any
) -> None:
    print_facts(_overall(evaluation, figures), digits=".4f")
    click.echo()
    if len(labels := evaluation.by_label) > _MANY_LABELS:
        click.echo(f"The {_COMMONEST} most frequent of {len(labels):,} labels. --json lists them all.")
        labels = sorted(labels, key=lambda row: -row["support"])[:_COMMONEST]
    print_table(labels, digits=".4f")
    if drift:
        click.echo(
            f"\nThese rows differ from the training rows in {counted(len(drift), 'way')}, the largest first:"
        )
        print_table(drift[:_DRIFT_SHOWN], digits=".2f")
    elif drift is None:
        say(
            "The model has no summary of its training rows, so drift was not checked. Train it again to get "
            "one."
        )
    else:
        say("No drift from the training rows was found.")
    if comparison is not None:
        click.echo(f"\nAgainst {printable(comparison.model)}, with the 95% interval of each difference:")
        print_table(comparison.metrics, digits=".4f")
        for title, rows in ("gained", comparison.gained), ("lost", comparison.lost):
            if rows:
                click.echo(f"\nThe labels that {title} most:")
                print_table(rows, digits=".4f")
        click.echo(f"\n{printable(comparison.summary)}")
