"""Concrete rows on their way to the device, cut into pieces of a few fixed sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, as_floats
from jaxml.elm.layer import Layer, Projected
from jaxml.matrices.products import sparse_times
from jaxml.runtime import forks
from jaxml.runtime.backend import Backend, Layout
from jaxml.runtime.pytrees import precision_scope


def device_of(layer: Layer) -> Any:
    """Where the layer's work runs. After `jax.device_get` that is the default device."""
    forks.check()
    return next(iter(layer.bias.devices() if isinstance(layer.bias, jax.Array) else jax.local_devices()))


def layout_of(layer: Layer) -> Layout:
    return Backend.layout_of(device_of(layer))


@contextlib.contextmanager
def eager(dtype: Any) -> Iterator[None]:
    """Concrete input gives concrete output in here, even within a function that the caller is tracing."""
    with precision_scope(dtype), jax.core.eval_context():
        yield


def pieces(n_rows: int, layout: Layout) -> Iterator[tuple[slice, int]]:
    """Consecutive runs of rows, each with the size that it is padded to."""
    sizes, start = layout.stream_pieces, 0
    while start < n_rows:
        left = n_rows - start
        if left <= sizes[2]:
            size = next(size for size in sizes if size >= left)
        else:
            size = sizes[3] if 4 * left >= 3 * sizes[3] else sizes[2]
        yield slice(start, min(start + size, n_rows)), size
        start += size


def prepare(layer: Layer, X: Matrix, size: int) -> Any:
    """Rows for `layer.activate`, padded to `size`. The result never shares the caller's memory."""
    if not isinstance(X, np.ndarray):
        if layer.centre is None:
            return Projected(_project(layer, X, size))
        X = X.toarray()
    X = as_floats(X, "X")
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


def _norms(X: Matrix, layer: Layer) -> np.ndarray:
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
    return sparse_times(padded, layer.weights, layout_of(layer))
