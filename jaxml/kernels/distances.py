"""When distances computed from inner products lose their digits, and the slower way that keeps them.

|x|^2 + |z|^2 - 2 x.z is off by the last digit of the longer row, however near the two are. Centring cannot
help rows that lie in clusters far apart. Squaring x - z loses only what the cast of the rows has lost.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxml.kernels.base import Kernel, ProductKernel
from jaxml.kernels.rows import Rows
from jaxml.runtime.arrays import namespace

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
    _leaves, broadcasts = ("kernel",), True

    def __post_init__(self) -> None:
        """The kernel has checked its own parameters."""

    def __call__(self, x: Array, z: Array) -> Array:
        xp = namespace(x, z)
        squared = xp.square(x - z).sum(axis=-1)
        return self.kernel.from_products(xp.zeros_like(squared), squared, 0)


def is_euclidean(kernel: Kernel) -> bool:
    return isinstance(kernel, ProductKernel) and kernel.norm is not None and kernel.norm[0] == 2


def reach(kernel: Any, norms: Any) -> Any:
    """Return squared lengths on the scale of gamma. They multiply the rounding error of kernel values."""
    with np.errstate(over="ignore"):
        return kernel.gamma * norms * (kernel.gamma if kernel.norm[1] == 1 else 1)


def formula(kernel: Kernel, rows: Rows) -> Kernel:
    """Choose how to evaluate the kernel on these rows. Rows too wide to be made dense need products."""
    if not is_euclidean(kernel) or rows.wide:
        return kernel
    crowded = has_root(kernel) and rows.crowding > max(_LEAST_CROWDING, _REACH_PER_FEATURE * rows.features)
    return ByDifferences(kernel) if crowded or are_far(kernel, rows.norms, rows.features) else kernel


def rounding_errors(formula: Kernel, rows: Rows) -> np.ndarray:
    """Return what each row's distance from the centre adds to the error of its kernel values."""
    kernel = formula.kernel if isinstance(formula, ByDifferences) else formula
    if kernel.norm is None:
        return np.zeros(len(rows))
    far = reach(kernel, rows.norms[rows.index].astype(np.float64))
    if not is_euclidean(formula):
        far = _CAST * np.sqrt(far)
    elif has_root(kernel):
        far = np.sqrt(far * rows.crowding)
    return np.minimum(np.finfo(rows.norms.dtype).eps * far, 1)


def are_far(kernel: Kernel, norms: Any, features: int) -> Any:
    return reach(kernel, norms.max(initial=0)) > max(_LEAST_REACH, _REACH_PER_FEATURE * features)


def has_root(kernel: Kernel) -> bool:
    """A root magnifies the error of a short distance, whatever the kernel's width."""
    return kernel.norm == (2, 1)
