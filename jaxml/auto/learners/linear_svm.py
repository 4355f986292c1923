"""The linear SVM as a base model. It is trained on each cross-validation fold; the weights are averaged."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from jaxml.auto.blocks import INDICATORS
from jaxml.auto.learners.learner import BaseModel, Learner
from jaxml.auto.task import FOLDS, Task
from jaxml.auto.transforms import Transform, column_squares, has_bag, keeping_lengths
from jaxml.data.labels import Labels
from jaxml.features.steps import squared_lengths
from jaxml.model.linear import Linear
from jaxml.runtime import memory, threads
from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import Device
from jaxml.solvers import linear

if TYPE_CHECKING:
    from jaxml.auto.plan import Plan

# Wider blocks of labels read the rows fewer times, and stay in the cache less. A block is a multiple of 8.
_WIDEST_BLOCK = 128
# A weight below this, on rows of unit length, moves no score by much. Most weights of rare labels are.
_SMALLEST_WEIGHT = 5e-3
# In a second fit, a weight's variance is its square in the first plus this share of the labels' mean square.
_SHARED_VARIANCE = 0.5
_FIRST_FIT_PASSES, _FEWEST_PASSES = 2, 1.0
# With more categories than this, a table gets a linear model, which gives each of them a weight.
_MANY_CATEGORIES = 12
# The share of the log loss that the plain setting takes off, beside the one with feature relevance.
_GAIN_FROM_PLAIN = 1e-3
# The solver's seconds for a visit to a non-zero, and to one label of it.
_VISIT, _LABEL_VISIT = 2e-8, 8e-10


@dataclass(frozen=True, kw_only=True)
class LinearSVM(Learner):
    key = "linear_svm"

    regularisation: float = 2.5  # 1 / C
    passes: float = 4.0  # of the solver over the rows
    relevance: bool = False  # whether a first fit scales the features for a second

    @classmethod
    def with_relevance(cls, analysers: tuple[str, ...]) -> LinearSVM:
        """Fitting the same rows twice needs stronger regularisation."""
        return cls(analysers=analysers, relevance=True, regularisation=14.0)

    @classmethod
    def suits(cls, task: Task) -> bool:
        """Return whether the rows are sparse: texts, counts, or many categories."""
        blocks = task.store.blocks()
        categories = sum(block.width for block in blocks if block.kind in INDICATORS)
        return bool(task.store.texts) or has_bag(blocks) or categories > _MANY_CATEGORIES

    @classmethod
    def quickest(cls, plan: Plan) -> LinearSVM:
        """Return the plain setting, with fewer passes if the time is short."""
        plain = cls(analysers=plan.analysers)
        return plain if plan.has_time(plain) else replace(plain, passes=_FEWEST_PASSES)

    @classmethod
    def candidates(cls, plan: Plan) -> Iterator[Learner]:
        if cls.suits(plan.task):
            yield (scaled := cls.with_relevance(plan.analysers))
            plain = cls(analysers=plan.analysers)
            if scaled not in plan.tried or (plan.analysers and plan.pays(plain, _GAIN_FROM_PLAIN)):
                yield plain

    def fit(self, task: Task) -> BaseModel:
        """Measurements are always ranked, since a linear model needs them centred."""
        blocks = self.blocks(task)
        quantiles = self.quantiles or not has_bag(blocks)
        transform = Transform.fit(blocks, quantiles=quantiles, weights=dict(self.block_weights))
        X, labels = sparse.csr_array(transform.matrix()), task.labels
        if task.descriptions is not None:
            X, labels = task.descriptions.appended(transform, X, labels)
        return BaseModel(self, transform.step, *_train(self, X, labels, transform.group_spans(), task))

    def seconds(self, task: Task) -> float:
        passes = self.passes + 2 + self.relevance * (_FIRST_FIT_PASSES + self.passes / 2)
        visits = passes * (FOLDS - 1) * len(task) * (task.store.values_in_row(self.analysers) + 16)
        return visits * (_VISIT + _LABEL_VISIT * task.labels.n_labels)

    def words(self, task: Task) -> list[str]:
        return ["linear SVM", "feature relevance" * self.relevance]


def _train(
    learner: LinearSVM, X: sparse.csr_array, labels: Labels, spans: list[slice], task: Task
) -> tuple[Linear, np.ndarray]:
    """Return the scorer, and each row's scores from the fold that did not see it.

    Rows past the task's own are labels' descriptions, which every fold learns from.
    """
    length = math.sqrt(squared_lengths(X).mean()) or 1.0
    X, signs = (X / length).astype(task.dtype), labels.signs
    folds = np.pad(task.folds, (0, len(labels) - len(task)), constant_values=FOLDS)
    squares = column_squares(X)
    backend = task.backend
    width = _block_width(X, signs.shape[1], backend)
    room = linear.Room(len(signs), X.shape[1], X.nnz, width)
    costs, held_out, fits = (
        labels.weights / learner.regularisation,
        np.empty(task.labels.shape, task.dtype),
        {},
    )

    mean_row, levels = X.mean(axis=0), np.empty((FOLDS, signs.shape[1]), task.dtype)

    def fit(item: tuple[int, int], device: Device) -> None:
        fold, first = item
        own, rng = signs[:, first : first + width], np.random.default_rng([task.seed, fold])
        block, count = np.pad(own, ((0, 0), (0, width - own.shape[1]))), own.shape[1]
        trained, held = np.flatnonzero((folds != fold) & (costs > 0)), np.flatnonzero(task.folds == fold)

        def solve(passes: float, variances: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
            visits = math.ceil(len(trained) * min(passes, 1))
            order = np.array([rng.permutation(trained)[:visits] for _ in range(math.ceil(passes))])
            return linear.Descent(room, X.dtype, device).solve(X, block, costs, order, variances=variances)[
                :2
            ]

        variances = _variances(solve(_FIRST_FIT_PASSES)[0], squares, spans) if learner.relevance else None
        weights, bias = solve(learner.passes, variances)
        held_out[held, first : first + count] = ((X[held] @ weights + bias + 1) / 2)[:, :count]
        levels[fold, first : first + count] = ((mean_row @ weights + bias) / 2)[:count]
        kept = np.flatnonzero(np.abs(weights) >= _SMALLEST_WEIGHT)
        cells = weights.ravel()[kept], np.divmod(kept, width)
        fits[item] = sparse.csr_array(cells, shape=weights.shape), bias

    firsts = range(0, signs.shape[1], width)
    threads.each(fit, itertools.product(range(FOLDS), firsts), backend.workers)
    # The last rows visited move all of a fold's scores up or down, which the stacking would take for signal.
    held_out -= (levels - levels.mean(axis=0))[task.folds]
    weights, bias = (
        [sum(fits[fold, at][i] for fold in range(FOLDS)) / FOLDS for at in firsts] for i in (0, 1)
    )
    mean = (sparse.hstack(weights, format="csr")[:, : signs.shape[1]] / (2 * length)).astype(task.dtype)
    intercept = (np.hstack(bias)[: signs.shape[1]] + 1) / 2
    return Linear(SparseParts.of(mean), intercept), held_out


def _variances(weights: np.ndarray, squares: np.ndarray, spans: list[slice]) -> np.ndarray:
    """Return each label's own squared scales for the features."""
    variances = np.square(weights)
    variances += _SHARED_VARIANCE * variances.mean(axis=1, keepdims=True)
    return keeping_lengths(variances, squares, spans)


def _block_width(X: sparse.csr_array, n_labels: int, backend: Backend) -> int:
    rows = 32 * X.nnz + 256 * X.shape[0]
    per_label = len(backend.workers) * X.dtype.itemsize * (4 * X.shape[1] + 3 * X.shape[0])
    widest = min(_WIDEST_BLOCK, (backend.budget - rows) // per_label // 8 * 8)
    if widest < 8:
        raise memory.too_small("The linear model", rows + 8 * per_label, backend.budget)
    return 8 * math.ceil(n_labels / math.ceil(n_labels / widest) / 8)
