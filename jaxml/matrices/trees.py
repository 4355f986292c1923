"""A forest's sums in JAX, in tiles of trees and rows."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.model.forest import Forest, Trees
from jaxml.runtime import compiled, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import Device

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# A tile's splits fill about a megabyte, which stays in a core's cache.
_TREES, _ROWS = 64, 256


def sums(forest: Forest, X: np.ndarray, backend: Backend) -> np.ndarray:
    """Return the (rows, labels) sums of the trees' values."""
    count = len(forest.trees)
    tiled = forest.trees.take(np.minimum(np.arange(count + -count % _TREES), count - 1).reshape(-1, _TREES))
    tiled.leaves.reshape(-1, tiled.leaves.shape[-1])[count:] = 0
    result = np.empty((len(X), forest.n_labels), forest.dtype)

    @functools.cache
    def placed(device: Device) -> tuple[Trees, Array]:
        return jax.device_put((tiled, forest.categories), device)

    def add_up(start: int, device: Device) -> None:
        rows = X[start : start + _ROWS]
        columns = np.pad(rows, ((0, _ROWS - len(rows)), (0, 0))).T
        found = _tile_sums(*placed(device), columns, forest.n_labels)
        result[start : start + _ROWS] = np.asarray(found).T[: len(rows)]

    threads.each(add_up, range(0, len(X), _ROWS), backend.workers)
    return result


@functools.partial(compiled.jit, static_argnums=3)
@jax.named_scope("tree_scores")
def _tile_sums(
    tiled: Trees, categories: Array, columns: Float[Array, "features rows"], n_labels: int
) -> Float[Array, "labels rows"]:
    def add(total: Array, trees: Trees) -> tuple[Array, None]:
        return total.at[trees.labels].add(trees.values(columns, categories), indices_are_sorted=True), None

    return jax.lax.scan(add, jnp.zeros((n_labels, columns.shape[1]), columns.dtype), tiled)[0]
