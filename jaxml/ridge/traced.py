"""`ridge.train` under the caller's `jit`, `vmap` or `grad`."""

from __future__ import annotations

from dataclasses import KW_ONLY, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data import traced
from jaxml.data.labels import Labels
from jaxml.data.names import in_training_order
from jaxml.errors import InputError, Option
from jaxml.kernels.centring import Centring
from jaxml.matrices.traced import TracedData, expansion_over, kernel_values
from jaxml.model.ridge import RidgeModel
from jaxml.model.rule import CONSTANT_SCORE, Rule
from jaxml.ridge import rule
from jaxml.ridge.fitting import RidgeFit
from jaxml.ridge.plan import Size
from jaxml.ridge.settings import is_auto
from jaxml.ridge.tiling import is_precise, label_means
from jaxml.runtime.arrays import dot
from jaxml.runtime.backend import Backend
from jaxml.runtime.pytrees import is_traced, pytree
from jaxml.solvers import least_squares


@pytree
class TracedModel(RidgeModel):
    """Choosing thresholds cannot be traced, so it waits until the model has left the trace and is used."""

    _: KW_ONLY
    _signs: Any
    _weights: Any

    @cached_property
    def _model(self) -> RidgeModel:  # type: ignore[override]
        if is_traced(self) or np.ndim(self._alpha):
            return self
        own = jax.device_get(self)
        if not own.solved:
            raise InputError(
                "This model was not solved: its traced input was not valid, or alpha is too small for its "
                "precision. Call ridge.train outside jit on the same input, which names the cause."
            )
        targets = Labels.of_signs(own._signs, own._weights.astype(np.float64))
        scores = own._held_out, own._held_out_rows, targets, targets.class_weights()
        fit = RidgeFit(own._scorer, own.alpha, own.landmarks, *scores, None)
        min_labels = None if own._chose_min_labels else own._rule.min_labels
        return rule.model_of(fit, own._schema, Backend.of(), own.metric, min_labels)

    def _require_rule(self) -> None:
        if self._model is self:
            raise InputError(
                "A model that ridge.train makes under jit, vmap or grad gets its thresholds and "
                "probabilities once it has left them. Until then, call decision_function, or pass ",
                Option("threshold"),
                " or ",
                Option("top_k"),
                " to predict.",
            )


def as_landmarks(landmarks: Any, X: Any, data: TracedData) -> Any:
    """Return the landmarks as rows, or None for an exact fit."""
    if np.ndim(landmarks):
        rows = in_training_order(landmarks, data.schema.feature_names, "landmarks")
        if (rows := traced.rows(rows, data.dtype, "landmarks")).shape[1] != data.X.shape[1] or not len(rows):
            raise InputError(
                Option("landmarks"), f" has shape {rows.shape}. Pass rows of {data.X.shape[1]} features."
            )
        return rows
    example = X if hasattr(X, "tocsr") else np.empty((0, 0))
    size = Size(len(data.signs), data.signs.shape[1], 1, 0, example, data.dtype, Backend.of())
    if not (is_auto(landmarks) and size.is_cheap_exactly):
        traced.refuse("Pass the landmarks as rows, or None for an exact fit", landmarks=landmarks)
    return None


@jax.named_scope("ridge_solve")
def train(
    data: TracedData, kernel: Any, alpha: Any, landmarks: Any, metric: Any = None, min_labels: Any = None
) -> TracedModel:
    for name, value, example in ("kernel", kernel, "kernels.RBF()"), ("alpha", alpha, "1.0"):
        if isinstance(value, str):
            raise InputError(
                Option(name, value), f" cannot be used under jit, vmap or grad. Pass one, such as {example}."
            )
    alpha, has_alpha = traced.positive(alpha, "alpha")
    signs, weights = jnp.asarray(data.signs), jnp.asarray(data.weights, data.dtype)
    class_weights = jnp.stack([dot(weights, (signs == sign).astype(data.dtype)) for sign in (-1, 1)])
    mean = label_means(class_weights)
    targets = jnp.where(signs != 0, (signs > 0) - mean, 0)

    if landmarks is not None and Centring.kind(kernel) is not Centring:
        raise InputError("A precomputed kernel cannot use landmarks. Leave them out, or pass features.")
    vectors = data.X if landmarks is None else landmarks
    expansion = expansion_over(kernel._fitted(data.X), vectors, data.dtype)
    K = kernel_values(expansion, vectors)
    method: Any
    if landmarks is None:
        matrix, method = K, least_squares.exact
    else:
        whitening = least_squares.whitening(K)
        matrix, method = dot(kernel_values(expansion, data.X), whitening.T), least_squares.on_features

    def solve(known: Any) -> least_squares.Fitted:
        return method(matrix, targets, weights * known, jnp.asarray(alpha, data.dtype))

    fitted = solve(True) if data.is_complete else least_squares.by_pattern(solve, signs != 0)
    coef = fitted.coef if landmarks is None else dot(whitening.T, fitted.coef)
    residuals = least_squares.held_out_residuals(fitted, least_squares.equal_rows(jnp.asarray(data.X)))

    valid = data.valid & has_alpha & (getattr(expansion.kernel, "gamma", 1) > 0)
    # A product, unlike a choice, makes the gradients NaN as well.
    spoilt = jnp.where(valid & is_precise(*jax.lax.stop_gradient((coef, jnp.diagonal(K)))), 1, jnp.nan)
    extreme = jnp.where(class_weights[1] > 0, CONSTANT_SCORE, -CONSTANT_SCORE)
    bias = jnp.where(class_weights.min(axis=0) == 0, extreme, mean)
    origins = None if landmarks is None else np.full(len(landmarks), -1)
    return TracedModel(
        _schema=data.schema,
        _scorer=replace(expansion, coef=coef * spoilt, bias=bias * spoilt, origins=origins),
        _rule=Rule(np.full(len(mean), np.nan, data.dtype), min_labels or 0, metric),
        _alpha=jnp.asarray(alpha, float),
        _exact=landmarks is None,
        _chose_min_labels=min_labels is None,
        _held_out=(targets - residuals + mean) * spoilt,
        _held_out_rows=np.arange(len(signs)),
        _signs=signs,
        _weights=weights,
    )
