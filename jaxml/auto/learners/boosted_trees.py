"""Gradient-boosted trees as a base model. LightGBM trains them on each fold, and the folds are averaged."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit

from jaxml.auto import copied_trees, transforms
from jaxml.auto.copied_trees import Tree
from jaxml.auto.learners.learner import BaseModel, Learner
from jaxml.auto.task import FOLDS, Task
from jaxml.features.steps import Computation, Concatenate, MatrixStep, Select
from jaxml.features.tabular import Centre, NumericColumns, Ordinal
from jaxml.runtime import memory, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import Device
from jaxml.runtime.warning import warn

if TYPE_CHECKING:
    from jaxml.auto.plan import Plan

# The held-out loss is read after every few rounds. Boosting ends when it has not fallen for some readings.
_ROUNDS_PER_READING, _PATIENCE, _MOST_ROUNDS = 5, 5, 1000
# A fall counts from this share of the summed loss plus this amount. The first one has to be larger.
_LEAST_SHARE, _LEAST_FALL, _FIRST_FALL = 2e-4, 0.25, 1.0
# The rate of learning for up to this many rows. It grows with the root of any more, and for wide rows.
_RATE, _ROWS_AT_RATE, _HIGHEST_RATE = 0.06, 10_000, 0.3
# Trees read this many of the columns of one block at most, those that the most rows fill.
_MOST_COLUMNS = 512
# Up to this many columns make a table, all of whose first labels are boosted. Wider rows start with a few.
_TABLE_COLUMNS, _FIRST_LABELS, _TRIAL_LABELS = 64, 64, 2
# Further labels are boosted if the trees took enough off the log loss of the last ones: this share for each
# second that the next should take, within these bounds. Those seconds go by the rows' values and the labels.
_GAIN_PER_SECOND, _GAINS_NEEDED, _SECONDS_PER_VALUE = 0.01, (0.03, 0.1), 1e-6
# Trees stop early rather than take more than this share of the time left.
_TIME_SHARE = 0.7
# The bytes for each value of the features, with the copies that LightGBM and the folds make.
_VALUE_BYTES = 32


@dataclass(frozen=True, kw_only=True)
class BoostedTrees(Learner):
    key = "boosted_trees"
    stops_in_time = True

    # The labels that are boosted, counted from the most frequent one.
    first: int = 1
    last: int = _FIRST_LABELS

    @classmethod
    def candidates(cls, plan: Plan) -> Iterator[Learner]:
        if 0 < (width := _width(plan.task)) <= _TABLE_COLUMNS:
            yield from cls(last=_FIRST_LABELS)._and_further_labels(plan, width)

    @classmethod
    def refinements(cls, plan: Plan) -> Iterator[Learner]:
        """On wide rows trees are slow and less often needed, so they wait for the other learners."""
        if (width := _width(plan.task)) > _TABLE_COLUMNS:
            yield from cls(last=_TRIAL_LABELS)._and_further_labels(plan, width)

    def _and_further_labels(self, plan: Plan, width: int) -> Iterator[Learner]:
        yield (trees := self)
        while trees.last < plan.task.labels.n_labels and trees in plan.selection.learners:
            more = replace(trees, first=trees.last + 1, last=4 * trees.last)
            seconds = _SECONDS_PER_VALUE * len(plan.task) * width * len(more._labels(plan.task))
            needed = np.clip(_GAIN_PER_SECOND * seconds, *_GAINS_NEEDED)
            if plan.selection.rise_without(BoostedTrees, trees._labels(plan.task)) < needed:
                return
            yield (trees := more)

    def is_available(self) -> bool:
        try:
            import lightgbm  # noqa: F401
        except (ImportError, OSError) as error:
            warn(
                f"fit goes on without boosted trees, since LightGBM could not be loaded: {error}. It needs "
                "`pip install lightgbm` and the system's OpenMP library: `apt install libgomp1` on Debian or "
                "Ubuntu, or `brew install libomp` on macOS."
            )
            return False
        return True

    def seconds(self, task: Task) -> float:
        return 2e-7 * len(task) * len(self._labels(task))

    def words(self, task: Task) -> list[str]:
        last = min(self.last, task.labels.n_labels)
        some = (self.first, last) != (1, task.labels.n_labels)
        return ["boosted trees", f"labels {self.first} to {last} by frequency" * some]

    def fit(self, task: Task) -> BaseModel:
        deadline, sources = time.monotonic() + _TIME_SHARE * task.spare(), _sources(task)
        width = sum(source.width for source in sources)
        memory.require("Boosting trees", _VALUE_BYTES * len(task) * width, task.backend.budget)
        step, X, is_category = _features(sources, task)
        rows, labels = _binned(X, is_category, task.seed), self._labels(task).tolist()
        odds, workers = task.labels.log_odds().astype(task.dtype), Backend.of("cpu").workers
        held_out, trees = np.tile(odds, (len(task), 1)), [list[Tree]() for _ in odds]

        def boost(label: int, _: Device) -> None:
            turns = math.ceil((len(labels) - labels.index(label)) / len(workers))
            own_deadline = time.monotonic() + (deadline - time.monotonic()) / turns
            trees[label] = _boosted(rows, task, label, held_out[:, label], own_deadline)

        threads.each(boost, labels, workers)
        return BaseModel(self, step, copied_trees.forest(trees, odds, width), held_out)

    def _labels(self, task: Task) -> np.ndarray:
        return np.argsort(-task.labels.class_weights().min(axis=0), kind="stable")[self.first - 1 : self.last]


def _width(task: Task) -> int:
    return sum(step.width for step in _sources(task))


def _sources(task: Task) -> list[MatrixStep]:
    """Return the steps that make the trees' columns. Trees read no words, and no counts of words."""
    sources: list[MatrixStep] = []
    for block, X in task.store.blocks().items():
        columns = np.sort(np.argsort(-transforms.filled_rows(X), kind="stable")[:_MOST_COLUMNS])
        if block.kind == "numbers":
            columns = transforms.measurements(X) if transforms.is_bag(X) else columns
            sources.append(NumericColumns(columns))
        elif block.kind == "category" and block.width:
            sources.append(Ordinal(block))
        elif block.kind in ("date", "list") and block.width:
            sources.append(Select(block, columns, np.ones(len(columns))))
    return [source for source in sources if source.width]


