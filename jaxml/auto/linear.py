"""The linear member: an SVM on each fold, whose mean is the member."""

from __future__ import annotations

import itertools
import math

import jax
import numpy as np
from scipy import sparse

from jaxml.auto import views
from jaxml.auto.members import Linear
from jaxml.auto.recipes import Recipe
from jaxml.auto.task import FOLDS, Task
from jaxml.matrices.products import CSR
from jaxml.runtime import memory, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import Device
from jaxml.solvers import linear

# Wider blocks of labels read the rows fewer times, and stay in the cache less. A block is a multiple of 8.
_WIDEST_BLOCK = 128
# A weight below this, on rows of unit length, moves no score by much. Most weights of rare labels are.
_SMALLEST_WEIGHT = 5e-3
# In a second fit, a weight's variance is its square in the first plus this share of the labels' mean square.
_SHARED_VARIANCE = 0.5
FIRST_FIT_PASSES = 2


def train(recipe: Recipe, X: sparse.csr_array, blocks: list[slice], task: Task) -> tuple[Linear, np.ndarray]:
    """The scorer, and each row's scores from the fold that did not see it."""
    length = math.sqrt(views.squared_lengths(X).mean()) or 1.0
    X, signs = (X / length).astype(task.dtype), task.known.signs
    squares = views.column_squares(X)
    # A step on one row at a time is too little work for an accelerator.
    backend = Backend.of("cpu", task.backend.budget)
    width = _block_width(X, signs.shape[1], backend)
    rows = jax.device_put(CSR.of(X), backend.workers[0])
    costs, held_out, fits = task.known.weights / recipe.penalty, np.empty(signs.shape, task.dtype), {}

    def fit(item: tuple[int, int], device: Device) -> None:
        fold, first = item
        own, rng = signs[:, first : first + width], np.random.default_rng([task.seed, fold])
        block, count = np.pad(own, ((0, 0), (0, width - own.shape[1]))), own.shape[1]
        trained, held = np.flatnonzero((task.folds != fold) & (costs > 0)), np.flatnonzero(task.folds == fold)

        def solve(passes: float, variances: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
            visits = math.ceil(len(trained) * min(passes, 1))
            order = np.array([rng.permutation(trained)[:visits] for _ in range(math.ceil(passes))])
            return linear.solve(rows, block, costs, order, X.shape[1], device, variances)

        variances = _variances(solve(FIRST_FIT_PASSES)[0], squares, blocks) if recipe.learnt else None
        weights, bias = solve(recipe.passes, variances)
        held_out[held, first : first + count] = ((X[held] @ weights + bias + 1) / 2)[:, :count]
        kept = np.flatnonzero(np.abs(weights) >= _SMALLEST_WEIGHT)
        cells = weights.ravel()[kept], np.divmod(kept, width)
        fits[item] = sparse.csr_array(cells, shape=weights.shape), bias

    firsts = range(0, signs.shape[1], width)
    threads.each(fit, itertools.product(range(FOLDS), firsts), backend.workers)
    weights, bias = (
        [sum(fits[fold, at][i] for fold in range(FOLDS)) / FOLDS for at in firsts] for i in (0, 1)
    )
    mean = (sparse.hstack(weights, format="csr")[:, : signs.shape[1]] / (2 * length)).astype(task.dtype)
    intercept = (np.hstack(bias)[: signs.shape[1]] + 1) / 2
    return Linear((mean.data, mean.indices, mean.indptr), intercept), held_out


def _variances(weights: np.ndarray, squares: np.ndarray, blocks: list[slice]) -> np.ndarray:
    """Each label's own squared scales for the features."""
    variances = np.square(weights)
    variances += _SHARED_VARIANCE * variances.mean(axis=1, keepdims=True)
    return views.keeping_lengths(variances, squares, blocks)


def _block_width(X: sparse.csr_array, n_labels: int, backend: Backend) -> int:
    rows = 32 * X.nnz + 256 * X.shape[0]
    per_label = len(backend.workers) * X.dtype.itemsize * (4 * X.shape[1] + 3 * X.shape[0])
    widest = min(_WIDEST_BLOCK, (backend.budget - rows) // per_label // 8 * 8)
    if widest < 8:
        raise memory.too_small("The linear model", rows + 8 * per_label, backend.budget)
    return 8 * math.ceil(n_labels / math.ceil(n_labels / widest) / 8)
