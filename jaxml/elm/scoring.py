"""Hidden outputs, scores and labels from a state."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from jaxml.elm.checks import working_dtype
from jaxml.model import prediction
from jaxml.model.random_layer import RandomLayer
from jaxml.model.stream import State


def hidden(state: State, X: Any) -> Any:
    """Return the hidden layer's output: the features of the ridge regression that the state solves.

    Parameters
    ----------
    state : State
    X : array, sparse matrix or DataFrame of shape (rows, features)

    Returns
    -------
    array of shape (rows, n_hidden)
        A NumPy array, or a JAX array under `jit`, `vmap` or `grad`.
    """
    dtype = working_dtype(state, traced=False)
    scorer = RandomLayer(state._layer, None, state.n_hidden, dtype.name)
    return prediction.decision_function(replace(state._model, _scorer=scorer), X)


def decision_function(
    state: State, X: Any, *, memory_budget: int | str | None = None, devices: Any = None
) -> Any:
    """Return raw scores, (rows, labels), which estimate +1 for a relevant label and -1 for another.

    This is `jaxml.decision_function`, whose options it takes.
    """
    working_dtype(state, traced=False)
    return prediction.decision_function(state, X, memory_budget=memory_budget, devices=devices)


def predict(
    state: State,
    X: Any,
    *,
    threshold: Any = None,
    min_labels: int | None = None,
    top_k: int | None = None,
    **options: Any,
) -> Any:
    """Return 0/1 labels, (rows, labels): those whose scores reach the state's threshold.

    This is `jaxml.predict`, and it takes all of that function's options.
    """
    working_dtype(state, traced=False)
    return prediction.predict(state, X, threshold=threshold, min_labels=min_labels, top_k=top_k, **options)
