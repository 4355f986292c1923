"""A model's answers for a whole file, beside the file's labels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml import metrics
from jaxml.cli import mistakes, models
from jaxml.cli.files import name_of, need_labels
from jaxml.cli.tables import records
from jaxml.data.differences import merged
from jaxml.data.labels import Labels
from jaxml.data.table import Table
from jaxml.errors import InputError
from jaxml.features.summary import MOST_ROWS
from jaxml.io.options import Options
from jaxml.metrics import intervals, rankings, top_k
from jaxml.metrics.blocks import Truth
from jaxml.model.scores import Scores

# What a label tree is measured by, in the place of the metrics that need every label's score.
AT_K = ("precision@1", "precision@3", "precision@5", "recall@5", "ndcg@5")
_BEST_KEPT = 20


@dataclass(frozen=True)
class Evaluation:
    trained: Any  # a model or a stream state
    truth: Labels
    predicted: sparse.csr_array
    scores: Scores
    convention: Any
    differences: list[str]
    worst: list[mistakes.BadRow]
    sample: Table  # random rows of the file
    metric: str  # measured beside the usual ones

    @classmethod
    def of(
        cls, trained: Any, flags: dict[str, Any], options: Options, beside: Evaluation | None = None
    ) -> Evaluation:
        """An evaluation beside another has that one's metric, and does not repeat the file's notes."""
        quiet, metric = beside is not None, beside.metric if beside else trained._model.metric or ""
        model, parts, differences, worst, rows = trained._model, [], list[str](), list[mistakes.BadRow](), 0
        rng, tables, draws = np.random.default_rng(0), list[Table](), np.zeros(0)
        for block, scores, predicted in models.scored(model, flags, options, quiet=quiet):
            truth = models.with_parents(model, need_labels(block, flags["file"]))
            if flags["report"] and not quiet:
                worst = mistakes.worst(worst, block, truth, predicted, rows)
            kept = max(_BEST_KEPT, int(metric.partition("@")[2] or 0))
            parts.append((truth, predicted, scores if scores.labels is None else scores.top(kept)))
            differences, rows = [*differences, *block.differences], rows + len(block)
            draws = np.r_[draws, rng.random(len(block))]
            lowest = np.sort(np.argsort(draws)[:MOST_ROWS])
            tables, draws = [Table.concatenate([*tables, block._table]).take(lowest)], draws[lowest]
        if not any(truth.labelled.any() for truth, _, _ in parts):
            raise InputError(
                f"{name_of(flags['file'])} has no row with a known label. Check the file and --labels."
            )
        truths, predictions, blocks = zip(*parts, strict=True)
        whole = Scores(
            *(None if part[0] is None else np.concatenate(part) for part in zip(*blocks, strict=True))
        )
        answers = Labels.concatenate(truths), sparse.vstack(predictions, format="csr"), whole
        return cls(
            trained,
            *answers,
            flags["convention"] or "sklearn",
            list(merged(differences)),
            worst,
            tables[0],
            metric,
        )

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """Each metric, and then its bootstrap draws."""
        truth, mulan = Truth(self.truth.as_matrix(), None), self.convention == "mulan"
        own = [self.metric] if "@" in self.metric else []
        if self.scores.labels is None:
            others = rankings.by_row(truth, self.scores.values, mulan)
            others |= top_k.by_row(truth, self.scores.values, own) if own else {}
        else:
            others = top_k.by_row(truth, self.scores[::-1], [*AT_K, *own])
        return intervals.drawn(truth, self.predicted, others, mulan)

    @cached_property
    def by_label(self) -> list[dict[str, Any]]:
        scores = self.scores.values if self.scores.labels is None else None
        table = metrics.per_label(self.truth.as_matrix(), self.predicted, scores, convention=self.convention)
        return records(table | {"label": self.trained._model._names})
