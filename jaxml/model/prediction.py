"""Scores, labels and probabilities from any model, through one loop over blocks of rows."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from jaxml.data import traced
from jaxml.data.checks import as_count, as_floats, require_concrete
from jaxml.data.conform import check_shape
from jaxml.data.names import by_label, in_training_order
from jaxml.data.table import Table
from jaxml.errors import FULL_INSTALL, InputError, Option, counting_rows_from
from jaxml.model.model import Model, as_model
from jaxml.model.scorer import SearchingScorer
from jaxml.model.scores import Scores
from jaxml.runtime import forks, memory
from jaxml.runtime.arrays import namespace
from jaxml.runtime.pytrees import is_traced


class Finish(NamedTuple):
    """Turns the scores of a block into its part of the result: matrices with a line for each row."""

    parts: Callable[[Scores], tuple[Any, ...]]
    best: int | None = None  # how many of each row's best labels are enough, if not all are needed
    labels: Callable[[Scores], Any] | None = None  # shows whether they were enough


# A search for a row's labels first finds this many.
_FIRST_SEARCHED = 128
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


def decision_function(
    model: Any, X: Any, *, memory_budget: int | str | None = None, devices: Any = None
) -> Any:
    """Return raw scores, (rows, labels), on the scale of the model's learner.

    Parameters
    ----------
    model : a model of any learner, or an elm.State
    X : rows like the training rows
        Under the caller's `jit`, `vmap` or `grad`, a sparse X is made dense, and a traced X is checked only
        for its shape.
    memory_budget : bytes, or a size such as "2GiB"
        The most that the call allocates on each device, not counting its result.
    devices : "cpu", "gpu" or a list of JAX devices
        By default NumPy scores a few rows, and JAX's default device scores more.

    Returns
    -------
    A NumPy array of the model's dtype, or a JAX array under tracing.

    Examples
    --------
    >>> scores = jaxml.decision_function(model, X)
    """
    model = as_model(model, "decision_function")
    return _run(model, X, lambda: Finish(lambda scores: (scores.values,)), memory_budget, devices)[0]


def predict(
    model: Any,
    X: Any,
    *,
    min_labels: int | None = None,
    top_k: int | None = None,
    threshold: Any = None,
    sparse_output: bool = False,
    memory_budget: int | str | None = None,
    devices: Any = None,
) -> Any:
    """Return 0/1 labels, (rows, labels), by the model's own rule.

    Parameters
    ----------
    model, X, memory_budget, devices
        As in `decision_function`.
    min_labels : int, optional
        Adds a row's best labels until it has this many. By default the model's setting.
    top_k : int, optional
        Predicts exactly the k best labels instead. Ties go to the earlier label.
    threshold : number or (labels,) array, optional
        Replaces the model's rule. For a model of `fit` it is a probability, from 0 to 1, and for any other
        model a score. A Series is matched to the labels by its index.
    sparse_output : bool
        Returns a CSR array. With very many labels, the result is then never held dense.

    Examples
    --------
    >>> Y = jaxml.predict(model, X, top_k=3, sparse_output=True)
    """
    model = as_model(model, "predict")
    if sparse_output and is_traced(model, X, threshold):
        raise InputError(
            "A sparse result cannot be traced. Call this outside jit, or leave sparse_output out."
        )
    if is_traced(threshold):
        scores = decision_function(model, X, memory_budget=memory_budget, devices=devices)
        return labelling(model, threshold, min_labels, top_k)(Scores(namespace(threshold).asarray(scores)))

    def finish() -> Finish:
        labels = labelling(model, threshold, min_labels, top_k)
        whole = Scores.as_sparse if sparse_output else Scores.as_dense
        best = first_searched(model, min_labels, top_k)
        return Finish(
            lambda scores: (_with_parents(model, whole(scores, labels(scores), model.n_labels)),),
            best,
            labels,
        )

    return _run(model, X, finish, memory_budget, devices)[0]


def predict_proba(model: Any, X: Any, *, memory_budget: int | str | None = None, devices: Any = None) -> Any:
    """Return each label's probability, (rows, labels), from a model of `fit`, kernel ridge or `svm.tune`.

    A label's probability rises with its score. `predict` uses the thresholds that suit the model's metric,
    and those need not lie at a probability of 0.5. The parameters are those of `decision_function`.

    Examples
    --------
    >>> probabilities = jaxml.predict_proba(jaxml.fit(X, Y), X_new)
    """
    model = as_model(model, "predict_proba")
    _require_calibration(model)
    finish = Finish(lambda scores: (model._rule.probabilities(scores.values),))
    return _run(model, X, lambda: finish, memory_budget, devices)[0]


def predict_tags(
    model: Any,
    X: Any,
    *,
    probabilities: bool = False,
    min_labels: int | None = None,
    top_k: int | None = None,
    threshold: Any = None,
    memory_budget: int | str | None = None,
    devices: Any = None,
) -> list[Any]:
    """Return the names of each row's labels, in the model's order.

    Parameters
    ----------
    model, X, min_labels, top_k, threshold, memory_budget, devices
        As in `predict`. A label without a name is called by its position.
    probabilities : bool
        Returns for each row a dict from its labels to their probabilities, the likeliest first.

    Examples
    --------
    >>> model = jaxml.fit("tickets.csv", "tags")
    >>> jaxml.predict_tags(model, ["I was charged twice"])
    [['billing', 'refund']]
    >>> jaxml.predict_tags(model, ["I was charged twice"], probabilities=True)
    [{'billing': 0.93, 'refund': 0.61}]
    """
    require_concrete(X=X, threshold=threshold)
    model = as_model(model, "predict_tags")
    if probabilities:
        _require_calibration(model)

    def finish() -> Finish:
        labels = labelling(model, threshold, min_labels, top_k)
        best = first_searched(model, min_labels, top_k)
        return Finish(lambda scores: (_tags(model, scores, labels(scores), probabilities),), best, labels)

    return _run(model, X, finish, memory_budget, devices)[0]


def _tags(model: Model, scores: Scores, predicted: np.ndarray, probabilities: bool) -> list[Any]:
    rows, places = np.nonzero(predicted)
    labels = places if scores.labels is None else scores.labels[rows, places]
    chances = model._rule.probabilities_of(scores)[rows, places] if probabilities else np.zeros(len(rows))
    found, names = [dict[int, float]() for _ in predicted], model._names
    for row, label, chance in zip(rows.tolist(), labels.tolist(), chances.tolist(), strict=True):
        found[row][label] = chance
    if scores.labels is not None and model._rule.hierarchy:
        found = list(map(model._rule.hierarchy.with_parents, found))
    if probabilities:
        return [{names[j]: own[j] for j in sorted(own, key=own.__getitem__, reverse=True)} for own in found]
    return [[names[j] for j in sorted(own)] for own in found]


def _require_calibration(model: Model) -> None:
    model._require_rule()
    if model._rule.calibration is None:
        raise InputError(
            "This model is not calibrated, so it has scores but no probabilities. Call decision_function, "
            "or train with jaxml.fit, ridge.train or svm.tune. To keep an SVM's settings, pass svm.tune "
            "one value each for gamma, C and class_weight."
        )


def first_searched(model: Model, min_labels: int | None, top_k: int | None) -> int:
    """Return how many of each row's best labels to search for at first."""
    least = model._rule.min_labels if min_labels is None else min_labels
    return max(_FIRST_SEARCHED, (top_k or least) + 1)


