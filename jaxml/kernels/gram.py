"""The kernel matrix as a public function."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.inputs import as_dtype, as_features
from jaxml.kernels.functions import Kernel, Precomputed, as_kernel, fitted
from jaxml.matrices import tiles
from jaxml.matrices.engine import engine_within
from jaxml.matrices.rows import Frame, overflow
from jaxml.runtime import devices, memory, threads
from jaxml.runtime.pytrees import is_traced
from jaxml.schema import column_names, in_training_order


def matrix(kernel: Any, X: Any, Z: Any = None, *, dtype: Any = "float32") -> jax.Array:
    """The kernel of every row of X with every row of Z.

    Parameters
    ----------
    kernel : a kernel, or a JAX function of two vectors
        A gamma of "scale" is worked out from Z, which is where the training rows go.
    X : (rows, features) array, sparse matrix or DataFrame
    Z : (other rows, features), optional
        X by default.
    dtype : "float32" or "float64"
        Under the caller's `jit`, `vmap` or `grad` the input must be dense, only shapes are checked,
        and float64 needs x64 to be on.

    Returns
    -------
    (rows, other rows) JAX array
    """
    kernel, dtype = as_kernel(kernel), as_dtype(dtype)
    if isinstance(kernel, Precomputed):
        raise ValueError("A precomputed kernel has nothing to compute. Use the matrix itself.")
    if is_traced(kernel, X, Z):
        return _traced(kernel, X, X if Z is None else Z, dtype)
    left = as_features(in_training_order(X, column_names(Z), "X"), dtype)
    right = left if Z is None else as_features(Z, dtype, "Z")
    _check_shapes(left.shape, right.shape)
    kernel, chosen = fitted(kernel, right), devices.resolve()
    frame = Frame.fit(kernel, right, dtype, centred=kernel.shift_invariant)
    rows, shape, budget = (
        frame.rows(kernel, right),
        (left.shape[0], right.shape[0]),
        memory.budget(None, chosen[0]),
    )
    if (needed := dtype.itemsize * shape[0] * shape[1]) > budget:
        raise ValueError(
            f"A {shape[0]} x {shape[1]} matrix needs {needed} bytes ({memory.show(needed)}), but "
            f"{memory.show(budget)} can be spared. Compute it for fewer rows at a time."
        )
    engine = engine_within(budget - needed, kernel, rows, chosen)
    K = engine.zeros(shape, dtype)
    if Z is None:
        K = engine.matrix(K, rows.with_twins())
    else:
        K = engine.fill(K, np.arange(shape[0]), frame.rows(kernel, left), rows, named=False)
    with threads.scope(chosen[0]):
        if K.size and not (np.isfinite(float(K.min())) and np.isfinite(float(K.max()))):
            raise overflow(dtype)
        return jax.device_put(K, may_alias=True)


def _traced(kernel: Kernel, X: Any, Z: Any, dtype: np.dtype) -> jax.Array:
    if sparse.issparse(X) or sparse.issparse(Z):
        raise ValueError(
            "Sparse input cannot be traced. Call kernels.matrix outside jit, or pass dense rows."
        )
    X, Z = jnp.asarray(X, dtype), jnp.asarray(Z, dtype)
    _check_shapes(X.shape, Z.shape)
    kernel = fitted(kernel, Z)
    centre = jax.lax.stop_gradient(Z.mean(axis=0)) if kernel.shift_invariant else 0
    right = tiles.dense_block(Z - centre)
    return tiles.map_rows(
        lambda part: tiles.evaluate(kernel, tiles.dense_block(part - centre), right), X, len(Z)
    )


def _check_shapes(left: tuple[int, ...], right: tuple[int, ...]) -> None:
    if len(left) != 2 or len(right) != 2 or left[1] != right[1]:
        raise ValueError(f"X has shape {left} and Z has {right}. Pass two matrices with the same features.")
