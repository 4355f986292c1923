"""`jaxml predict`"""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Any

from jaxml.cli import models
from jaxml.cli.answers import CsvAnswers, JsonAnswers, ParquetAnswers
from jaxml.cli.files import check_output, options_of
from jaxml.cli.messages import say
from jaxml.datasets import reader
from jaxml.errors import InputError, counted
from jaxml.storage.atomic import replacing

_WRITERS = {".parquet": ParquetAnswers, **dict.fromkeys([".jsonl", ".ndjson", ".json"], JsonAnswers)}


def run(flags: dict[str, Any]) -> None:
    options, output = options_of(flags), None if flags["output"] == "-" else flags["output"]
    if output:
        check_output(output, flags["file"], flags["model"])
    model = models.loaded(flags)._model
    if flags["probabilities"] and model.calibration is None:
        raise InputError(
            "This model has no probabilities. Use fit, --tune or --ridge-regression, or pass --scores."
        )
    schema: Any = reader.schema_of(model)
    options = models.unlabelled(options, schema)
    kinds, done = [kind for kind in ("scores", "probabilities") if flags[kind]], 0
    writer = JsonAnswers if flags["jsonl"] else _WRITERS.get(Path(output or "").suffix.lower(), CsvAnswers)
    with (
        replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as stream,
        contextlib.closing(writer(stream, best_first=bool(flags["top_k"]))) as answers,
    ):
        for block, scores, labels in models.scored(model, flags, options):
            shown = {k: scores if k == "scores" else model._rule.probabilities(scores) for k in kinds}
            answers.write(done, block, labels, scores, shown)
            done += len(block)
        answers.start(schema.id_columns, schema.label_names, kinds)  # also if the file had no rows
    if output:
        say(f"Wrote {counted(done, 'row')} to {output}.")
