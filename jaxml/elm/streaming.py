"""Learning from rows as they arrive."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxml.data import traced
from jaxml.data.checks import Matrix, as_weights, check_same_rows
from jaxml.data.labels import as_signs
from jaxml.data.names import in_training_order
from jaxml.elm import one_row, pieces, step
from jaxml.elm.checks import smallest_ridge, working_dtype
from jaxml.elm.layer import prepare_traced
from jaxml.elm.revision import add_labels
from jaxml.errors import Advice, Cell, InputError, Option, Part
from jaxml.model.random_layer import Projected
from jaxml.model.running import traced_rows
from jaxml.model.stream import State
from jaxml.runtime import compiled
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import resolve
from jaxml.runtime.pytrees import is_traced
from jaxml.runtime.transforms import replicated
from jaxml.streams.inputs import check_label_shape, match_labels, packed_labels


def update(state: State, X: Any, Y: Any, *, sample_weight: Any = None) -> State:
    """Return the state after these rows, of which there may be any number.

    The result is the ridge solution for all rows so far, however they were cut into blocks. Under `jit`
    only shapes are checked: a block that would be refused changes nothing but `state.skipped_blocks`.

    Parameters
    ----------
    state : State
        It stays usable.
    X : array, sparse matrix or DataFrame of shape (rows, features)
    Y : array, sparse matrix or DataFrame of shape (rows, labels)
        0/1, -1/+1 or boolean. If the labels have names, a DataFrame's new columns become new labels.
    sample_weight : array of shape (rows,), optional
        A weight of 2 counts a row twice, in the fit, the threshold and the running metrics.

    Returns
    -------
    State

    Examples
    --------
    >>> state = elm.update(elm.train(X, Y), X_new, Y_new)
    """
    return _advance(state, X, Y, sample_weight, keep_scores=False)[0]


def prequential(state: State, X: Any, Y: Any, *, sample_weight: Any = None) -> tuple[State, Any]:
    """Return what `update` does, and each row's scores from exactly the rows before it.

    Returns
    -------
    state : State
        The same as from `update`. `running_metrics` reads its metrics.
    scores : array of shape (rows, labels)
        Each row's scores from exactly the rows before it. NaN for a block that is skipped under `jit`.

    Examples
    --------
    >>> state, scores = elm.prequential(elm.train(X, Y), X_new, Y_new)
    """
    return _advance(state, X, Y, sample_weight, keep_scores=True)


def _advance(state: State, X: Any, Y: Any, sample_weight: Any, *, keep_scores: bool) -> tuple[State, Any]:
    abstract = is_traced(state, X, Y, sample_weight)
    dtype = working_dtype(state, abstract)
    if abstract:
        return _advance_traced(state, X, Y, sample_weight)
    if sample_weight is None and (result := one_row.learn_if_plain(state, X, Y)):
        return result
    check_same_rows(X, Y)
    features = state._matrix(X, dtype)
    state, Y = match_labels(state, Y, add_labels)
    signs = as_signs(Y, features.shape[0])
    check_label_shape(state, signs.shape, len(signs))
    weights = known_rows(signs, as_weights(sample_weight, len(signs)), state._skips_unknown)
    return learn_checked(state, features, signs, weights, keep_scores=keep_scores)


@compiled.phase("elm_update")
def learn_checked(
    state: State,
    X: Matrix,
    signs: np.ndarray,
    weights: np.ndarray,
    *,
    keep_scores: bool,
    first_row: int = 0,
    one_size: bool = False,
) -> tuple[State, np.ndarray]:
    """Learn input that has passed the host's checks. `first_row` numbers the rows in an error."""
    layer, learnt, n_labels = state._layer, state._learnt, state._n_labels
    layout, dtype = pieces.layout_of(layer), layer.bias.dtype
    scores = np.empty((len(signs) if keep_scores else 0, n_labels), dtype)
    with pieces.eager(dtype):
        for run, size in pieces.split(len(signs), layout, one_size=one_size):
            rows = pieces.prepare(layer, X[run], size)
            labels = packed_labels(
                signs[run], weights[run], (size, learnt.regression.coef.shape[1] + 1), dtype
            )
            # Each waits for its scores, which keeps a long input from queueing up and lets Ctrl-C in.
            if size == 1 and state.restore_every is None:
                projected = isinstance(rows, Projected)
                packed = np.append(rows.values if projected else rows, labels)
                learnt, made = one_row.learn(state, learnt, packed, projected=projected)
            else:
                learnt, made = step.learn_concrete(state, learnt, rows, labels, layout)
            if np.isnan(made[0, 0]):
                needed = smallest_ridge(layer.activate(rows), labels[:, -1])
                raise _beyond_precision(state, np.asarray(needed), first_row + run.start)
            if keep_scores:
                scores[run] = made[: run.stop - run.start, :n_labels]
    return state._having(learnt), scores


