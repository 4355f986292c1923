"""Operations on NumPy and JAX arrays alike, so that a formula is written once. It does not import JAX."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit


def imported_jax() -> Any:
    """Return the module `jax` if anyone has imported it, and else None."""
    if sys.modules.get("jax") is None:
        return None
    import jax  # waits for an import that another thread has begun

    return jax


def is_jax_array(value: Any) -> bool:
    """Return whether `value` is a JAX array, concrete or traced."""
    return (
        not isinstance(value, np.ndarray)
        and (jax := imported_jax()) is not None
        and isinstance(value, jax.Array)
    )


def namespace(*values: Any) -> Any:
    """Return `jax.numpy` if any of the values is a JAX array, and else `numpy`."""
    return imported_jax().numpy if any(map(is_jax_array, values)) else np


def dot(a: Any, b: Any) -> Any:
    """Multiply two matrices in full precision, which is not the default on a GPU."""
    xp = namespace(a, b)
    return a @ b if xp is np else xp.matmul(a, b, precision="highest")


def einsum(subscripts: str, *operands: Any) -> Any:
    """`einsum` in full precision."""
    xp = namespace(*operands)
    return (
        np.einsum(subscripts, *operands)
        if xp is np
        else xp.einsum(subscripts, *operands, precision="highest")
    )


def sigmoid(values: Any) -> Any:
    return imported_jax().nn.sigmoid(values) if is_jax_array(values) else expit(values)


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class SparseParts(NamedTuple):
    """The three arrays of a CSR matrix. Unlike SciPy's matrix, they can be the leaves of a pytree."""

    data: Any
    indices: Any
    indptr: Any

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> SparseParts:
        return cls(matrix.data, matrix.indices, matrix.indptr)

    def matrix(self, width: int) -> sparse.csr_array:
        return sparse.csr_array(tuple(map(np.asarray, self)), shape=(len(self.indptr) - 1, width))
