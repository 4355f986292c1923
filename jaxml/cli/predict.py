"""`jaxml predict`"""

from __future__ import annotations

from typing import Any

from jaxml.cli import models
from jaxml.cli.answers import Answers
from jaxml.cli.destinations import Destination
from jaxml.cli.files import options_of
from jaxml.cli.messages import say
from jaxml.datasets import reader
from jaxml.errors import InputError, counted


def run(flags: dict[str, Any]) -> None:
    options = options_of(flags)
    output = Destination.of_table(flags["output"], flags["file"], flags["model"], jsonl=flags["jsonl"])
    model = models.loaded(flags)._model
    if flags["probabilities"] and model.calibration is None:
        raise InputError(
            "This model has no probabilities. Use fit, --tune or --ridge-regression, or pass --scores."
        )
    schema: Any = reader.schema_of(model)
    options = models.unlabelled(options, schema)
    kinds, done = [kind for kind in ("scores", "probabilities") if flags[kind]], 0
    with output.table() as writer:
        answers = Answers(writer, best_first=bool(flags["top_k"]), only_best=models.is_searching(model))
        for block, scores, labels in models.scored(model, flags, options):
            shown = {
                k: scores.values if k == "scores" else model._rule.probabilities_of(scores) for k in kinds
            }
            answers.write(done, block, labels, scores, shown)
            done += len(block)
        answers.start(schema.id_columns, schema.label_names, kinds)  # also if the file had no rows
    if output.name:
        say(f"Wrote {counted(done, 'row')} to {output.name}.")
