"""The kernel matrix as a public function."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from jaxml.data import traced
from jaxml.data.checks import as_dtype, as_features
from jaxml.data.names import column_names, in_training_order
from jaxml.errors import InputError
from jaxml.kernels.base import Kernel
from jaxml.kernels.functions import Precomputed, as_kernel_for
from jaxml.kernels.rows import overflow
from jaxml.matrices.matrix import KernelMatrix
from jaxml.matrices.traced import expansion_over, kernel_values
from jaxml.runtime import buffers, memory, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.pytrees import is_traced
from jaxml.runtime.transforms import replicated, shard_by_shard


def matrix(kernel: Any, X: Any, Z: Any = None, *, dtype: Any = "float32") -> jax.Array:
    """Return the kernel of every row of X with every row of Z.

    Parameters
    ----------
    kernel : a kernel, or a JAX function of two vectors
        A gamma of "scale" is worked out from Z, which is where the training rows go.
    X : (rows, features) array, sparse matrix or DataFrame
    Z : (other rows, features), optional
        X by default.
    dtype : "float32" or "float64"
        Under the caller's `jit`, `vmap` or `grad` sparse input is made dense, traced values are not
        checked, and float64 needs x64 to be on.

    Returns
    -------
    (rows, other rows) JAX array

    Examples
    --------
    >>> K = kernels.matrix(kernels.RBF(gamma=0.5), X_new, X)
    """
    dtype = as_dtype(dtype)
    kernel = as_kernel_for(kernel, X, dtype)
    if isinstance(kernel, Precomputed):
        raise InputError("A precomputed kernel has nothing to compute. Use the matrix itself.")
    if is_traced(kernel, X, Z):
        return _traced(kernel, X, Z, dtype)
    left = as_features(in_training_order(X, column_names(Z), "X"), dtype)
    right = left if Z is None else as_features(Z, dtype, "Z")
    _check_shapes(left.shape, right.shape)
    backend, shape = Backend.of(), (left.shape[0], right.shape[0])
    needed = dtype.itemsize * shape[0] * shape[1]
    memory.require(f"A {shape[0]} x {shape[1]} matrix", needed, backend.budget, ", or pass fewer rows")
    source, K = KernelMatrix.of(kernel, right, dtype, backend), backend.zeros(shape, dtype)
    source = source.within(backend.budget - needed)
    if Z is None:
        source.fill_symmetric(K)
    else:
        source.fill(K, np.arange(shape[0]), source.rows_of(left), own=False)
    with threads.scope(backend.workers[0]):
        if K.values.size and not np.isfinite([K.values.min(), K.values.max()]).all():
            raise overflow(dtype)
    return buffers.on(K, backend.workers[0])


def _traced(kernel: Kernel, X: Any, Z: Any, dtype: np.dtype) -> jax.Array:
    X = traced.rows(in_training_order(X, column_names(Z), "X"), dtype)
    Z = X if Z is None else traced.rows(Z, dtype, "Z")
    _check_shapes(X.shape, Z.shape)
    return shard_by_shard(kernel_values, expansion_over(kernel, replicated(Z), dtype), X)


def _check_shapes(left: tuple[int, ...], right: tuple[int, ...]) -> None:
    if len(left) != 2 or len(right) != 2 or left[1] != right[1]:
        raise InputError(f"X has shape {left} and Z has {right}. Pass two matrices with the same features.")
