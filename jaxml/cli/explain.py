"""`jaxml explain`"""

from __future__ import annotations

from typing import Any

import click
import numpy as np

from jaxml import review
from jaxml.cli import models
from jaxml.cli.files import name_of, noted, options_of
from jaxml.cli.messages import warn
from jaxml.cli.rows import summary, tags
from jaxml.cli.tables import print_json, print_table
from jaxml.datasets import Dataset, reader
from jaxml.errors import InputError, counted, printable
from jaxml.model import prediction
from jaxml.model.auto import AutoModel
from jaxml.review import explaining
from jaxml.runtime.warning import muted

_SHOWN, _TEXT_CHARACTERS = 5, 80


def run(flags: dict[str, Any]) -> None:
    model, options, number = models.loaded(flags)._model, options_of(flags), flags["row"] or 1
    schema = reader.schema_of(model)
    row, seen = None, 0
    for block in map(
        noted, reader.blocks(flags["file"], models.unlabelled(options, schema), schema, rows=8192)
    ):
        if (seen := seen + len(block)) >= number:
            row = block.take([number - 1 - seen + len(block)])
            break
    if row is None:
        raise InputError(f"{name_of(flags['file'])} has {counted(seen, 'row')}. Pass a lower --row.")
    training = flags["training"] and _training(model, reader.whole(flags["training"], options, schema), flags)
    with muted():  # the explanation will give them
        labels = flags["label"] or prediction.predict_tags(model, row._table)[0]
        labels = labels or prediction.predict_tags(model, row._table, top_k=1)[0]
    found = [_facts(review.explain(model, row._table, label), training, flags) for label in labels]
    if flags["as_json"]:
        return print_json({"row": number, "labels": found})
    click.echo(printable(f"Row {number:,}: {summary(row, 0)}"))
    for facts in found:
        chance = "" if facts["probability"] is None else f", probability {facts['probability']:.3f}"
        click.echo(f"\n{printable(facts['label'])}: score {facts['score']:.3f}{chance}")
        for table in filter(None, (facts["features"], facts["rows"])):
            click.echo()
            print_table(table, digits="+.3f")
    return None


def _training(model: Any, data: Dataset, flags: dict[str, Any]) -> Dataset:
    if isinstance(model, AutoModel) and not model._holds_rows:
        warn(["The model holds no training rows, so none can be shown. Fit it with --keep-rows to see them."])
    with muted():
        if not explaining.was_trained_on(model, data):
            raise InputError(
                f"{flags['training']} lacks the model's training rows in their order. Pass that file."
            )
    return data if (labels := data._labels) is None else data._with(Y=models.with_parents(model, labels))


def _facts(
    explanation: review.Explanation, training: Dataset | None, flags: dict[str, Any]
) -> dict[str, Any]:
    def strongest(table: Any) -> list[dict[str, Any]]:
        effect, count, place = table["effect"], flags["top"] or _SHOWN, np.arange(len(table))
        kept = ((effect > 0) & (place < count)) | ((effect < 0) & (place >= len(table) - count))
        return table[kept].to_dict("records")

    rows = []
    for line in strongest(explanation.rows):
        row = line.pop("row")
        if training is not None:
            line["has_label"] = explanation.label in tags(training, row)
            line["text"] = summary(training, row, _TEXT_CHARACTERS)
        rows.append({"training_row": row + 1} | line)
    return vars(explanation) | {"features": strongest(explanation.features), "rows": rows}