def searched_next(model: Model, scores: Scores, labels: Callable[[Scores], Any] | None) -> int | None:
    """Return how many labels to search for again, if a row has even the last of these."""
    count = scores.values.shape[1]
    return 4 * count if labels and count < model.n_labels and labels(scores)[:, -1].any() else None


def top_labels(
    model: Any, X: Any, *, k: int = 5, memory_budget: int | str | None = None, devices: Any = None
) -> tuple[Any, Any]:
    """Return each row's k best labels and their scores, without holding the scores of all rows.

    Parameters
    ----------
    model, X, memory_budget, devices
        As in `decision_function`.
    k : int
        How many labels to return for each row. A model with fewer labels returns all of them.

    Returns
    -------
    labels : (rows, k) int32 array
        Positions in `model.label_names`, best first. Ties go to the earlier label.
    scores : (rows, k) array
        Their scores, as from `decision_function`. A label tree finds them by a beam search, which may miss a
        label, and a model of `fit` with several trees gives a label a lower score if one of them misses it.

    Examples
    --------
    >>> labels, scores = jaxml.top_labels(model, X, k=3)
    """

    def finish() -> Finish:
        count = as_count(k, "k", at_least=1)
        return Finish(lambda scores: scores.top(count), count)

    scores, labels = _run(as_model(model, "top_labels"), X, finish, memory_budget, devices)
    return labels, scores


