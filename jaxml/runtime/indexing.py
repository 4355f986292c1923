"""Indexing under jit for indices known to be valid, which spares compiling the code for the others."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jax import lax

if TYPE_CHECKING:
    from jaxtyping import Array


def at(values: Array, index: Any) -> Array:
    """values[index] for one index."""
    return lax.dynamic_index_in_dim(values, index, keepdims=False, allow_negative_indices=False)


def take(values: Array, *index: Array) -> Array:
    """values[index] for arrays of indices."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def put(values: Array, index: Any, value: Array) -> Array:
    """The values with `value` at one index."""
    return lax.dynamic_update_index_in_dim(values, value, index, 0, allow_negative_indices=False)
