"""Scores, labels and probabilities from any model."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from jaxml.data.checks import as_count, as_floats, require_concrete
from jaxml.data.names import by_label
from jaxml.errors import InputError, Option
from jaxml.model.model import Model, as_model
from jaxml.model.running import Finish, run
from jaxml.model.scorer import SearchingScorer
from jaxml.model.scores import Scores
from jaxml.runtime.arrays import namespace
from jaxml.runtime.pytrees import is_traced

# A search for a row's labels first finds this many.
_FIRST_SEARCHED = 128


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
    return run(model, X, lambda: Finish(lambda scores: (scores.values,)), memory_budget, devices)[0]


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

    return run(model, X, finish, memory_budget, devices)[0]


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
    return run(model, X, lambda: finish, memory_budget, devices)[0]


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

    return run(model, X, finish, memory_budget, devices)[0]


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

    scores, labels = run(as_model(model, "top_labels"), X, finish, memory_budget, devices)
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
