"""A new state: settings are checked here, once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxml.data import traced
from jaxml.data.checks import as_count, as_dtype, as_features, as_number
from jaxml.data.conform import check_shape
from jaxml.data.names import column_names, in_training_order
from jaxml.data.schema import Schema
from jaxml.elm import scaling
from jaxml.elm.checks import restoring_period
from jaxml.elm.layer import draw
from jaxml.errors import InputError, Message, Option
from jaxml.model.random_layer import ACTIVATIONS
from jaxml.model.stream import RULES, Learnt, Settings, State, columns_for
from jaxml.runtime import compiled, memory
from jaxml.runtime.arrays import namespace
from jaxml.runtime.devices import local, resolve
from jaxml.runtime.pytrees import is_traced
from jaxml.runtime.threads import precision_scope
from jaxml.solvers.rls import fit_of
from jaxml.streams.counters import as_counter
from jaxml.streams.inputs import as_choice, as_names
from jaxml.streams.tracking import untracked

# Below this a state remembers about two rows, and the caller more likely meant 1 minus the value.
_LEAST_FORGETTING = 0.5


def init(
    key: Any,
    n_features: int,
    n_labels: int,
    *,
    n_hidden: int = 1000,
    ridge: float = 0.5,
    activation: str = "relu",
    layer: str = "normal",
    input_scale: Any = None,
    sample: Any = None,
    sample_weight: Any = None,
    forgetting: float = 1.0,
    threshold: str | float = "micro_f1",
    min_labels: int = 0,
    unknown: str = "refuse",
    window: int = 1000,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
    dtype: Any = "float32",
    devices: Any = None,
) -> State:
    """Return a stream learner that has seen no rows.

    Parameters
    ----------
    key : JAX random key
        Draws the hidden layer.
    n_features, n_labels : int
        More labels can follow: see `add_labels`.
    n_hidden : int
        Hidden units. Memory, and time per row, grow with its square.
    ridge : float
        The strength of the L2 regularisation on the output weights.
    activation : {"relu", "fourier", "sigmoid", "sine", "hard_limit", "triangular", "radial"}
    layer : {"normal", "paper"}
        "normal" draws normal weights, divides the output by the square root of `n_hidden` and makes the
        last unit constant. "paper" draws weights on [-1, 1] and biases on [0, 1], and does neither.
    input_scale : float or array of shape (n_features,), optional
        Multiplies the features; rows should then have a norm near 1. With neither this nor `sample`, the
        normal layer expects standardised features and the paper's takes them as they are.
    sample : array, sparse matrix or DataFrame of shape (rows, n_features), optional
        Rows to take the input scale from. They are not learnt.
    sample_weight : array of shape (rows,), optional
        The weights of the rows of `sample`.
    forgetting : float
        Each new row multiplies the weight of all earlier ones by this, from 0.5 to 1. The memory is about
        `1 / (1 - forgetting)` rows.
    threshold : {"micro_f1", "hamming", "separation"} or float
        What the threshold is learnt for, or a fixed value.
    min_labels : int
        `predict` adds the best labels until a row has this many.
    unknown : {"refuse", "skip"}
        What happens to a row with NaN among its labels. "skip" scores it and does not learn it.
    window : int
        The number of latest rows in `running_metrics(state, recent=True)`.
    feature_names, label_names : sequence of str, optional
        DataFrames are then matched by name. A DataFrame `sample` supplies the feature names.
    dtype : {"float32", "float64"}
    devices : {"cpu", "gpu"} or list of JAX devices, optional
        The state lives on the first.

    Returns
    -------
    State

    Examples
    --------
    >>> state = elm.init(jax.random.key(0), X.shape[1], Y.shape[1], sample=X)
    """
    dtype, device = as_dtype(dtype), local(resolve(devices))[0]
    n_features, n_labels = (
        as_count(n_features, "n_features", at_least=1),
        as_count(n_labels, "n_labels", at_least=1),
    )
    n_hidden, window = as_count(n_hidden, "n_hidden", at_least=1), as_count(window, "window", at_least=1)
    if is_traced(ridge, input_scale, sample, sample_weight, threshold):
        traced.require_x64(dtype)
    ridge = traced.positive(ridge, "ridge")[0] if is_traced(ridge) else as_ridge(ridge, dtype)
    paper = as_choice(layer, "layer", ("normal", "paper")) == "paper"
    activation = as_choice(activation, "activation", ACTIVATIONS)
    skips_unknown = as_choice(unknown, "unknown", ("refuse", "skip")) == "skip"
    settings = _as_settings(forgetting, threshold, min_labels)
    if not is_traced(threshold):
        threshold = 0.0 if settings.rule else as_number(threshold, "threshold")
    schema = Schema.of_matrix(
        n_features,
        column_names(sample)
        if feature_names is None
        else as_names(feature_names, n_features, "feature_names"),
        None if label_names is None else as_names(label_names, n_labels, "label_names"),
    )
    _require_room(n_features, n_hidden, n_labels, window, dtype, device)
    compiled.make_room((n_features, n_hidden, columns_for(n_labels)))
    scale = _input_scaling(schema, input_scale, sample, sample_weight, paper, dtype)
    with precision_scope(dtype), jax.default_device(device):
        state = State(
            _layer=draw(_as_key(key), n_hidden, scale, activation=activation, paper=paper, dtype=dtype),
            _ridge=namespace(ridge).asarray(ridge, dtype),
            _learnt=_nothing_learnt(n_hidden, n_labels, ridge, threshold, window, dtype),
            _settings=settings,
            _schema=schema,
            _n_labels=n_labels,
            _dtype=dtype.name,
            _skips_unknown=skips_unknown,
        )
        # Unless a device was named, JAX may move the state, as it must to meet rows that are sharded.
        return state if is_traced(state) else jax.device_put(state, None if devices is None else device)


def _require_room(features: int, units: int, labels: int, window: int, dtype: np.dtype, device: Any) -> None:
    """At their peak, the layer is being scaled or saved, and the fit is held before and after an update."""
    numbers = 3 * features * (units + 8) + 6 * units * (units + 2 * columns_for(labels)) + 16 * window
    memory.require_free(
        f"A hidden layer of {units:,} units for {features:,} features and {labels:,} labels",
        dtype.itemsize * numbers,
        Message(", or lower ", Option("n_hidden"), " or the number of features"),
        device,
    )


def as_ridge(value: Any, dtype: np.dtype) -> float:
    """A positive ridge whose square and inverse square fit the precision."""
    ridge, limit = as_number(value, "ridge", above=0), math.sqrt(np.finfo(dtype).max)
    if not 1 / limit <= ridge <= limit:
        raise InputError(
            Option("ridge"), f" is {ridge:g}, out of range for {dtype}. Pass a value nearer to 1."
        )
    return ridge


def _as_key(key: Any) -> Any:
    dtype = getattr(key, "dtype", None)
    if dtype is None or not (jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) or dtype == np.uint32):
        raise InputError(f"key is {key!r}. Pass a JAX random key, such as jax.random.key(0).")
    return key


def _as_settings(forgetting: Any, threshold: Any, min_labels: Any) -> Settings:
    forgetting = as_number(forgetting, "forgetting")
    if not _LEAST_FORGETTING <= forgetting <= 1:
        raise InputError(
            Option("forgetting"),
            f" is {forgetting:g}. Pass the share of the past that each row keeps, from "
            f"{_LEAST_FORGETTING} to 1: 0.999 remembers about 1,000 rows, and 1 forgets nothing.",
        )
    return Settings(
        forgetting=forgetting,
        restore_every=restoring_period(forgetting),
        rule=as_choice(threshold, "threshold", RULES) if isinstance(threshold, str) else None,
        min_labels=as_count(min_labels, "min_labels"),
    )


def _input_scaling(
    schema: Schema, input_scale: Any, sample: Any, sample_weight: Any, paper: bool, dtype: np.dtype
) -> scaling.Scaling:
    if sample is None:
        if sample_weight is not None:
            raise InputError(
                "sample_weight weighs the rows of sample here. Pass a stream's weights to update."
            )
        usual = 1.0 if paper else schema.n_features**-0.5
        factors = usual if input_scale is None else input_scale
        scale = scaling.Scaling(traced.weights(factors, schema.n_features, "input_scale", per="feature")[0])
    elif input_scale is None:
        sample, abstract = (
            in_training_order(sample, schema.feature_names, "sample"),
            is_traced(sample, sample_weight),
        )
        rows = (traced.rows if abstract else as_features)(sample, dtype, "sample")
        check_shape(rows.shape, schema)
        weights = traced.weights(sample_weight, rows.shape[0])[0]
        scale = (scaling.derived_traced if abstract else scaling.derived)(rows, weights)
    else:
        raise InputError("input_scale and sample both set the scale of the input. Pass one of them.")
    if not is_traced(scale) and scale.scale.max() > math.sqrt(np.finfo(dtype).max):
        raise InputError(
            f"Feature {scale.scale.argmax()} needs a scale too large for {dtype}. Rescale it first."
        )
    return scale


def _nothing_learnt(
    n_hidden: int, n_labels: int, ridge: Any, threshold: Any, window: int, dtype: Any
) -> Learnt:
    root = (xp := namespace(ridge)).diag(xp.full(n_hidden, ridge**-0.5, dtype))
    rest = untracked(threshold, window, dtype) | {
        "skipped_blocks": as_counter(0),
        "ridge_floor": np.zeros((), dtype),
    }
    return Learnt(regression=fit_of(root, np.zeros((n_hidden, columns_for(n_labels)), dtype)), **rest)
