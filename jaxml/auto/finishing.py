"""From a committee to the second stage, the rule, and an estimate that no row had a hand in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxml.auto.committee import JUDGED_CELLS
from jaxml.auto.task import FOLDS, Task
from jaxml.decisions import expected, stacking
from jaxml.decisions.expected import Rule
from jaxml.decisions.stacking import Stack
from jaxml.runtime import threads
from jaxml.runtime.devices import Device

# Fitting the second stage holds this many copies of its cells, beside one for each member.
_COPIES = 20


class Finish(NamedTuple):
    stack: Stack
    rule: Rule
    held_out: np.ndarray  # logits, from members and a second stage that did not see the row
    estimate: float


def finish(scores: Sequence[np.ndarray], task: Task, most_cells: int) -> Finish:
    known, n_labels, backend = task.known, task.known.signs.shape[1], task.backend
    spare = (backend.budget - (len(scores) + 2) * scores[0].nbytes) // 2  # as for a learner
    affordable = spare // (len(backend.workers) * task.dtype.itemsize * (_COPIES + len(scores)))
    most_rows = max(min(most_cells, affordable), JUDGED_CELLS // 8) // n_labels
    logits, stacks = np.empty_like(scores[0]), {}

    def fit(fold: int, _: Device) -> None:
        """The fold -1 holds nothing out."""
        rows, held = task.some_rows(most_rows, task.folds != fold), np.flatnonzero(task.folds == fold)
        stacks[fold] = stacking.fit([part[rows] for part in scores], known.take(rows), task.seed)
        for start in range(0, len(held), max(most_rows, 1)):
            block = held[start : start + max(most_rows, 1)]
            logits[block] = task.hierarchy.logits(stacks[fold].logits([part[block] for part in scores]))

    threads.each(fit, range(-1, FOLDS), backend.workers)
    given = np.empty(logits.shape, bool)
    for fold in range(FOLDS):
        rows, held = task.some_rows(most_rows, task.folds != fold), task.folds == fold
        given[held] = expected.fit(logits[rows], known.take(rows), task.metric).labels(logits[held])
    rule = expected.fit(logits, known, task.metric)
    return Finish(stacks[-1], rule, logits, expected.value(task.hierarchy.labels(given), known, task.metric))
