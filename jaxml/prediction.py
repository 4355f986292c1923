"""Scores, labels and probabilities from a model of any learner."""

from __future__ import annotations

import importlib
import inspect
import itertools
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.errors import InputError

# For each kind of model: the module and the name of its type, and the module that has its functions.
_KINDS = (
    ("jaxml.models.model", "KernelModel", "jaxml.models.model"),
    ("jaxml.elm", "State", "jaxml.elm"),
    ("jaxml.auto.model", "Model", "jaxml.auto.model"),
)


def decision_function(model: Any, X: Any, **options: Any) -> Any:
    """Raw scores, (rows, labels), on the scale of the model's learner.

    The options are those of `svm.decision_function` for a kernel model. A stream state takes none.
    """
    return _call("decision_function", model, X, options)


def predict(model: Any, X: Any, **options: Any) -> Any:
    """0/1 labels, (rows, labels), by the model's own rule.

    Every model takes `top_k`, `threshold` and `min_labels`. A kernel model takes all of `svm.predict`'s.
    """
    return _call("predict", model, X, options)


def predict_proba(model: Any, X: Any, **options: Any) -> Any:
    """Each label's probability, (rows, labels), from a calibrated model.

    The options are those of `decision_function`.
    """
    return _call("predict_proba", model, X, options)


def predict_tags(model: Any, X: Any, **options: Any) -> list[list[str]]:
    """The names of each row's labels, in the model's order. A label with no name is called by its number.

    The options are those of `predict`.
    """
    given = sparse.csr_array(predict(model, X, **options))
    names = np.array(label_names(model), object)[given.indices]
    return [names[start:end].tolist() for start, end in itertools.pairwise(given.indptr)]


def label_names(model: Any) -> tuple[str, ...]:
    _functions_of(model, "label_names")
    return model.label_names or tuple(map(str, range(model.n_labels)))


def _call(name: str, model: Any, X: Any, options: dict[str, Any]) -> Any:
    if (function := getattr(_functions_of(model, name), name, None)) is None:
        raise InputError("This model has no probabilities. Call decision_function, or use ridge.train.")
    if options and (idle := options.keys() - inspect.signature(function).parameters.keys()):
        raise InputError(f"{name} has no option {min(idle)} for this kind of model. Leave it out.")
    return function(model, X, **options)


def _functions_of(model: Any, name: str) -> Any:
    for home, kind, functions in _KINDS:
        if isinstance(model, getattr(importlib.import_module(home), kind)):
            return importlib.import_module(functions)
    remedy = (
        f"Call its own {name} method." if hasattr(model, name) else "Pass a trained model first, and then X."
    )
    raise InputError(f"model is a {type(model).__name__}. {remedy}")