def labelling(
    model: Model, threshold: Any = None, min_labels: Any = None, top_k: Any = None
) -> Callable[[Scores], Any]:
    """Check `predict`'s options, and return the function that gives 0 or 1 for each of some scores."""
    if top_k is not None and (threshold is not None or min_labels is not None):
        raise InputError(
            *(Option("top_k"), " replaces ", Option("threshold"), " and ", Option("min_labels")),
            ". Pass either it or those.",
        )
    if threshold is None and top_k is None:
        model._require_rule()
    threshold = None if threshold is None else _as_thresholds(threshold, model)
    return functools.partial(
        model._rule.labels_of,
        threshold=None if model._threshold_is_probability else threshold,
        probability=threshold if model._threshold_is_probability else None,
        min_labels=None if min_labels is None else as_count(min_labels, "min_labels"),
        top_k=None if top_k is None else as_count(top_k, "top_k", at_least=1),
    )


def _with_parents(model: Model, labels: Any) -> Any:
    """Add the parents that a search has not reached."""
    hierarchy = model._rule.hierarchy
    if not (hierarchy and isinstance(model._scorer, SearchingScorer)):
        return labels
    return hierarchy.closed(labels) if sparse.issparse(labels) else hierarchy.labels(labels)


def _as_thresholds(threshold: Any, model: Model) -> Any:
    if not (abstract := is_traced(threshold)):
        threshold = as_floats(
            by_label(threshold, model.label_names, model.n_labels, "threshold"), "threshold"
        )
    if threshold.shape not in ((), (model.n_labels,)):
        raise InputError(
            Option("threshold"),
            f" has shape {threshold.shape}. Pass one number, or {model.n_labels}: one per label.",
        )
    if not abstract and np.isnan(threshold).any():
        raise InputError(Option("threshold"), " is NaN. Pass a number.")
    if not abstract and model._threshold_is_probability and ((threshold < 0) | (threshold > 1)).any():
        raise _no_probability(threshold)
    return threshold


def _no_probability(threshold: np.ndarray) -> InputError:
    value = float(threshold[(threshold < 0) | (threshold > 1)][0])
    remedy = f"A score (a logit) of {value:g} is the probability {expit(value):.6g}."
    if threshold.ndim:
        remedy += " Convert scores with scipy.special.expit."
    elif 1 < value <= 100:
        remedy += f" For {value:g}%, pass {value / 100:g}."
    return InputError(
        Option("threshold"),
        f" {'holds' if threshold.ndim else 'is'} {value:g}, but for a model of fit it is a probability, "
        f"from 0 to 1. {remedy}",
    )


def _run(model: Model, X: Any, finishing: Callable[[], Finish], memory_budget: Any, devices: Any) -> Any:
    """`finishing` checks the caller's options, which must fail in all processes of `devices` together."""
    if is_traced(model, X):
        finish, engine = finishing(), engines().Traced()
        scores = engines().shard_by_shard(
            lambda scorer, rows: scorer.scores(rows, engine=engine), model._scorer, traced_rows(model, X)
        )
        return finish.parts(Scores(scores))

    if model._is_batch:
        raise InputError("This is a batch of models, as from vmap. Predict with it under jax.vmap too.")

    def run(devices: Any) -> Any:
        finish, table = finishing(), model._table(X, model._scorer.dtype)
        return _in_blocks(
            model, table, finish, memory_budget, engine_for(model, len(table), memory_budget, devices)
        )

    return run(devices) if is_cpu(devices) else engines().joint(run)(devices=devices)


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
