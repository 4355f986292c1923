"""Drawing the random hidden layer, and applying it under the caller's `jit`."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data.traced import require_x64
from jaxml.model.random_layer import Layer, RandomLayer, outputs
from jaxml.runtime.arrays import namespace
from jaxml.runtime.backend import jit
from jaxml.runtime.devices import resolve
from jaxml.runtime.pytrees import is_traced
from jaxml.streams.counters import as_sum

if TYPE_CHECKING:
    from jaxtyping import Array, Float

    from jaxml.elm.scaling import Scaling

# The constant unit's output. The ridge on the intercept falls with its square; a larger one costs
# precision under a small ridge, and gained nothing in cross-validation.
_INTERCEPT = 3.0


def draw(
    key: Array, n_hidden: int, scaling: Scaling, *, activation: str, paper: bool, dtype: np.dtype
) -> Layer:
    """A new layer: the paper's uniform one, or a normal one whose output has a norm near 1."""
    arguments = key, scaling.scale.astype(dtype)
    program = _drawing(n_hidden, activation == "fourier", paper)
    if is_traced(arguments):
        weights, bias = program(*arguments)
    else:
        with jax.core.eval_context():  # compiler options are refused within the caller's trace
            weights, bias = jit(program, resolve()[0], quick=True)(*arguments)
    return Layer(
        weights=weights,
        bias=bias,
        centre=None if scaling.centre is None else as_sum(scaling.centre, dtype),
        norm_weights=None if scaling.norm_weights is None else scaling.norm_weights.astype(dtype),
        activation=activation,
        output_scale=1.0 if paper else n_hidden**-0.5,
        intercept=None if paper else _INTERCEPT,
    )


@functools.cache
def _drawing(units: int, periodic: bool, paper: bool) -> Any:
    def weights_and_bias(key: Array, scale: Array) -> tuple[Array, Array]:
        (weight_key, bias_key), shape, dtype = jax.random.split(key), (len(scale), units), scale.dtype
        if periodic:
            bias = jax.random.uniform(bias_key, (units,), dtype, 0, 2 * math.pi)
        else:
            bias = (jax.random.uniform if paper else jax.random.normal)(bias_key, (units,), dtype)
        drawn = (
            jax.random.uniform(weight_key, shape, dtype, -1, 1)
            if paper
            else jax.random.normal(weight_key, shape, dtype)
        )
        # Fused with the draw, the product could round otherwise, and states of one seed would not merge.
        return jax.lax.optimization_barrier(drawn) * scale[:, None], bias

    return weights_and_bias


def prepare_traced(layer: Layer, X: Array) -> Float[Array, "rows features"]:
    """Centre and normalise rows under tracing, as `Layer.normalised` does on the host."""
    if layer.centre is not None:
        X = namespace(X, layer.centre).subtract(X, layer.centre[0]) - layer.centre[1]
    X = jnp.asarray(X, layer.weights.dtype)
    if layer.norm_weights is None:
        return X
    # Dividing by the largest value first keeps the squares in range.
    weighted = X * layer.norm_weights
    largest = jax.lax.stop_gradient(jnp.max(jnp.abs(weighted), axis=1, keepdims=True))
    largest = jnp.where(largest > 0, largest, 1)
    squares = jnp.sum((weighted / largest) ** 2, axis=1, keepdims=True)
    return X / largest * jax.lax.rsqrt(jnp.where(squares > 0, squares, 1))


@jax.named_scope("elm_scores")
def traced_outputs(scorer: RandomLayer, X: Array) -> Array:
    require_x64(scorer.precision)
    return outputs(scorer.layer, scorer.regression, prepare_traced(scorer.layer, X))[:, : scorer.width]
