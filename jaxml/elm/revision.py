"""New states from old ones, with no second pass over the rows: more labels, a merger, another ridge."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxml.data.checks import as_floats
from jaxml.elm.checks import working_dtype
from jaxml.elm.creation import as_ridge
from jaxml.elm.pieces import device_of, eager
from jaxml.errors import InputError
from jaxml.model.random_layer import Regression
from jaxml.model.stream import State, columns_for
from jaxml.runtime import compiled
from jaxml.runtime.pytrees import is_traced
from jaxml.solvers import rls, rls_algebra
from jaxml.streams import monitor
from jaxml.streams.counters import as_counter, as_sum, read_sum
from jaxml.streams.inputs import with_more_labels
from jaxml.streams.threshold import best_threshold

# Lowering the ridge by some factor multiplies the fit's rounding error by it. Eps may grow to this.
_LOWERING_ERROR = 2e-5
# The default candidates: half-octave steps from 1/64 to 1024 times the present ridge.
_RIDGE_FACTORS = 2.0 ** (np.arange(-12, 21) / 2)

_shift_ridge = compiled.jit(rls.shift_ridge)
_best_threshold = compiled.jit(best_threshold, static_argnums=1)


def add_labels(state: State, count: int, *, names: Sequence[str] | None = None) -> State:
    """Append labels, as if they had been irrelevant to every row so far. Other scores do not change.

    Parameters
    ----------
    state : State
    count : int
    names : sequence of str, optional
        The new labels' names. Needed if, and only if, the others have names.

    Returns
    -------
    State

    Examples
    --------
    >>> state = elm.train(X, Y)
    >>> state = elm.add_labels(state, 1)
    """
    _concrete_dtype(state, "add_labels")
    state = with_more_labels(state, count, names)
    fit = state._learnt.regression
    if missing := columns_for(state.n_labels) - fit.coef.shape[1]:
        names = "coef", "carry", "errors"
        wider: Any = {name: np.pad(getattr(fit, name), ((0, 0), (0, missing)), mode="edge") for name in names}
        return _revised(state, regression=dataclasses.replace(fit, **wider))
    return state


def add_features(state: State, weights: np.ndarray) -> State:
    """Append features with these input weights, as if they had been 0 so far. For layers with no `sample`."""
    joined: Any = np.concatenate([np.asarray(state._layer.weights), weights.astype(state._dtype)])
    schema = dataclasses.replace(state._schema, n_features=len(joined))
    layer = dataclasses.replace(state._layer, weights=joined)
    return _revised(dataclasses.replace(state, _layer=layer, _schema=schema))


def merge(a: State, b: State) -> State:
    """Return the state that has learnt the rows of both, with the ridge counted once.

    Parameters
    ----------
    a, b : State
        Learnt on separate rows from the same `init`, without forgetting. Rows that both have seen count
        twice. The rows of `b` count as the later ones.

    Returns
    -------
    State
        On the device of `a`.

    Examples
    --------
    >>> start = elm.init(jax.random.key(0), X.shape[1], Y.shape[1])
    >>> state = elm.merge(elm.update(start, X, Y), elm.update(start, X_new, Y_new))
    """
    dtype = _concrete_dtype(a, "merge")
    _concrete_dtype(b, "merge")
    _check_mergeable(a, b)
    one, two = jax.device_get((a._learnt, b._learnt))
    histogram = as_sum(read_sum(one.histogram) + read_sum(two.histogram), dtype)
    later = two.recent[max(0, len(two.recent) - b.rows_seen) :]
    with eager(np.float64), jax.default_device(device_of(a._layer)):
        rule = a._settings.rule
        return _revised(
            a,
            regression=_cast(
                rls_algebra.join(_cast(one.regression), _cast(two.regression), float(np.asarray(a._ridge))),
                dtype,
            ),
            threshold=one.threshold if rule is None else _best_threshold(histogram[0], rule),
            histogram=histogram,
            totals=as_sum(read_sum(one.totals) + read_sum(two.totals), dtype),
            recent=np.concatenate([one.recent, later])[len(later) :],
            rows_seen=as_counter(a.rows_seen + b.rows_seen),
            skipped_blocks=as_counter(a.skipped_blocks + b.skipped_blocks),
            ridge_floor=np.maximum(one.ridge_floor, two.ridge_floor),
        )


def _check_mergeable(a: State, b: State) -> None:
    _refuse_forgetting(a, "merge")
    _refuse_forgetting(b, "merge")
    if (a.n_labels, a.label_names) != (b.n_labels, b.label_names):
        raise InputError(
            f"The states have different labels ({a.n_labels} and {b.n_labels} of them). "
            "Give both the same labels in the same order, with elm.add_labels."
        )
    if a.ridge != b.ridge:
        raise InputError(f"The ridges are {a.ridge:g} and {b.ridge:g}. Make them equal with elm.with_ridge.")
    structures: Any = jax.tree.structure(a), jax.tree.structure(b)
    same_settings = structures[0] == structures[1] and (
        a._settings.rule is not None or a.threshold == b.threshold
    )
    same_settings &= a._learnt.recent.shape == b._learnt.recent.shape
    if not same_settings or not jax.tree.all(jax.tree.map(np.array_equal, a._layer, b._layer)):
        raise InputError(
            "The states have different hidden layers or settings. Start both from one elm.init and feed them "
            "with elm.update; elm.train takes the input scale from its own rows."
        )


def with_ridge(state: State, ridge: float) -> State:
    """Return the state as if it had always had this ridge. Its threshold and metrics are kept.

    Parameters
    ----------
    state : State
    ridge : float
        In float32 it can fall to about 1/170 of the largest that the state has had.

    Returns
    -------
    State

    Examples
    --------
    >>> state = elm.with_ridge(elm.train(X, Y), 2.0)
    """
    dtype = _concrete_dtype(state, "with_ridge")
    new, floor = np.asarray(as_ridge(ridge, dtype), dtype), _ridge_floor(state)
    if new < floor:
        raise _too_low(state, float(new), floor)
    with eager(np.float64), jax.default_device(device_of(state._layer)):
        fit = _shift_ridge(_cast(state._learnt.regression), float(new) - float(np.asarray(state._ridge)))
        changed = dataclasses.replace(state, _ridge=new)  # type: ignore[arg-type]
        return _revised(changed, regression=_cast(fit, dtype), ridge_floor=np.asarray(floor, dtype))


def choose_ridge(state: State, *, candidates: Any = None) -> State:
    """Return the state with the ridge of least generalised cross-validation error on the rows so far.

    Parameters
    ----------
    state : State
        Learnt without forgetting.
    candidates : sequence of float, optional
        By default, half-octave steps from 1/64 to 1024 times the present ridge.

    Returns
    -------
    State
        As from `with_ridge`. Its `ridge` is the choice.

    Examples
    --------
    >>> elm.choose_ridge(elm.train(X, Y)).ridge
    """
    dtype = _concrete_dtype(state, "choose_ridge")
    _refuse_forgetting(state, "choose_ridge")
    total = dict(zip(monitor.TOTALS, read_sum(state._learnt.totals).tolist(), strict=True))
    if total["rows"] < 2:
        raise InputError("A ridge cannot be chosen from fewer than 2 rows. Call elm.update first.")
    floor = _ridge_floor(state)
    if candidates is None:
        ridges = np.maximum(state.ridge * _RIDGE_FACTORS, floor)
    else:
        ridges = np.array([as_ridge(value, dtype) for value in as_floats(candidates, "candidates").ravel()])
        if not len(ridges):
            raise InputError("candidates is empty. Pass at least one ridge.")
        if ridges.min() < floor:
            raise _too_low(state, ridges.min(), floor)
    fit = _cast(state._learnt.regression)
    with eager(np.float64), jax.default_device(device_of(state._layer)):
        errors = rls_algebra.generalised_cross_validation(
            fit.root,
            fit.coef[:, : state.n_labels],
            float(np.asarray(state._ridge)),
            ridges,
            total["rows"],
            total["weight"] * state.n_labels,
        )
    return with_ridge(state, ridges[np.argmin(np.asarray(errors))])


def _ridge_floor(state: State) -> float:
    share = np.finfo(state._dtype).eps / _LOWERING_ERROR
    return float(np.maximum(np.asarray(state._learnt.ridge_floor), np.asarray(state._ridge) * share))


def _too_low(state: State, ridge: float, floor: float) -> InputError:
    return InputError(
        f"This {state._dtype} state is not precise enough to move to ridge {ridge:g}. "
        f"Pass at least {1.1 * floor:.2g}, or learn the rows again from a smaller ridge or in float64."
    )


def _refuse_forgetting(state: State, name: str) -> None:
    if state.restore_every is not None:
        raise InputError(f"elm.{name} needs rows that have not faded. Learn them with forgetting=1.")


def _concrete_dtype(state: State, name: str) -> np.dtype:
    if is_traced(state):
        raise InputError(f"elm.{name} cannot be traced. Call it outside jit.")
    return working_dtype(state, traced=False)


def _cast(fit: Regression, dtype: Any = np.float64) -> Regression:
    """A settled copy on the host. These operations are rare, so they run in float64 for every state."""
    host = jax.tree.map(lambda part: np.asarray(part).astype(np.float64), fit)
    root, coef = host.root - host.gains.T @ host.shrinks, host.coef + host.gains.T @ host.errors + host.carry
    return rls.fit_of(root.astype(dtype), coef.astype(dtype))


def _revised(state: State, **learnt: Any) -> State:
    state = dataclasses.replace(state, _learnt=dataclasses.replace(state._learnt, **learnt))
    device, is_pinned = device_of(state._layer), getattr(state._layer.bias, "committed", False)
    with eager(np.float64), jax.default_device(device):
        return jax.device_put(state, device if is_pinned else None)
