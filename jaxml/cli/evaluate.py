"""`jaxml evaluate`"""

from __future__ import annotations

import functools
from typing import Any

import click
import numpy as np

from jaxml import metrics
from jaxml.cli import mistakes, models
from jaxml.cli.destinations import Destination
from jaxml.cli.files import name_of, need_labels, options_of
from jaxml.cli.flags import given
from jaxml.cli.messages import say
from jaxml.cli.tables import print_facts, print_json, print_table, records
from jaxml.data.differences import merged
from jaxml.errors import InputError, counted


def run(flags: dict[str, Any]) -> None:
    options = options_of(flags)
    output = flags["report"] and Destination.of_page(flags["report"], flags["file"], flags["model"])
    model = models.loaded(flags)
    Y, labels, scores, differences, worst = _gathered(model._model, flags, options)
    convention = given(flags, "convention")
    overall = {"rows": len(Y), **metrics.evaluate(Y, labels, scores, **convention)}
    empty = int((~(Y != 0).any(axis=1) & ~labels.any(axis=1)).sum())
    if empty and flags["convention"] is None:
        say(
            f"{counted(empty, 'row')} rightly got no labels, which the example metrics count as 0. "
            "Pass --convention mulan to count that as 1."
        )
    by_label = records(metrics.per_label(Y, labels, scores, **convention) | {"label": model._model._names})
    show = functools.partial(_print, overall, by_label, differences, flags["as_json"])
    if not output:
        return show()
    from jaxml.cli import report

    page = report.page(
        report.Evaluation(model, Y, labels, scores, overall, by_label, differences, worst), flags
    )
    return output.write_page(page, show=show)


def _print(overall: dict[str, Any], by_label: list[Any], differences: list[str], as_json: bool) -> None:
    if as_json:
        print_json(overall | {"per_label": by_label, "warnings": differences})
    else:
        print_facts(overall, digits=".4f")
        click.echo()
        print_table(by_label, digits=".4f")


def _gathered(model: Any, flags: dict[str, Any], options: Any) -> tuple[Any, ...]:
    """Return the true and predicted labels, the scores, the warnings and the worst rows."""
    parts: list[Any] = []
    differences: list[str] = []
    worst: list[mistakes.BadRow] = []
    for block, scores, labels in models.scored(model, flags, options):
        Y = models.with_parents(model, need_labels(block, flags["file"]))
        if flags["report"]:
            worst = mistakes.worst(worst, block, Y, labels, sum(len(part[0]) for part in parts))
        parts.append((Y, labels.astype(np.int8), scores))
        differences += block.differences
    if all(np.isnan(truth).all() for truth, _, _ in parts):
        raise InputError(
            f"{name_of(flags['file'])} has no row with a known label. Check the file and --labels."
        )
    Y, labels, scores = map(np.concatenate, zip(*parts, strict=True))
    return Y, labels, scores, list(merged(differences)), worst
