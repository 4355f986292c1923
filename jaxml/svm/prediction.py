"""Scores and labels for new rows: all labels in one tiled pass over the support vectors."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.cluster.team import Team, joint, team_of
from jaxml.decisions.calibration import probabilities
from jaxml.decisions.rule import decide
from jaxml.inputs import Features
from jaxml.kernels.functions import Precomputed
from jaxml.matrices import tiles
from jaxml.matrices.products import NonZeros
from jaxml.matrices.rows import overflow
from jaxml.matrices.tiles import Block
from jaxml.runtime import devices as device_choice
from jaxml.runtime import memory
from jaxml.runtime.devices import Device
from jaxml.runtime.pytrees import is_traced
from jaxml.schema import by_label
from jaxml.svm import expansion
from jaxml.svm.model import Model

# Asking the system what is free takes longer than scoring a row, so a few rows are taken to have this much.
_SMALL_CALL_BUDGET = 2**30


@joint
def decision_function(
    model: Model, X: Any, *, memory_budget: int | str | None = None, devices: Any = None
) -> Any:
    """Raw scores, (rows, labels).

    Parameters
    ----------
    X : (rows, features) array, sparse matrix or DataFrame
        Under the caller's `jit`, `vmap` or `grad` it must be dense, and only its shape is checked.
    memory_budget, devices
        As in `train`. The budget does not count the scores that are returned.

    Returns
    -------
    A NumPy array of the model's dtype, or a JAX array under tracing.
    """
    if not isinstance(model, Model):
        raise ValueError(
            f"model is a {type(model).__name__}. Pass the result of svm.train first, and then X."
        )
    if is_traced(model, X):
        return _traced(model, X)
    features = model._schema.features(X, np.dtype(model._frame.dtype))
    scores = np.tile(np.asarray(model._bias), (features.shape[0], 1))
    chosen, asked = device_choice.resolve(devices), memory.parse(memory_budget)
    if len(scores) and len(model._support):
        small = asked is None and len(scores) <= expansion.FEW_ROWS
        here = device_choice.local(chosen)
        budget = _SMALL_CALL_BUDGET if small else min(memory.budget(asked, device) for device in here)
        with team_of(chosen) as team:
            if team.size == 1:
                expansion.add(scores, model, features, here, budget)
            else:
                scores = _shared_scores(team, scores, model, features, here, budget)
    if not np.isfinite(scores).all():
        raise overflow(scores.dtype)
    return scores


def predict(
    model: Model,
    X: Any,
    *,
    min_labels: int | None = None,
    top_k: int | None = None,
    threshold: Any = None,
    memory_budget: int | str | None = None,
    devices: Any = None,
) -> Any:
    """0/1 labels, (rows, labels): those whose score reaches the model's threshold, 0 unless tuned.

    Parameters
    ----------
    min_labels : int
        Adds a row's best labels until it has this many. By default the model's setting.
    top_k : int
        Gives exactly the k best labels instead. Ties go to the earlier label.
    threshold : number or (labels,) array
        Replaces the model's thresholds. A Series is matched to the labels by its index.
    """
    scores = decision_function(model, X, memory_budget=memory_budget, devices=devices)
    if is_traced(threshold):
        scores = jnp.asarray(scores)
    threshold = by_label(threshold, model.label_names, model.n_labels, "threshold")
    return decide(
        scores, model._thresholds, model._min_labels, threshold=threshold, min_labels=min_labels, top_k=top_k
    )


def predict_proba(
    model: Model, X: Any, *, memory_budget: int | str | None = None, devices: Any = None
) -> Any:
    """Each label's probability, (rows, labels), from a model that `tune` has calibrated.

    A label's probability rises with its score. `predict` cuts at the thresholds that suit the tuned
    metric, and those need not lie at a probability of 0.5.
    """
    if isinstance(model, Model) and model._calibration is None:
        raise ValueError(
            "This model is not calibrated, so it has scores but no probabilities. Train it with svm.tune; "
            "to keep your settings, pass one value each for gamma, C and class_weight."
        )
    scores = decision_function(model, X, memory_budget=memory_budget, devices=devices)
    return probabilities(scores, *model._calibration)


def _shared_scores(
    team: Team, scores: np.ndarray, model: Model, X: Features, here: tuple[Device, ...], budget: int
) -> np.ndarray:
    """Each process scores a run of the rows, and all get every score."""
    team.require_same({"X": X, "the model": (model._support, model._coef, model._bias)})
    run = slice(*(len(scores) * rank // team.size for rank in (team.rank, team.rank + 1)))
    if len(mine := scores[run]):
        expansion.add(mine, model, X[run], here, budget)
    return np.concatenate([theirs for (theirs,) in team.gather([mine])])


def _traced(model: Model, X: Any) -> jax.Array:
    if sparse.issparse(X):
        raise ValueError("Sparse input cannot be traced. Call this outside jit, or pass dense rows.")
    X = jnp.asarray(X)
    model._schema.check_traced(X)
    frame, coef = model._frame, jnp.asarray(model._coef)
    if not len(coef):
        return jnp.broadcast_to(model._bias, (len(X), model.n_labels))
    if isinstance(model._kernel, Precomputed):
        return jnp.matmul(X[:, model._support].astype(coef.dtype), coef, precision="highest") + model._bias
    vectors = model._vectors
    if isinstance(vectors, tuple):
        data, indices, indptr = map(jnp.asarray, vectors)
        row = jnp.repeat(jnp.arange(len(coef)), jnp.diff(indptr), total_repeat_length=len(data))
        vectors = NonZeros(row, indices, data, (len(coef), model._width))
        vectors = vectors.dense() if frame.columns is None else vectors
    support = Block(jax.tree.map(jnp.asarray, vectors), jnp.asarray(model._norms), jnp.full(len(coef), -1))

    def score(part: jax.Array) -> jax.Array:
        block = tiles.dense_block((part if frame.centre is None else part - frame.centre).astype(coef.dtype))
        if frame.columns is not None:
            block = Block(block.values[:, frame.columns], block.norms, block.ids)
        return jnp.matmul(tiles.evaluate(model._kernel, block, support), coef, precision="highest")

    return tiles.map_rows(score, X, len(coef)) + model._bias
