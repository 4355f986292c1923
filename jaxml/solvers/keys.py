"""A maximum and its position from one plain reduction, which XLA runs much faster than an argmax.

A sort key is an int32 that sorts like a float32 value whose last bits are replaced by a position. So the
winner is the largest only up to those bits: good enough to choose rows, and never used to stop a run.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import lax

if TYPE_CHECKING:
    from jaxtyping import Array

NONE = np.int32(-(2**31))  # with any position, it is below the key of every number, and its value is NaN


def pack(values: Array, eligible: Array, positions: Array | np.ndarray, count: int) -> Array:
    """Return the sort keys of `values`, whose positions are below `count`. Ineligible ones sort lowest."""
    bits = _flip_negatives(lax.bitcast_convert_type(values.astype(jnp.float32), jnp.int32))
    # With the position put in first, LLVM would turn the maximum into a form that it does not vectorise.
    return jnp.where(eligible, bits & ~_mask(count), NONE) | positions


def found(keys: Array, count: int) -> Array:
    """Return whether a key belongs to an eligible value."""
    return keys > NONE | _mask(count)


def position(keys: Array, count: int) -> Array:
    """Return the position that a key holds."""
    return keys & _mask(count)


def value(keys: Array) -> Array:
    """Return a key's value, exact but for the bits that hold its position."""
    return lax.bitcast_convert_type(_flip_negatives(keys), jnp.float32)


def _flip_negatives(bits: Array) -> Array:
    """Map float bits to integers of the same order, or back. Negative floats sort in reverse otherwise."""
    return bits ^ ((bits >> 31) & (2**31 - 1))


def _mask(count: int) -> int:
    return (1 << (count - 1).bit_length()) - 1
