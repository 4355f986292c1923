"""A whole data set in one call."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from jaxml.data.checks import Matrix, as_count, as_dtype, as_features, as_weights, check_same_rows
from jaxml.data.labels import as_signs
from jaxml.data.names import column_names, in_training_order
from jaxml.elm.creation import init
from jaxml.elm.revision import merge
from jaxml.elm.streaming import known_rows, learn_checked
from jaxml.errors import InputError
from jaxml.model.stream import State
from jaxml.runtime import threads
from jaxml.runtime.devices import Device, local, resolve
from jaxml.runtime.processes import Processes, joint
from jaxml.runtime.threads import precision_scope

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
    """`init`, with the input scale taken from X, and then `update` with the rows in their order.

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
    """
    targets, key = resolve(devices), jax.random.key(as_count(seed, "seed"))
    check_same_rows(X, Y)
    for name, table in (("feature_names", X), ("label_names", Y)):
        if settings.get(name) is None:
            settings[name] = column_names(table)
    X = in_training_order(X, _as_tuple(settings["feature_names"]), "X")
    features = as_features(X, as_dtype(dtype))
    n_rows, n_features = features.shape
    if not n_rows:
        raise InputError("X has no rows. Pass at least one, or start an empty learner with elm.init.")
    signs = as_signs(in_training_order(Y, _as_tuple(settings["label_names"]), "Y"), n_rows)
    weights = known_rows(signs, as_weights(sample_weight, n_rows), settings.get("unknown") == "skip")
    if (
        settings.get("input_scale") is None
        and settings.get("sample") is None
        and settings.get("layer") != "paper"
    ):
        settings |= {"sample": features, "sample_weight": weights}
    state = init(key, n_features, signs.shape[1], dtype=dtype, devices=local(targets)[:1], **settings)
    if len(targets) == 1 or state.restore_every is not None:
        return learn_checked(state, features, signs, weights, keep_scores=False)[0]
    processes = Processes(targets)
    processes.require_same({"X": features, "Y": signs, "sample_weight": weights, "the settings": state})
    return _pooled(processes, _learn_shards(state, features, signs, weights, targets))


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
