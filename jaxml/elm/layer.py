"""Drawing the random hidden layer, and applying it under the caller's `jit`."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.elm.counters import as_sum
from jaxml.errors import InputError
from jaxml.model.random_layer import Layer, RandomLayer, outputs
from jaxml.runtime import compiled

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
    weight_key, bias_key = jax.random.split(key)
    if activation == "fourier":
        bias = jax.random.uniform(bias_key, (n_hidden,), dtype, 0, 2 * math.pi)
    else:
        bias = (jax.random.uniform if paper else jax.random.normal)(bias_key, (n_hidden,), dtype)
    return Layer(
        weights=_weights(weight_key, scaling.scale.astype(dtype), n_hidden, paper),
        bias=bias,
        centre=None if scaling.centre is None else jax.device_put(as_sum(scaling.centre, dtype)),
        norm_weights=None
        if scaling.norm_weights is None
        else jax.device_put(scaling.norm_weights.astype(dtype)),
        activation=activation,
        output_scale=1.0 if paper else n_hidden**-0.5,
        intercept=None if paper else _INTERCEPT,
    )


@functools.partial(compiled.jit, static_argnums=(2, 3))
def _weights(key: Array, scale: Array, units: int, paper: bool) -> Array:
    shape, dtype = (len(scale), units), scale.dtype
    drawn = jax.random.uniform(key, shape, dtype, -1, 1) if paper else jax.random.normal(key, shape, dtype)
    # Fused with the draw, the product could round otherwise, and states of one seed would not merge.
    return jax.lax.optimization_barrier(drawn) * scale[:, None]


def prepare_traced(layer: Layer, X: Array) -> Float[Array, "rows features"]:
    """Centre and normalise rows under tracing, as `Layer.normalised` does on the host."""
    if layer.centre is not None:
        X = X - layer.centre[0] - layer.centre[1]
    X = X.astype(layer.weights.dtype)
    if layer.norm_weights is None:
        return X
    # Dividing by the largest value first keeps the squares in range.
    weighted = X * layer.norm_weights
    largest = jax.lax.stop_gradient(jnp.max(jnp.abs(weighted), axis=1, keepdims=True))
    largest = jnp.where(largest > 0, largest, 1)
    squares = jnp.sum((weighted / largest) ** 2, axis=1, keepdims=True)
    return X / largest * jax.lax.rsqrt(jnp.where(squares > 0, squares, 1))


def traced_outputs(scorer: RandomLayer, X: Array) -> Array:
    require_x64(scorer.precision)
    return outputs(scorer.layer, scorer.regression, prepare_traced(scorer.layer, X))[:, : scorer.width]


def require_x64(dtype: str) -> None:
    """Check that a state can be traced without losing its precision."""
    if dtype == "float64" and not jax.config.read("jax_enable_x64"):
        raise InputError(
            "A float64 state would be cut to float32 under jit. Call the jitted function inside "
            "`with jax.enable_x64(True):`."
        )
