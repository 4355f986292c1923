"""What JAX does for a trained model. It scores in tiles on devices, or under the caller's transformation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data.checks import Matrix
from jaxml.elm import layer, pieces
from jaxml.kernels.base import Kernel
from jaxml.matrices import scoring, traced, trees
from jaxml.model.forest import Forest
from jaxml.model.random_layer import RandomLayer
from jaxml.model.scorer import FEW_ROWS
from jaxml.model.stream import State
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import Device, local, resolve
from jaxml.runtime.processes import joint
from jaxml.runtime.threads import precision_scope
from jaxml.runtime.transforms import shard_by_shard

__all__ = ["Tiled", "Traced", "first_device", "joint", "pair_values", "placed", "shard_by_shard"]

# Asking the system what is free takes longer than scoring a row, so a few rows are taken to have this much.
_SMALL_CALL_BUDGET = 2**30


@dataclass(frozen=True)
class Tiled(scoring.KernelTiles):
    chosen: bool = False  # whether the caller named the devices; else a stream state stays on its own

    @classmethod
    def of(cls, n_rows: int, memory_budget: Any, devices: Any) -> Tiled:
        if memory_budget is None and n_rows <= FEW_ROWS:
            return cls(Backend.on(resolve(devices), _SMALL_CALL_BUDGET), chosen=devices is not None)
        return cls(Backend.of(devices, memory_budget), chosen=devices is not None)

    @property
    def budget(self) -> int:
        return self.backend.budget

    def for_blocks(self, wanted: int, affordable: int, row_bytes: int) -> tuple[int, Tiled]:
        """Return the rows in a block, which give each worker a tile, and the engine for such blocks."""
        height = min(affordable, max(wanted, len(self.backend.workers) * scoring.LOWEST_FULL_TILE))
        if self.chosen:
            (height,) = self.backend.processes.least(height)
        return height, replace(self, reserved=height * row_bytes)

    def layer_outputs(self, scorer: RandomLayer, X: Matrix) -> np.ndarray:
        return pieces.layer_outputs(scorer, X, self.backend.workers[0] if self.chosen else None)

    def tree_sums(self, forest: Forest, X: np.ndarray) -> np.ndarray:
        return trees.sums(forest, X, self.backend)


class Traced:
    kernel_products = staticmethod(traced.kernel_products)
    sparse_products = staticmethod(traced.sparse_products)
    layer_outputs = staticmethod(layer.traced_outputs)


def first_device(devices: Any) -> Device:
    return local(resolve(devices))[0]


def placed(state: State, device: Device) -> State:
    with precision_scope(state._dtype):
        return jax.device_put(state, device)


def pair_values(kernel: Kernel, vectors: np.ndarray) -> np.ndarray:
    """Return the kernel's float64 values between each two of a few vectors, with nothing compiled."""
    with precision_scope(vectors.dtype):
        rows = list(map(jnp.asarray, vectors))
        values = [float(kernel(x, z)) for x in rows for z in rows]
    return np.reshape(values, (len(rows), len(rows)))
