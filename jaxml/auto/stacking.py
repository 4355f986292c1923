"""From the selected base models to the model: stacking, the rule, and a cross-validated estimate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxml.auto.search import Search
from jaxml.auto.selection import EVALUATED_CELLS
from jaxml.auto.task import FOLDS, Task, assign_folds
from jaxml.model.auto import AutoModel
from jaxml.model.ensemble import Ensemble, Stack
from jaxml.model.rule import Rule
from jaxml.runtime import threads
from jaxml.runtime.devices import Device
from jaxml.selection import expected, stacking, targets
from jaxml.selection.stacking import BaseScores

# Fitting a stack holds this many arrays of its cells, beside one for each base model.
_ARRAYS = 20


class Stacked(NamedTuple):
    stack: Stack
    rule: Rule
    held_out: np.ndarray  # logits, from base models and a stack that did not see the row
    estimate: float


def model(search: Search, equal: np.ndarray) -> AutoModel:
    """Return the ensemble of the base models kept so far. Equal rows share their number in `equal`."""
    task, models, labels = search.task, search.selection.models, search.task.labels
    stack, rule, held_out, estimate = cross_validate([m.scores for m in models], task, search.stacked_cells())
    analysers = {analyser for one in models for analyser in one.learner.analysers}
    return AutoModel(
        _schema=task.store.schema,
        _features=task.store.features(analysers, [one.step for one in models]),
        _scorer=Ensemble(tuple(one.scorer for one in models), stack),
        _rule=replace(
            rule, hierarchy=task.hierarchy, curve=targets.curve(labels.signs, held_out, labels.weights)
        ),
        _hyperparameters=tuple(one.learner.to_data() for one in models),
        _estimate=np.array(estimate),
        _tried=tuple(learner.name(task) for learner in search.seconds),
        _results=search.results(),
        _duplicates=equal,
        _held_out=expit(held_out, out=held_out),
        _tag_rates=held_out.mean(axis=0, dtype=np.float64),
        _tag_rows=len(held_out),
    )


def estimate_for(groups: np.ndarray, model: AutoModel, search: Search) -> float:
    """Return the model's metric on groups that its base models, trained again, did not see."""
    labels = replace(search.task.labels, groups=groups)
    task = replace(search.task, labels=labels, folds=assign_folds(labels, search.task.seed))
    assert isinstance(model._scorer, Ensemble)
    logits = model._scorer.stack.logits([learner.fit(task).held_out for learner in search.selection.learners])
    logits = task.hierarchy.logits(logits)
    return expected.value(logits, model._rule.labels(logits), labels, task.metric)


def cross_validate(scores: Sequence[BaseScores], task: Task, most_cells: int) -> Stacked:
    labels, n_labels, backend = task.labels, task.labels.n_labels, task.backend
    taken = task.store.held_bytes() + (len(scores) + 2) * scores[0].values.nbytes
    spare = (backend.budget - taken) // 2  # as for a learner
    affordable = spare // (len(backend.workers) * task.dtype.itemsize * (_ARRAYS + len(scores)))
    most_rows = max(min(most_cells, affordable), EVALUATED_CELLS // 8) // n_labels
    logits, stacks = np.empty_like(scores[0].values), {}

    def fit(fold: int, _: Device) -> None:
        """The fold -1 holds nothing out."""
        rows, held = task.some_rows(most_rows, task.folds != fold), np.flatnonzero(task.folds == fold)
        stacks[fold] = stacking.fit([part.take(rows) for part in scores], labels.take(rows), task.seed)
        for start in range(0, len(held), max(most_rows, 1)):
            block = held[start : start + max(most_rows, 1)]
            logits[block] = task.hierarchy.logits(
                stacks[fold].logits([part.values[block] for part in scores])
            )

    threads.each(fit, range(-1, FOLDS), backend.workers)
    predicted = np.empty(logits.shape, bool)
    for fold in range(FOLDS):
        rows, held = task.some_rows(most_rows, task.folds != fold), task.folds == fold
        rule = expected.fit(logits[rows], labels.take(rows), task.metric, task.classes)
        predicted[held] = rule.labels(logits[held])
    rule = expected.fit(logits, labels, task.metric, task.classes)
    return Stacked(
        stacks[-1],
        rule,
        logits,
        expected.value(logits, task.hierarchy.labels(predicted), labels, task.metric),
    )
