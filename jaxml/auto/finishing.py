"""From a search to its model: the second stage, the rule, and a cross-validated estimate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxml.auto import copies
from jaxml.auto.committee import JUDGED_CELLS
from jaxml.auto.model import Model
from jaxml.auto.search import Search
from jaxml.auto.task import FOLDS, Task
from jaxml.models.columns import ModelColumns
from jaxml.runtime import threads
from jaxml.runtime.devices import Device
from jaxml.selection import expected, stacking, targets
from jaxml.selection.expected import Rule
from jaxml.selection.stacking import Stack

# Fitting the second stage holds this many copies of its cells, beside one for each member.
_COPIES = 20


class Finish(NamedTuple):
    stack: Stack
    rule: Rule
    held_out: np.ndarray  # logits, from members and a second stage that did not see the row
    estimate: float


def model(search: Search, *, grouped: bool) -> Model:
    """Of the members kept so far. `grouped` says that the caller gave groups."""
    task, trained = search.task, search.committee.members
    members = tuple(one.member for one in trained)
    stack, rule, held_out, estimate = finish([one.held_out for one in trained], task, search.fitted_cells())
    if not grouped and copies.dominate(task.known, held_out):
        scores = [copies.scores_beside_copies(one, task) for one in trained]
        stack = stacking.fit(scores, task.known, task.seed)
        rule = expected.fit(stack.logits(scores), task.known, task.metric)
    preparation = task.store.preparation({source for member in members for source in member.recipe.sources})
    results = search.results()
    return Model(
        _members=members,
        _stack=stack,
        _rule=rule,
        _estimate=np.array(estimate),
        _tried=tuple(results.pop("member").tolist()),
        _results=results,
        _schema=ModelColumns(preparation.n_features, None, preparation.label_names, preparation),
        _metric=task.metric,
        _hierarchy=task.hierarchy,
        _curve=targets.curve(task.known.signs, held_out, task.known.weights),
        _equal=task.store.row_numbers,
        _held_out=expit(held_out, out=held_out),
    )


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
