"""The one loop that scores rows in blocks, and its choice between NumPy, JAX's devices and a trace."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data import traced
from jaxml.data.conform import check_shape
from jaxml.data.names import in_training_order
from jaxml.data.table import Table
from jaxml.errors import FULL_INSTALL, InputError, counting_rows_from
from jaxml.model.model import Model
from jaxml.model.scorer import SearchingScorer
from jaxml.model.scores import Scores
from jaxml.runtime import forks, memory
from jaxml.runtime.pytrees import is_traced


class Finish(NamedTuple):
    """Turns the scores of a block into its part of the result: matrices with a line for each row."""

    parts: Callable[[Scores], tuple[Any, ...]]
    best: int | None = None  # how many of each row's best labels are enough, if not all are needed
    labels: Callable[[Scores], Any] | None = None  # shows whether they were enough


# A search shares the work on a node among the rows of a block, so its blocks have this many scores.
_SEARCH_CELLS = 2**23
# A block has at most this many rows and this many scores. More would gain no speed.
_BLOCK_ROWS, _BLOCK_CELLS = 2**16, 2**20
# Choosing a block's labels holds its scores this many times over, beside those of any base models.
_SCORE_COPIES = 8
# A block may take this share of the memory budget. The engine's tiles have the rest.
_BLOCK_SHARE = 0.25
# Asking the system what is free takes longer than scoring a row, so NumPy is taken to have this much.
_NUMPY_BUDGET = 2**30
_SMALLER_RESULT = ", or pass fewer rows at a time, or use top_labels or predict with sparse_output=True"


def run(model: Model, X: Any, finishing: Callable[[], Finish], memory_budget: Any, devices: Any) -> Any:
    """`finishing` checks the caller's options, which must fail in all processes of `devices` together."""
    if is_traced(model, X):
        finish, engine = finishing(), engines().Traced()
        scores = engines().shard_by_shard(
            lambda scorer, rows: scorer.scores(rows, engine=engine), model._scorer, traced_rows(model, X)
        )
        return finish.parts(Scores(scores))

    if model._is_batch:
        raise InputError("This is a batch of models, as from vmap. Predict with it under jax.vmap too.")

    def on(devices: Any) -> Any:
        finish, table = finishing(), model._table(X, model._scorer.dtype)
        return _in_blocks(
            model, table, finish, memory_budget, engine_for(model, len(table), memory_budget, devices)
        )

    return on(devices) if is_cpu(devices) else engines().joint(on)(devices=devices)


