"""Counts and sums that keep growing where a 32-bit number would stop or wrap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from jaxml.runtime.arrays import namespace
from jaxml.solvers.rls import two_sum

if TYPE_CHECKING:
    from jaxtyping import Array, Float, UInt32


def count_up(counter: UInt32[Array, " 2"], amount: Array) -> UInt32[Array, " 2"]:
    """Add to a 64-bit count that is stored as its low and high words."""
    low = counter[0] + amount.astype(jnp.uint32)
    return jnp.stack([low, counter[1] + (low < counter[0])])


def as_counter(count: int) -> np.ndarray:
    return np.array([count % 2**32, count // 2**32], np.uint32)


def accumulate(total: Float[Array, "2 *shape"], amount: Float[Array, " *shape"]) -> Float[Array, "2 *shape"]:
    """Add to a sum that is stored as its rounded value and what the rounding left out."""
    return jnp.stack(two_sum(total[0], amount + total[1]))


def as_sum(value: np.ndarray, dtype: Any) -> np.ndarray:
    rounded = value.astype(dtype)
    return namespace(value).stack([rounded, (value - rounded).astype(dtype)])


def read_sum(total: Any) -> np.ndarray:
    return np.asarray(total).sum(axis=0, dtype=np.float64)
