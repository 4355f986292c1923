"""Hidden outputs, scores and labels from a state."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.data.names import by_label, in_training_order
from jaxml.elm import feeding
from jaxml.elm.layer import Layer, Projected, activate, prepare_traced
from jaxml.elm.state import State, working_dtype
from jaxml.errors import InputError
from jaxml.runtime import compiled, memory
from jaxml.runtime.pytrees import is_traced
from jaxml.selection.rule import decide
from jaxml.solvers.rls import Fit, dot

if TYPE_CHECKING:
    from jaxtyping import Array


def hidden(state: State, X: Any) -> Any:
    """The hidden layer's output: the features of the ridge regression that the state solves.

    Parameters
    ----------
    state : State
    X : array, sparse matrix or DataFrame of shape (rows, features)

    Returns
    -------
    array of shape (rows, n_hidden)
        A NumPy array, or a JAX array under `jit`, `vmap` or `grad`.
    """
    return _evaluate(state, X, scores=False)


def decision_function(state: State, X: Any) -> Any:
    """Raw scores, which estimate +1 for a relevant label and -1 for an irrelevant one.

    Parameters
    ----------
    state : State
    X : array, sparse matrix or DataFrame of shape (rows, features)

    Returns
    -------
    array of shape (rows, labels)
        A NumPy array, or a JAX array under `jit`, `vmap` or `grad`.
    """
    return _evaluate(state, X, scores=True)


def predict(
    state: State, X: Any, *, threshold: Any = None, min_labels: int | None = None, top_k: int | None = None
) -> Any:
    """The labels whose scores reach the threshold.

    Parameters
    ----------
    state : State
    X : array, sparse matrix or DataFrame of shape (rows, features)
    threshold : float or array of shape (labels,), optional
        Replaces the state's threshold.
    min_labels : int, optional
        Replaces the state's: the best labels are added until a row has this many.
    top_k : int, optional
        Give exactly the best k labels instead.

    Returns
    -------
    array of shape (rows, labels)
        0 or 1, as int32.
    """

    def labels(scores: Any) -> Any:
        cuts = by_label(threshold, state.label_names, state.n_labels, "threshold")
        stored = state._learnt.threshold, state._settings.min_labels
        return decide(scores, *stored, threshold=cuts, min_labels=min_labels, top_k=top_k)

    if is_traced(threshold):
        return labels(jnp.asarray(decision_function(state, X)))
    return _evaluate(state, X, scores=True, then=labels)


@compiled.jit
def forward(layer: Layer, fit: Fit | None, rows: Array | Projected) -> Array:
    """Scores for prepared rows, or their hidden output without a `fit`."""
    H = activate(layer, rows)
    return H if fit is None else dot(H, fit.coef) + dot(dot(H, fit.gains.T), fit.errors)


def traced_rows(state: State, X: Any) -> Array:
    """X as a JAX array of the right shape, when it or the state is traced."""
    if sparse.issparse(X):
        raise InputError("X is sparse, which cannot be traced. Pass a dense array, or call this outside jit.")
    X = jnp.asarray(in_training_order(X, state.feature_names, "X"))
    state._schema.check_traced(X)
    return X


def _evaluate(state: State, X: Any, *, scores: bool, then: Callable[[Any], Any] = lambda made: made) -> Any:
    """`then` is applied piece by piece, so that only its result is held whole."""
    traced = is_traced(state, X)
    dtype, layer = working_dtype(state, traced), state._layer
    fit, width = (state._learnt.fit, state.n_labels) if scores else (None, state.n_hidden)
    if traced:
        return then(forward(layer, fit, prepare_traced(layer, traced_rows(state, X)))[:, :width])
    features, layout = state._schema.features(X, dtype, in_blocks=True), feeding.layout_of(layer)
    memory.require_result(features.shape[0], width, dtype)
    result = np.empty((features.shape[0], width), then(np.zeros((0, width), dtype)).dtype)
    with feeding.eager(dtype):
        for run, size in feeding.pieces(len(result), layout):
            made = np.asarray(forward(layer, fit, feeding.prepare(layer, features[run], size)))
            if not np.isfinite(made := made[: run.stop - run.start, :width]).all():
                row = run.start + np.argwhere(~np.isfinite(made))[0, 0]
                raise InputError(
                    f"Row {row} of X overflows {dtype} in the hidden layer. Scale it as in training."
                )
            result[run] = then(made)
    return result
