"""Concrete rows on their way to the device, cut into pieces of a few fixed sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.matrices.products import sparse_times
from jaxml.model.random_layer import Layer, Projected, RandomLayer, outputs
from jaxml.runtime import compiled, forks
from jaxml.runtime.backend import Backend, Layout
from jaxml.runtime.threads import precision_scope


def device_of(layer: Layer) -> Any:
    """Where the layer's work runs. After `jax.device_get` that is the default device."""
    forks.check()
    return next(iter(layer.bias.devices() if isinstance(layer.bias, jax.Array) else jax.local_devices()))


def layout_of(layer: Layer) -> Layout:
    return Backend.layout_of(device_of(layer))


@contextlib.contextmanager
def eager(dtype: Any) -> Iterator[None]:
    """Concrete input gives concrete output in here, even within a function that the caller is tracing."""
    with precision_scope(dtype), jax.core.eval_context(), jax.set_mesh(None):
        yield


def split(n_rows: int, layout: Layout, *, one_size: bool = False) -> Iterator[tuple[slice, int]]:
    """Consecutive runs of rows, each with the size that it is padded to.

    Each size is compiled, so for a call that is made once, `one_size` is worth more than saving on padding.
    """
    sizes, start = layout.stream_pieces, 0
    while start < n_rows:
        left = n_rows if one_size else n_rows - start
        if left <= sizes[2]:
            size = next(size for size in sizes if size >= left)
        else:
            size = sizes[3] if 4 * left >= 3 * sizes[3] else sizes[2]
        yield slice(start, min(start + size, n_rows)), size
        start += size


def prepare(layer: Layer, X: Matrix, size: int) -> Any:
    """Return rows for `Layer.activate`, padded to `size`. The result never shares the caller's memory."""
    with np.errstate(over="ignore"):  # an overflow shows in the hidden output
        X = layer.normalised(X)
    if isinstance(X, np.ndarray):
        rows = np.zeros((size, X.shape[1]), X.dtype)
        rows[: len(X)] = X
        return rows
    starts = np.concatenate([X.indptr, np.full(size - X.shape[0], X.indptr[-1])])
    padded = sparse.csr_array((X.data, X.indices, starts), (size, X.shape[1]))
    return Projected(sparse_times(padded, layer.weights, layout_of(layer)))


def layer_outputs(scorer: RandomLayer, X: Matrix, device: Any = None) -> np.ndarray:
    """Return the scorer's outputs for concrete rows, computed on `device` or else where the layer is."""
    layer, regression = scorer.layer, scorer.regression
    result = np.empty((X.shape[0], scorer.width), scorer.dtype)
    with eager(scorer.dtype):
        if device is not None:
            layer, regression = jax.device_put((layer, regression), device)
        for run, size in split(len(result), layout_of(layer)):
            made = compiled_outputs(layer, regression, prepare(layer, X[run], size))
            result[run] = np.asarray(made)[: run.stop - run.start, : scorer.width]
    return result


compiled_outputs = compiled.jit(jax.named_scope("elm_scores")(outputs))
