"""The fixed random hidden layer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.elm.counters import as_sum
from jaxml.runtime import compiled
from jaxml.runtime.pytrees import pytree, static
from jaxml.solvers.rls import dot

if TYPE_CHECKING:
    from jaxtyping import Array, Float

    from jaxml.elm.scaling import Scaling

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "fourier": lambda z: math.sqrt(2) * jnp.cos(z),
    "sigmoid": jax.nn.sigmoid,
    "sine": jnp.sin,
    "hard_limit": lambda z: (z >= 0).astype(z.dtype),
    "triangular": lambda z: jax.nn.relu(1 - jnp.abs(z)),
    "radial": lambda z: jnp.exp(-z * z),
}

# The constant unit's output. The ridge on the intercept falls with its square; a larger one costs
# precision under a small ridge, and gained nothing in cross-validation.
_INTERCEPT = 3.0


@pytree
class Layer:
    """`output_scale * activation((X - centre) @ weights + bias)`, the last unit replaced by any intercept."""

    weights: Float[Array, "features units"]
    bias: Float[Array, " units"]
    # The rounded value and the rest, since an offset can dwarf its feature's spread.
    centre: Float[Array, "2 features"] | None
    # When set, each row is first divided by the norm of its product with these.
    norm_weights: Float[Array, " features"] | None
    activation: str = static()
    output_scale: float = static()
    intercept: float | None = static()


class Projected(NamedTuple):
    """Rows that are already multiplied by the layer's weights, as sparse ones are."""

    values: Float[Array, "rows units"]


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
    """Centre and normalise rows under tracing, as `feeding.prepare` does on the host."""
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


def activate(layer: Layer, rows: Float[Array, "rows features"] | Projected) -> Float[Array, "rows units"]:
    """The hidden output for rows that are already centred and normalised."""
    projected = rows.values if isinstance(rows, Projected) else dot(rows, layer.weights)
    H = layer.output_scale * ACTIVATIONS[layer.activation](projected + layer.bias)
    if layer.intercept is None:
        return H
    return jnp.where(jnp.arange(H.shape[1]) == H.shape[1] - 1, layer.intercept, H)
