"""64-bit arrays as leaves that `jax.device_put` and `jit` do not cut to 32 bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.pytrees import pytree, static


@pytree
class Words:
    """An array's bits, with a last axis for the two halves of each number."""

    bits: Any
    dtype: str = static()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(np.ascontiguousarray(self.bits).view(self.dtype)[..., 0], dtype)


def split(array: Any) -> Any:
    """Return a 64-bit NumPy array, or the parts of a sparse one, as `Words`. Others are not changed."""
    if isinstance(array, SparseParts):
        return SparseParts(*map(split, array))
    if not isinstance(array, np.ndarray | np.generic) or array.dtype.itemsize != 8:
        return array
    return Words(np.ascontiguousarray(np.expand_dims(array, -1)).view(np.uint32), array.dtype.name)


def whole(array: Any) -> Any:
    """Invert `split`, on the host."""
    return SparseParts(*map(np.asarray, array)) if isinstance(array, SparseParts) else np.asarray(array)