def _in_blocks(model: Model, table: Table, finish: Finish, memory_budget: Any, engine: Any) -> list[Any]:
    scorer, features, count = model._scorer, model._features, len(table)
    searches, width, cells = isinstance(scorer, SearchingScorer), scorer.n_labels, _BLOCK_CELLS
    best = finish.best if searches else None
    if isinstance(scorer, SearchingScorer):
        width, cells = width if best is None else min(scorer.searched + best, width), _SEARCH_CELLS
    row_bytes = (_SCORE_COPIES + len(scorer.widths)) * width * scorer.dtype.itemsize
    row_bytes += 0 if features is None else features.row_bytes(table)
    budget = engine.budget if engine else memory.parse(memory_budget) or _NUMPY_BUDGET
    affordable = max(1, min(count, int(_BLOCK_SHARE * budget) // row_bytes))
    height = max(1, min(affordable, _BLOCK_ROWS, cells // width))
    if engine:
        height, engine = engine.for_blocks(height, affordable, row_bytes)
    results, blank = list[_Result](), 0
    for start in range(0, max(count, 1), height):
        block, inputs = table if count <= height else table.take(slice(start, start + height)), []
        with counting_rows_from(start):
            if features is not None:
                matrices, blank_here = features.transform(block)
                inputs, blank = scorer.checked(*matrices), blank + blank_here
            if isinstance(scorer, SearchingScorer) and best is not None:
                scores = scorer.best(*inputs or [block.numbers], k=best)
                if more := searched_next(model, scores, finish.labels):
                    return _in_blocks(model, table, finish._replace(best=more), memory_budget, engine)
            else:
                values = scorer.scores(*inputs or [block.numbers], engine=engine)
                scores = Scores(values if searches else model._rule.hierarchy.logits(values))
        parts = finish.parts(scores)
        results = results or [_Result(part, count, memory_budget if searches else None) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result.add(start, part)
    if features is not None:
        features.warn_of_blank_rows(blank, table)
    return [result.whole() for result in results]


def searched_next(model: Model, scores: Scores, labels: Callable[[Scores], Any] | None) -> int | None:
    """Return how many labels to search for again, if a row has even the last of these."""
    count = scores.values.shape[1]
    return 4 * count if labels and count < model.n_labels and labels(scores)[:, -1].any() else None


class _Result:
    """Collects blocks: dense ones in place, so that they are not held twice, and others in a list."""

    def __init__(self, first: Any, count: int, budget: Any) -> None:
        """With very many labels, even the result has to keep to the caller's `budget`."""
        self._blocks: list[Any] = []
        self._dense = None
        if isinstance(first, np.ndarray):
            work, size = (
                f"A result of {count:,} rows and {first.shape[1]:,} columns",
                first[:1].nbytes * count,
            )
            memory.require_free(work, size, _SMALLER_RESULT)
            memory.require(work, size, memory.parse(budget) or size, _SMALLER_RESULT)
            self._dense = np.empty((count, first.shape[1]), first.dtype)

    def add(self, start: int, block: Any) -> None:
        if self._dense is None:
            self._blocks.append(block)
        else:
            self._dense[start : start + len(block)] = block

    def whole(self) -> Any:
        if self._dense is not None or len(self._blocks) == 1:
            return self._blocks[0] if self._dense is None else self._dense
        if isinstance(self._blocks[0], list):
            return list(itertools.chain.from_iterable(self._blocks))
        return sparse.vstack(self._blocks, format="csr")


def engine_for(model: Model, n_rows: int, memory_budget: Any = None, devices: Any = None) -> Any:
    """Return the JAX engine for this call, or None to leave the work to NumPy."""
    most = model._scorer.numpy_rows
    if most == math.inf:
        memory.parse(memory_budget)
        return None if is_cpu(devices) else engines().Tiled.of(n_rows, memory_budget, devices)
    suits_numpy = n_rows <= most and memory_budget is None  # only JAX's tiles are sized to a budget
    if most >= 0 and is_cpu(devices) and (suits_numpy or not forks.jax_is_usable() or not _has_jax()):
        return None
    return engines().Tiled.of(n_rows, memory_budget, devices)


def traced_rows(model: Any, X: Any) -> Any:
    """Return X as a dense array, with the checks that are possible when it or the model is traced."""
    if model._features is not None or isinstance(model._model._scorer, SearchingScorer):
        raise InputError(
            "This model prepares its input or searches a tree on the host, which cannot be traced. "
            "Call it outside jit."
        )
    X = in_training_order(X, model.feature_names, "X")
    rows = traced.as_array(X) if is_traced(X) else traced.rows(X, model._model._scorer.dtype)
    check_shape(rows.shape, model._schema)
    return rows


def is_cpu(devices: Any) -> bool:
    """Return whether NumPy on this process's CPU would honour `devices`."""
    return devices is None or (isinstance(devices, str) and devices == "cpu")


@functools.cache
def _has_jax() -> bool:
    try:
        importlib.import_module("jax")
    except ImportError:
        return False
    return True


def engines() -> Any:
    """Return the module `jaxml.engines`, through which the prediction core reaches JAX."""
    if not _has_jax():
        raise InputError(f"This call needs JAX, for its devices or its kernel. {FULL_INSTALL}")
    import jaxml.engines

    return jaxml.engines
