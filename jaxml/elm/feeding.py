"""Concrete rows on their way to the device, cut into pieces of a few fixed sizes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.elm.layer import Layer, Projected
from jaxml.inputs import Features
from jaxml.runtime import devices
from jaxml.runtime.pytrees import precision_scope

if TYPE_CHECKING:
    from jaxtyping import Array

# Each size costs one compilation, and each gap between two costs work on padding. On a CPU, pieces of 50
# are near full speed and fit the round batch sizes that callers choose.
_CPU_SIZES = (1, 16, 50, 1024)
_ACCELERATOR_SIZES = (1, 16, 256, 4096)
# Non-zeros gathered at a time on an accelerator; the scratch is this many rows of the weights.
_NONZEROS = 8192


def device_of(layer: Layer) -> Any:
    """Where the layer's work runs. After `jax.device_get` that is the default device."""
    return next(iter(layer.bias.devices() if isinstance(layer.bias, jax.Array) else jax.local_devices()))


def platform_of(layer: Layer) -> str:
    """Whose layout the layer's work takes."""
    return "cpu" if devices.on_host(device_of(layer)) else "gpu"


@contextlib.contextmanager
def eager(dtype: Any) -> Iterator[None]:
    """Concrete input gives concrete output in here, even within a function that the caller is tracing."""
    with precision_scope(dtype), jax.core.eval_context():
        yield


def pieces(n_rows: int, platform: str) -> Iterator[tuple[slice, int]]:
    """Consecutive runs of rows, each with the size that it is padded to."""
    sizes = _CPU_SIZES if platform == "cpu" else _ACCELERATOR_SIZES
    start = 0
    while start < n_rows:
        left = n_rows - start
        if left <= sizes[2]:
            size = next(size for size in sizes if size >= left)
        else:
            size = sizes[3] if 4 * left >= 3 * sizes[3] else sizes[2]
        yield slice(start, min(start + size, n_rows)), size
        start += size


def prepare(layer: Layer, X: Features, size: int) -> Any:
    """Rows for `layer.activate`, padded to `size`. The result never shares the caller's memory."""
    if not isinstance(X, np.ndarray):
        if layer.centre is None:
            return Projected(_project(layer, X, size))
        X = X.toarray()
    # Centring comes before the cast, which would lose the digits of features with a large offset.
    with np.errstate(over="ignore"):  # an overflow is refused with the hidden output that it leads to
        if layer.centre is not None:
            rounded, rest = np.asarray(layer.centre)
            X = X - rounded - rest
        if layer.norm_weights is not None:
            X = X / _norms(X, layer)[:, None]
        rows = np.zeros((size, X.shape[1]), layer.weights.dtype)
        rows[: len(X)] = X
    return rows


def _norms(X: Features, layer: Layer) -> np.ndarray:
    weights = np.asarray(layer.norm_weights)
    if isinstance(X, np.ndarray):
        squares = np.sum(np.multiply(X, weights, dtype=np.float64) ** 2, axis=1)
    else:
        values = np.multiply(X.data, weights[X.indices], dtype=np.float64)
        squares = np.bincount(_row_of_each_value(X), values**2, minlength=X.shape[0])
    return np.sqrt(np.where(squares > 0, squares, 1))


def _row_of_each_value(X: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))


def _project(layer: Layer, X: sparse.csr_array, size: int) -> Any:
    values = X.data if layer.norm_weights is None else X.data / _norms(X, layer)[_row_of_each_value(X)]
    starts = np.concatenate([X.indptr, np.full(size - X.shape[0], X.indptr[-1])])
    padded = sparse.csr_array((values.astype(layer.weights.dtype), X.indices, starts), (size, X.shape[1]))
    device = device_of(layer)
    if devices.on_host(device):
        return padded @ np.asarray(layer.weights)  # a view of the device's memory, not a copy
    return gather_product(padded, layer.weights, device)


def gather_product(X: sparse.csr_array, weights: Array, device: Any) -> Array:
    """`X @ weights` on the weights' device, at a cost that follows the non-zeros."""
    padding = (0, -X.nnz % _NONZEROS)
    parts = _row_of_each_value(X).astype(np.int32), X.indices.astype(np.int32), X.data
    product = jnp.zeros((X.shape[0], weights.shape[1]), weights.dtype, device=device)
    for chunk in zip(*(np.pad(part, padding).reshape(-1, _NONZEROS) for part in parts), strict=True):
        product = _add_nonzeros(product, weights, *chunk)
    return product


@functools.partial(jax.jit, donate_argnums=0)
def _add_nonzeros(product: Array, weights: Array, rows: Array, columns: Array, values: Array) -> Array:
    return product.at[rows].add(values[:, None] * weights[columns])
