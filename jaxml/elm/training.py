"""A whole data set in one call."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data import traced
from jaxml.data.checks import Matrix, as_count, as_dtype, as_features, as_weights, check_same_rows
from jaxml.data.labels import as_signs
from jaxml.data.names import column_names, in_training_order
from jaxml.elm.creation import init
from jaxml.elm.revision import merge
from jaxml.elm.streaming import known_rows, learn_checked, learn_traced, traced_block
from jaxml.errors import InputError
from jaxml.matrices.traced import TracedData
from jaxml.model.stream import State
from jaxml.runtime import threads
from jaxml.runtime.arrays import namespace
from jaxml.runtime.devices import Device, local, resolve
from jaxml.runtime.processes import Processes, joint
from jaxml.runtime.pytrees import is_traced
from jaxml.runtime.threads import precision_scope
from jaxml.solvers import rls

# The rows that each device learns between two chances for Ctrl-C.
_ROUND_ROWS = 16384


@joint
def train(
    X: Any,
    Y: Any,
    *,
    seed: int = 0,
    sample_weight: Any = None,
    dtype: Any = "float32",
    devices: Any = None,
    **settings: Any,
) -> State:
    """Return a stream learner that has learnt these rows in their order, with its input scale from X.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame of shape (rows, features)
        Unscaled features and sparse text need no preparation.
    Y : array, sparse matrix or DataFrame of shape (rows, labels)
        0/1, -1/+1 or boolean.
    seed : int
        The hidden layer is drawn from `jax.random.key(seed)`.
    sample_weight : array of shape (rows,), optional
    dtype : {"float32", "float64"}
    devices : {"cpu", "gpu"} or list of JAX devices, optional
        Each of several devices learns a share of the rows, and the results are merged. With forgetting
        only the first is used. After `jax.distributed.initialize`, pass `jax.devices()` and the same
        input in every process.
    **settings
        The other options of `init`, such as `n_hidden`, `ridge`, `threshold` and `min_labels`. With
        `input_scale`, `sample` or `layer="paper"`, no scale is taken from X.

    Returns
    -------
    State
        It can go on learning with `update`.

    Notes
    -----
    It works under `jit`, `vmap` and `grad`, with traced data, weights, `seed`, `ridge` and `input_scale`.
    Input that would be refused then gives NaN scores and a `skipped_blocks` of 1.

    Examples
    --------
    >>> state = elm.train(X, Y, n_hidden=500)
    >>> ensemble = jax.vmap(lambda seed: elm.train(X, Y, n_hidden=100, seed=seed))(jnp.arange(5))
    """
    seed = seed if is_traced(seed) else as_count(seed, "seed")
    check_same_rows(X, Y)
    for name, table in (("feature_names", X), ("label_names", Y)):
        if settings.get(name) is None:
            settings[name] = column_names(table)
    X = in_training_order(X, _as_tuple(settings["feature_names"]), "X")
    Y = in_training_order(Y, _as_tuple(settings["label_names"]), "Y")
    if is_traced(X, Y, seed, sample_weight, settings):
        traced.refuse(devices=devices)
        return _traced(jax.random.key(seed), TracedData.check(X, Y, sample_weight, as_dtype(dtype)), settings)
    with jax.core.eval_context():  # or the caller's jit would trace the new state
        return _eager(jax.random.key(seed), X, Y, sample_weight, dtype, devices, settings)


def _eager(
    key: Any, X: Any, Y: Any, sample_weight: Any, dtype: Any, devices: Any, settings: dict[str, Any]
) -> State:
    targets, features = resolve(devices), as_features(X, as_dtype(dtype))
    if not (n_rows := features.shape[0]):
        raise InputError("X has no rows. Pass at least one, or start an empty learner with elm.init.")
    signs = as_signs(Y, n_rows)
    weights = known_rows(signs, as_weights(sample_weight, n_rows), settings.get("unknown") == "skip")
    settings = _with_sample(settings, features, weights) | {
        "dtype": dtype,
        "devices": devices and local(targets)[:1],
    }
    state = init(key, features.shape[1], signs.shape[1], **settings)
    if len(targets) == 1 or state.restore_every is not None:
        return learn_checked(state, features, signs, weights, keep_scores=False, one_size=True)[0]
    processes = Processes(targets)
    processes.require_same({"X": features, "Y": signs, "sample_weight": weights, "the settings": state})
    return _pooled(processes, _learn_shards(state, features, signs, weights, targets))


def _with_sample(settings: dict[str, Any], X: Any, weights: Any) -> dict[str, Any]:
    is_scaled = any(settings.get(name) is not None for name in ("input_scale", "sample"))
    return (
        settings
        if is_scaled or settings.get("layer") == "paper"
        else settings | {"sample": X, "sample_weight": weights}
    )


def _traced(key: Any, data: TracedData, settings: dict[str, Any]) -> State:
    """The recursion is not differentiated. Its result gets the derivatives of the problem that it solves."""
    skips = settings.get("unknown") == "skip"
    counted = data.weights * data.signs.all(axis=1) if skips else data.weights
    state = init(
        key, data.X.shape[1], data.signs.shape[1], dtype=data.dtype, **_with_sample(settings, data.X, counted)
    )
    Y = namespace(data.signs).where(data.signs == 0, np.nan, data.signs)
    H, signs, weights = traced_block(state, data.X, Y, jnp.where(data.valid, data.weights, jnp.nan))
    learnt = learn_traced(*jax.lax.stop_gradient((state, H, signs, weights)))[0]._learnt
    if (period := state.restore_every) is not None:  # rows have faded up to the last whole period
        ages = len(H) // period * period - 1 - np.arange(len(H))
        weights *= (state._settings.forgetting**ages).astype(data.dtype)
    fit = rls.settled(learnt.regression)
    targets = jnp.pad(signs, ((0, 0), (0, fit.coef.shape[1] - signs.shape[1])), constant_values=-1)
    fit = rls.attached(fit, H, targets, weights, state._ridge)
    # A product, unlike a choice, makes the gradients NaN as well.
    fit = dataclasses.replace(fit, coef=fit.coef * jnp.where(learnt.skipped_blocks[0] > 0, jnp.nan, 1))
    threshold = learnt.threshold if state._settings.rule else state._learnt.threshold
    return state._having(dataclasses.replace(learnt, regression=fit, threshold=threshold))


def _as_tuple(names: Any) -> tuple[str, ...] | None:
    return None if names is None else tuple(map(str, names))


def _learn_shards(
    state: State, X: Matrix, signs: np.ndarray, weights: np.ndarray, targets: tuple[Device, ...]
) -> State:
    """The state of this process's rows. Each device has a run of them, in the order of the processes."""
    devices, earlier = local(targets), sum(device.process_index < jax.process_index() for device in targets)
    bounds = [len(signs) * (earlier + shard) // len(targets) for shard in range(len(devices) + 1)]
    with precision_scope(state._dtype):
        states = [jax.device_put(state, device) for device in devices]

    def learn(shard: int, _: Device) -> None:
        for start in range(bounds[shard], bounds[shard + 1], _ROUND_ROWS):
            threads.checkpoint()
            run = slice(start, min(start + _ROUND_ROWS, bounds[shard + 1]))
            rows = X[run], signs[run], weights[run]
            states[shard], _ = learn_checked(states[shard], *rows, keep_scores=False, first_row=start)

    threads.each(learn, range(len(devices)), devices)
    return functools.reduce(merge, states)


def _pooled(processes: Processes, mine: State) -> State:
    """Every process merges all of their states in one order, and so ends with the same one."""
    leaves, structure = jax.tree.flatten(mine._learnt)
    parts = (jax.tree.unflatten(structure, theirs) for theirs in processes.gather(leaves))
    return functools.reduce(merge, (dataclasses.replace(mine, _learnt=learnt) for learnt in parts))
