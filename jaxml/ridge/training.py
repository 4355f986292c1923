"""The public ways to train: on rows in memory, on blocks, and on from an earlier model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxml.data.checks import as_count, as_dtype, as_number, check_same_rows, require_concrete
from jaxml.data.names import column_names
from jaxml.data.traced import refuse
from jaxml.errors import InputError, Option
from jaxml.kernels.functions import as_kernel, as_kernel_for
from jaxml.matrices.traced import TracedData
from jaxml.matrices.training import TrainingRows
from jaxml.model.auto import AutoModel
from jaxml.model.ridge import RidgeModel
from jaxml.ridge import fitting, reading, rule, sampling, traced
from jaxml.ridge.examples import Examples
from jaxml.ridge.settings import Settings, is_auto
from jaxml.ridge.state import UpdateState
from jaxml.runtime.backend import Backend
from jaxml.runtime.processes import joint
from jaxml.runtime.progress import bar
from jaxml.runtime.pytrees import is_traced
from jaxml.selection.thresholds import check_choices


@joint
def train(
    X: Any,
    Y: Any,
    *,
    kernel: Any = "auto",
    alpha: float | str = "auto",
    landmarks: Any = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    metric: str = "micro_f1",
    min_labels: int | None = None,
    seed: int = 0,
    dtype: Any = "float32",
    memory_budget: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> RidgeModel:
    """Train kernel ridge regression for all labels at once, with thresholds and probabilities.

    Parameters
    ----------
    X : (rows, features) array, sparse matrix or DataFrame
    Y : (rows, labels) array, sparse matrix or DataFrame
        0/1, -1/+1 or boolean, with NaN for not known.
    kernel : "auto", a positive definite kernel from `jaxml.kernels`, or a JAX function of two vectors
        "auto" chooses `RBF` or `Exponential`, and its gamma, by held-out error.
    alpha : "auto" or float
        The regularisation strength, as in `KernelRidge`. "auto" chooses it by held-out error.
    landmarks : "auto", None, int or (landmarks, features) matrix
        None is exact. A count draws that many different rows. "auto" is exact while that is cheap.
    sample_weight : (rows,) array, optional
        A weight of 2 counts a row twice.
    groups : (rows,) array, optional
        Rows of one group are held out together, as equal rows always are.
    metric : {"micro_f1", "macro_f1", "example_f1", "hamming_loss"}
        What the thresholds are chosen for.
    min_labels : int, optional
        By default the better of 0 and 1 on the held-out rows.
    seed : int
        Decides the landmarks and the samples.
    dtype, memory_budget, devices, progress
        As in `svm.train`.

    Returns
    -------
    Model
        It says what was chosen: `kernel`, `alpha` and `landmarks`.

    Notes
    -----
    It works under `jit`, `vmap` and `grad` once `kernel` and `alpha` are given. The data, the weights, alpha,
    the kernel's parameters and landmarks that are given as rows may all be traced.

    Examples
    --------
    >>> model = ridge.train(X, Y)
    >>> error = lambda alpha: ((ridge.train(X, Y, kernel=model.kernel, alpha=alpha).held_out - Y) ** 2).mean()
    >>> slope = jax.grad(error)(model.alpha)
    """
    goal = _goal(metric, min_labels)
    kernel = kernel if is_auto(kernel) else as_kernel_for(kernel, X, as_dtype(dtype))
    if is_traced(X, Y, kernel, alpha, landmarks, sample_weight, groups):
        refuse(groups=groups, memory_budget=memory_budget, devices=devices, progress=progress or None)
        data = TracedData.check(X, Y, sample_weight, as_dtype(dtype))
        return traced.train(data, kernel, alpha, traced.as_landmarks(landmarks, X, data), *goal)
    settings = _settings(kernel, alpha, landmarks, seed, dtype, Backend.of(devices, memory_budget), progress)
    rows = TrainingRows.check(X, Y, sample_weight, dtype, settings.backend)
    rows.check_kernel(settings.kernel)
    weights = reading.row_weights(sample_weight, rows.X.shape[0], rows.dtype)
    examples = Examples.of(rows.X, reading.as_targets(Y, weights), groups)
    if not examples.targets.weights.any():
        raise InputError("Every row whose tags are known has a sample_weight of zero. Give one a weight.")
    if groups is not None:
        sampling.check_groups(examples)
    settings = settings.with_features(rows.schema)
    _require_same(settings, goal, examples)
    return rule.model_of(fitting.fit(examples, settings), rows.schema, settings.backend, *goal)


@joint
def train_blocks(
    blocks: Callable[[], Iterable[Any]],
    *,
    kernel: Any = "auto",
    alpha: float | str = "auto",
    landmarks: Any = "auto",
    metric: str = "micro_f1",
    min_labels: int | None = None,
    seed: int = 0,
    dtype: Any = "float32",
    memory_budget: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> RidgeModel:
    """Train as `train` does, on rows that need not fit in memory. They are read twice.

    Parameters
    ----------
    blocks : function
        Each call gives a fresh iterator over the same (X, Y) pairs or Datasets. A later block may have
        further labels, which the earlier rows then lack. With the `devices` of several processes, each
        may give its own rows, or all may give the same.

    The other options are as in `train`. A gamma of "scale" comes from a sample of the rows.

    Examples
    --------
    >>> model = ridge.train_blocks(lambda: datasets.read_blocks("train.csv", labels="tags"), landmarks=64)
    """
    goal = _goal(metric, min_labels)
    settings = _settings(kernel, alpha, landmarks, seed, dtype, Backend.of(devices, memory_budget), progress)
    read = reading.Blocks(blocks, settings)

    def checked() -> Settings:
        complete = settings.with_features(read.schema)
        settings.backend.processes.require_same({"the columns": repr(read.schema)})
        _require_same(complete, goal)
        return complete

    fit = fitting.fit_stream(read, settings, checked)
    return rule.model_of(fit, read.schema, settings.backend, *goal)


@joint
def update(
    model: RidgeModel,
    X: Any,
    Y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    memory_budget: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> RidgeModel:
    """Return the model of all rows so far, with this one's kernel, alpha and landmarks.

    Thresholds and probabilities are fitted again. `model` is left as it was.

    Parameters
    ----------
    Y : (rows, labels) array, sparse matrix or DataFrame
        Further columns are new labels, which the earlier rows are taken not to have.

    The other options are as in `train`. A value in `groups` means the group that it meant before.

    Examples
    --------
    >>> model = ridge.update(ridge.train(X, Y), X_new, Y_new)
    """
    require_concrete(model=model, X=X, Y=Y, sample_weight=sample_weight)
    if (leaves := _as_ridge_model(model)._update) is None:
        raise InputError(
            "This model cannot be updated: it was kept only for serving, has a precomputed kernel, or was "
            "trained under jit. Update the model that training returned, or train again on all rows."
        )
    check_same_rows(X, Y)
    state = UpdateState.from_arrays(leaves, model.n_features, model.n_labels)
    dtype, backend = model._scorer.dtype, Backend.of(devices, memory_budget)
    settings = _settings(model.kernel, model.alpha, model.landmarks, state.seed, dtype, backend, progress)
    features = model._matrix(X, settings.dtype)
    weights = reading.row_weights(sample_weight, features.shape[0], settings.dtype)
    targets, names = reading.later_targets(Y, column_names(Y), weights, model.label_names, model.n_labels)
    examples = Examples.of(features, targets, groups, state.rows)
    goal = model.metric, None if model._chose_min_labels else model._rule.min_labels
    _require_same(settings, goal, examples)
    fit = fitting.refit(model._scorer, state, examples, settings)
    updated = rule.model_of(fit, replace(model._schema, label_names=names or ()), backend, *goal)
    return replace(updated, _features=model._features)


def for_serving(model: RidgeModel) -> RidgeModel:
    """Return the model without its held-out scores and what only `update` needs. It predicts the same."""
    return replace(_as_ridge_model(model), _update=None, _held_out=None, _held_out_rows=None)


def _as_ridge_model(model: Any) -> RidgeModel:
    if isinstance(model, AutoModel):
        raise InputError(
            "This is a model of jaxml.fit, not of ridge.train. To add rows, refit it on the old and the new "
            "ones together: jaxml.fit(X, Y, like=model). It can be served as it is."
        )
    if not isinstance(model, RidgeModel):
        raise InputError(f"model is a {type(model).__name__}. Pass the result of ridge.train first.")
    return model._model


def _goal(metric: Any, min_labels: Any) -> tuple[str, int | None]:
    check_choices(metric, "per_label")
    return metric, None if min_labels is None else as_count(min_labels, "min_labels")


def _settings(
    kernel: Any, alpha: Any, landmarks: Any, seed: Any, dtype: Any, backend: Backend, progress: bool | None
) -> Settings:
    require_concrete(kernel=kernel, landmarks=landmarks)
    for name, value, others in (
        ("alpha", alpha, "a number"),
        ("landmarks", landmarks, "a count, rows, None for exact"),
    ):
        if isinstance(value, str) and not is_auto(value):
            raise InputError(Option(name), f' is {value!r}. Pass {others} or "auto".')
    if not (landmarks is None or is_auto(landmarks) or np.ndim(landmarks)):
        landmarks = as_count(landmarks, "landmarks", at_least=1)
    return Settings(
        as_dtype(dtype),
        backend,
        None if is_auto(kernel) else as_kernel(kernel),
        None if is_auto(alpha) else as_number(alpha, "alpha", above=0),
        landmarks,
        as_count(seed, "seed") % 2**62,
        watch=functools.partial(bar, progress, unit="row"),
    )


def _require_same(settings: Settings, goal: tuple[Any, ...], examples: Examples | None = None) -> None:
    kernel = type(settings.kernel).__name__, settings.kernel
    values: dict[str, Any] = {
        "the options": (kernel, settings.alpha, settings.landmarks, settings.seed, goal)
    }
    if examples is not None:
        targets = examples.targets
        values |= {"X": examples.key, "Y": (targets.positive, targets.unknown)}
        values |= {"sample_weight": targets.weights, "groups": examples.group}
    settings.backend.processes.require_same(values)