def _beyond_precision(state: State, needed: np.ndarray, first_row: int) -> InputError:
    row = int(needed.argmax())
    remedies: list[Part] = [
        Advice("(see input_scale and sample in elm.init) or the weights", "(see --scale)")
    ]
    if np.isfinite(needed[row]):
        remedies += [", or use a ", Option("ridge"), f" of at least {1.1 * float(needed[row]):.2g}"]
    if state._dtype == "float32":
        remedies += [", or pass ", Option("dtype", "float64")]
    return InputError(
        Cell("X", first_row + row),
        f" is too large to learn accurately in {state._dtype} with ridge "
        f"{state.ridge:g}, so nothing was learnt. Either scale the features ",
        *remedies,
        ".",
    )


def known_rows(signs: np.ndarray, weights: np.ndarray, skip: bool) -> np.ndarray:
    """Return the weights with 0 for each row that has an unknown label, if such rows are skipped."""
    if signs.all():
        return weights
    if skip:
        return weights * signs.all(axis=1)
    row, column = np.argwhere(signs == 0)[0]
    raise InputError(
        Cell("Y", int(row), int(column)),
        " is NaN, and a stream's labels must all learn from the same rows. Fill it in, or ",
        Advice('start the learner with unknown="skip" to', "start from a state of train --elm, which can"),
        " leave such rows out.",
    )


def _advance_traced(state: State, X: Any, Y: Any, sample_weight: Any) -> tuple[State, Any]:
    H, signs, weights = traced_block(state, X, Y, sample_weight)
    return learn_traced(state, H, signs, weights) if len(H) else (state, signs)


def traced_block(state: State, X: Any, Y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return a block's hidden output, signs and weights. A weight of NaN makes the step skip the block."""
    X, dtype = replicated(traced_rows(state, X)), state._dtype
    Y = in_training_order(Y, state.label_names, "Y")
    check_label_shape(state, np.shape(Y), len(X))
    (signs, has_labels), (weights, has_weights) = traced.signs(Y), traced.weights(sample_weight, len(X))
    signs, weights = replicated(signs), replicated(weights)
    weights = jnp.where(signs.all(axis=1), weights, 0 if state._skips_unknown else jnp.nan)
    # X is tested here, since a bounded activation would hide an infinity.
    weights = jnp.where(has_labels & has_weights & jnp.isfinite(X).all(), weights, jnp.nan)
    H = state._layer.activate(prepare_traced(state._layer, X))
    return H, jnp.where(signs > 0, 1, -1).astype(dtype), weights.astype(dtype)


def learn_traced(state: State, H: Any, signs: Any, weights: Any) -> tuple[State, Any]:
    spare = state._learnt.regression.coef.shape[1] - state._n_labels
    labels = jnp.concatenate([jnp.pad(signs, ((0, 0), (0, spare))), weights[:, None]], axis=1)
    layout = Backend.layout_of(resolve()[0])
    learnt, scores = step.learn(state._ridge, state._learnt, H, labels, state._settings, layout)
    return state._having(learnt), scores[:, : state._n_labels]