def _features(sources: list[MatrixStep], task: Task) -> tuple[MatrixStep, np.ndarray, np.ndarray]:
    """Return the step that makes the trees' matrix, its training rows, and which columns are categories."""
    joined = Concatenate(tuple(sources) or (task.store.numbers_block,), False)
    X = Computation(task.store.table, known=task.store.blocks())(joined)
    is_category = np.repeat(
        [isinstance(one, Ordinal) for one in joined.sources], [s.width for s in joined.sources]
    )
    centred = Centre.fit(joined, X)
    step = replace(centred, centre=np.where(is_category, 0.0, centred.centre))
    return step, Computation(None, known={joined: X})(step).astype(task.dtype), is_category


def _binned(X: np.ndarray, is_category: np.ndarray, seed: int) -> Any:
    import lightgbm

    rows, width = X.shape
    size = rows / _ROWS_AT_RATE * (1 if width <= _TABLE_COLUMNS else 8)
    settings = {
        "objective": "binary",
        "metric": "None",
        "num_leaves": 15,
        "learning_rate": min(_RATE * math.sqrt(max(size, 1)), _HIGHEST_RATE),
        "feature_fraction": 1.0 if width <= 3 else 0.7 if width <= _TABLE_COLUMNS else 0.3,
        "lambda_l2": 3.0,
        "min_data_in_leaf": int(np.clip(rows // 50, 2, 10)),
        "min_data_per_group": int(np.clip(rows // 100, 2, 100)),
        "max_bin": 255 if width <= _TABLE_COLUMNS else 63,
        "feature_pre_filter": False,
        # Each label has a thread of its own.
        "num_threads": 1,
        "force_row_wise": True,
        "deterministic": True,
        "seed": seed % 2**31,
        "verbosity": -1,
    }
    categories = np.flatnonzero(is_category).tolist()
    return lightgbm.Dataset(X, np.zeros(rows), categorical_feature=categories, params=settings).construct()


def _boosted(rows: Any, task: Task, label: int, held_out: np.ndarray, deadline: float) -> list[Tree]:
    """Boost one label on all folds in step. `held_out` starts at its log odds, and gets the best round's."""
    import lightgbm

    signs, weights, odds = task.labels.signs[:, label], task.labels.weights, float(held_out[0])

    def subset(chosen: np.ndarray) -> Any:
        part = rows.subset(np.flatnonzero(chosen).tolist()).construct()
        part.set_label(signs[chosen] > 0)
        return part.set_weight(weights[chosen]).set_init_score(np.full(chosen.sum(), odds))

    boosters = {}
    for fold in range(FOLDS):
        if np.ptp(signs[trained := (task.folds != fold) & (signs != 0)].tolist() or [0]):
            boosters[fold] = lightgbm.Booster(rows.params, subset(trained))
            boosters[fold].add_valid(subset(task.folds == fold), "held out")
    scores, counted = held_out.copy(), weights * (signs != 0)

    def loss() -> float:
        return float(counted @ np.logaddexp(0, -signs * scores))

    lowest, best = loss() - _FIRST_FALL, 0
    for rounds in range(_ROUNDS_PER_READING, _MOST_ROUNDS + 1, _ROUNDS_PER_READING):
        for fold, booster in boosters.items():
            threads.checkpoint()
            for _ in range(_ROUNDS_PER_READING):
                booster.update()
            scores[task.folds == fold] = _held_out_logits(booster)
        if (now := loss()) < (1 - _LEAST_SHARE) * lowest - _LEAST_FALL:
            lowest, best, held_out[:] = now, rounds, scores
        if rounds - best >= _PATIENCE * _ROUNDS_PER_READING or time.monotonic() > deadline:
            break
    return [tree for one in boosters.values() for tree in copied_trees.copied(one, best, 1 / len(boosters))]


def _held_out_logits(booster: Any) -> np.ndarray:
    """LightGBM keeps these up to date, but shows them only to a metric."""
    seen = []

    def metric(probabilities: np.ndarray, _: Any) -> tuple[str, float, bool]:
        seen.append(logit(probabilities.clip(1e-15, 1 - 1e-15)))
        return "", 0.0, False

    booster.eval_valid(metric)
    return seen[0]
