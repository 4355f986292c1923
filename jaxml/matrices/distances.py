"""Distances that products would blur, and the slower way that keeps their digits.

|x|^2 + |z|^2 - 2 x.z is off by the last digit of the longer row, however near the two are. Centring cannot
help rows that lie in clusters far apart. Squaring x - z loses only what the cast of the rows has lost.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.kernels.base import Kernel, ProductKernel
from jaxml.matrices.rows import Rows
from jaxml.matrices.tiles import Block, evaluate

if TYPE_CHECKING:
    from jaxtyping import Array

# Differences cost more with each feature, so they are taken when the farthest row's reach is this much for
# each one, or the least. Standardised rows stay below it at any useful gamma, outliers included.
_REACH_PER_FEATURE, _LEAST_REACH = 8, 32
# Under a root the same goes for `Rows.crowding`, with this least.
_LEAST_CROWDING = 100
# The typical error of a cast, in roundings.
_CAST = 0.25


@dataclass(frozen=True)
class ByDifferences(Kernel):
    """A kernel of the Euclidean distance, evaluated pair by pair."""

    kernel: Any
    _leaves = ("kernel",)

    def __post_init__(self) -> None:
        """The kernel has checked its own parameters."""

    def __call__(self, x: Array, z: Array) -> Array:
        squared = jnp.sum(jnp.square(x - z))
        return self.kernel.from_products(jnp.zeros_like(squared), squared, 0)


def is_euclidean(kernel: Kernel) -> bool:
    return isinstance(kernel, ProductKernel) and kernel.norm is not None and kernel.norm[0] == 2


def reach(kernel: Any, norms: Any) -> Any:
    """Squared lengths in the kernel's own widths, which multiply the rounding of its values."""
    with np.errstate(over="ignore"):
        return kernel.gamma * norms * (kernel.gamma if kernel.norm[1] == 1 else 1)


def formula(kernel: Kernel, rows: Rows) -> Kernel:
    """The way to evaluate the kernel on these rows. Those too wide to be made dense have only products."""
    if not is_euclidean(kernel) or rows.wide:
        return kernel
    crowded = _has_root(kernel) and rows.crowding > max(_LEAST_CROWDING, _REACH_PER_FEATURE * rows.features)
    return ByDifferences(kernel) if crowded or _are_far(kernel, rows.norms, rows.features) else kernel


def blur(formula: Kernel, rows: Rows) -> np.ndarray:
    """For each row, what its distance from the centre adds to the error of its kernel values."""
    kernel = formula.kernel if isinstance(formula, ByDifferences) else formula
    if kernel.norm is None:
        return np.zeros(len(rows))
    far = reach(kernel, rows.norms[rows.index].astype(np.float64))
    if not is_euclidean(formula):
        far = _CAST * np.sqrt(far)
    elif _has_root(kernel):
        far = np.sqrt(far * rows.crowding)
    return np.minimum(np.finfo(rows.norms.dtype).eps * far, 1)


def traced_tile(kernel: Kernel, left: Block, right: Block) -> Array:
    """`evaluate` under the caller's jit, where the rows are known only when it runs."""
    if not (is_euclidean(kernel) and isinstance(right.values, jax.Array)):
        return evaluate(kernel, left, right)
    if _has_root(kernel):
        return evaluate(ByDifferences(kernel), left, right)
    return jax.lax.cond(
        _are_far(kernel, right.norms, right.values.shape[1]),
        lambda: evaluate(ByDifferences(kernel), left, right),
        lambda: evaluate(kernel, left, right),
    )


def _are_far(kernel: Kernel, norms: Any, features: int) -> Any:
    return reach(kernel, norms.max(initial=0)) > max(_LEAST_REACH, _REACH_PER_FEATURE * features)


def _has_root(kernel: Kernel) -> bool:
    """A root magnifies the error of a short distance, whatever the kernel's width."""
    return kernel.norm == (2, 1)
