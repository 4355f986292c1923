"""The metrics' input under the caller's `jit`, `vmap` or `grad`. It is one block, and bad values give NaN."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxml.data import traced
from jaxml.data.checks import as_floats
from jaxml.data.names import column_names
from jaxml.metrics.blocks import Truth, as_cells
from jaxml.runtime.arrays import dense
from jaxml.runtime.pytrees import is_traced
from jaxml.runtime.transforms import replicated, without_gradient

_NO_GRADIENT = (
    "A metric is a step function of the labels and the scores, so its gradient by them is 0 wherever it "
    "exists. Differentiate a smooth loss, and return the metric as an auxiliary output or from "
    "jax.lax.stop_gradient(scores)."
)


class TracedTruth(Truth):
    xp = jnp

    def __init__(self, Y_true: Any, sample_weight: Any, name: str, others: Any) -> None:
        self.name, self.label_names = name, column_names(Y_true)
        signs, has_labels = _signs(as_cells(Y_true, name), name)
        weights, has_weights = traced.weights(sample_weight, signs.shape[0])
        self.shape, self._signs = signs.shape, replicated(jnp.asarray(signs))
        self.weights = replicated(jnp.asarray(weights, float))
        self._valid = has_labels & has_weights & (self.weights * self._signs.any(axis=1)).any()
        self._steps = [leaf for leaf in jax.tree.leaves((Y_true, others)) if is_traced(leaf)]

    def result(self, value: Any) -> Any:
        return without_gradient(_NO_GRADIENT, value * jnp.where(self._valid, 1, jnp.nan), self._steps)

    def sizes(self) -> tuple[Any, Any]:
        return (self._signs > 0).sum(axis=1), (self._signs != 0).sum(axis=1)

    def signs_at(self, columns: Any) -> Any:
        return jnp.take_along_axis(self._signs, columns, axis=1)

    def largest(self, values: Any, k: int) -> Any:
        own = jnp.pad((self._signs > 0) * values, ((0, 0), (0, max(k - self.shape[1], 0))))
        return jax.lax.top_k(own, k)[0]

    def ranking(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        columns, values = (replicated(jnp.asarray(part)) for part in pair)
        self._check_pair(columns, values)
        self._valid &= ((columns >= 0) & (columns < self.shape[1]) & ~jnp.isnan(values)).all()
        return columns, jax.lax.stop_gradient(values)

    def signs(self, *, by_label: bool = False) -> Iterator[tuple[slice, Any]]:
        yield slice(None), self._signs

    def with_predictions(self, Y_pred: Any) -> Iterator[tuple[slice, Any, Any]]:
        predicted, has_labels = _signs(self.aligned(Y_pred, "Y_pred"), "Y_pred")
        predicted, known = replicated(predicted), self._signs != 0
        self._valid &= has_labels & ~(known & (predicted == 0)).any()
        yield slice(None), self._signs, known & (predicted > 0)

    def with_scores(self, scores: Any, *, by_label: bool = False) -> Iterator[tuple[slice, Any, Any]]:
        values = self.aligned(scores, "scores")
        values = values if is_traced(values) else as_floats(dense(values), "scores")
        values = jax.lax.stop_gradient(replicated(jnp.asarray(values, jnp.result_type(values, 1.0))))
        self._valid &= ~(jnp.isnan(values) & (self._signs != 0)).any()
        yield slice(None), self._signs, values


def _signs(Y: Any, name: str) -> tuple[Any, Any]:
    return traced.signs(jax.lax.stop_gradient(Y) if is_traced(Y) else Y, name=name)
