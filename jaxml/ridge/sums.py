"""All that ridge regression needs of the rows' features F. The sums add over blocks, devices and updates."""

from __future__ import annotations

import functools
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from jaxml.data.labels import Labels
from jaxml.ridge.tiling import Tiling
from jaxml.runtime import compiled
from jaxml.runtime.devices import Device
from jaxml.solvers.cholesky import Strip, sum_of_products, tile_number

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class Sums(NamedTuple):
    """Float64, so that a row still counts after billions. W holds the weights of a pattern's known rows."""

    pattern: np.ndarray  # (labels,) as from `sampling.patterns`
    gram: np.ndarray  # (patterns, lower tiles, side, side) F'WF
    total: np.ndarray  # (tiles, patterns, side) F'W1
    cross: np.ndarray  # (tiles, labels, side) F'WY
    class_weights: np.ndarray  # (2, labels)
    weight: np.ndarray  # () of all rows

    def only(self, labels: np.ndarray, tiles: int) -> Sums:
        """For some labels, and the first landmarks."""
        return Sums(
            self.pattern[labels],
            self.gram[:, : tile_number(tiles, 0)],
            self.total[:tiles],
            self.cross[:tiles, labels],
            self.class_weights[:, labels],
            self.weight,
        )

    def add(self, other: Sums) -> None:
        """Adds, in place, sums whose patterns these have split further. Their rows lack any further label."""
        labels = len(other.pattern)
        before = np.zeros(len(self.gram), int)
        before[self.pattern[:labels]] = other.pattern
        for number, old in enumerate(before):
            self.gram[number] += other.gram[old]
            self.total[:, number] += other.total[:, old]
        self.cross[:, :labels] += other.cross
        self.class_weights[:, :labels] += other.class_weights
        self.class_weights[0, labels:] += other.weight
        self.weight[...] += other.weight


@compiled.jit
def _scaled_transpose(tile: Float[Array, "rows features"], scale: Float[Array, " rows"]) -> Array:
    return (tile * scale[:, None]).T


@functools.partial(compiled.jit, donate_argnums=0)
def _add(total: Array, part: Array) -> Array:
    return total + part


@functools.partial(compiled.jit, donate_argnums=0)
def _add_lines(total: Array, part: Array, lines: Array) -> Array:
    return total.at[lines].add(part.astype(total.dtype), mode="drop", unique_indices=True)


class Accumulator:
    """Takes rows from any thread, and keeps their sums on the device that they came from."""

    def __init__(self, pattern: np.ndarray, tiles: int, tiling: Tiling) -> None:
        self._pattern, self._tiles, self._tiling = pattern, tiles, tiling
        self._first_labels = [int(np.argmax(pattern == number)) for number in range(1, pattern.max() + 1)]
        self._patterns = 1 + len(self._first_labels)
        self._class_weights, self._weight = np.zeros((2, len(pattern))), np.zeros(())
        self._sums: dict[tuple[Any, ...], Any] = {}
        self._lock = threading.Lock()
        self._locks: defaultdict[tuple[Any, ...], threading.Lock] = defaultdict(threading.Lock)

    def add(self, strips: list[Strip], targets: Labels, device: Device) -> None:
        weights = np.stack([targets.weights, *map(targets.known_weights, self._first_labels)])
        weights = np.pad(weights, ((0, 0), (0, -len(targets) % self._tiling.side)))
        distinct: defaultdict[bytes, list[int]] = defaultdict(list)
        for number in np.flatnonzero(weights.any(axis=1)).tolist():
            distinct[weights[number].tobytes()].append(number)
        for numbers in distinct.values():
            self._add_gram(strips, weights[numbers[0]], numbers, device)
        positives = (targets.positive * targets.weights[:, None]).T.tocsr()
        positives.resize((targets.n_labels, weights.shape[1]))
        self._add_cross(strips, sparse.vstack([sparse.csr_array(weights), positives], format="csr"), device)
        class_weights = targets.class_weights()
        with self._lock:
            self._class_weights += class_weights
            self._weight += targets.weights.sum()

    def _add_gram(self, strips: list[Strip], weights: np.ndarray, numbers: list[int], device: Device) -> None:
        scales = np.sqrt(weights).astype(self._tiling.dtype).reshape(len(strips), -1)
        turned = [
            [_scaled_transpose(t, scale) for t in strip] for strip, scale in zip(strips, scales, strict=True)
        ]
        for i in range(self._tiles):
            for j in range(i + 1):
                part = sum_of_products((strip[i], strip[j]) for strip in turned)
                for number in numbers:
                    self._update((device, number, tile_number(i, j)), len(part), _add, part)

    def _add_cross(self, strips: list[Strip], lines: sparse.csr_array, device: Device) -> None:
        """Only the labels that a strip's rows have are multiplied, so the others cost nothing."""
        tiling, count = self._tiling, lines.shape[0]
        for number, strip in enumerate(strips):
            own = lines[:, number * tiling.side : (number + 1) * tiling.side]
            for batch in tiling.batches(np.flatnonzero(np.diff(own.indptr))):
                left = jax.device_put(tiling.strip(own[batch].toarray())[0], device)
                places = np.r_[batch, count + np.arange(tiling.height - len(batch))]
                for j, tile in enumerate(strip):
                    self._update(
                        (device, j), count, _add_lines, sum_of_products([(left, tile)], False), places
                    )

    def _update(self, key: tuple[Any, ...], height: int, add: Callable[..., Any], *terms: Any) -> None:
        with self._lock:
            lock = self._locks[key]
        with lock:
            total = self._sums.get(key)
            if total is None:
                total = jax.device_put(np.zeros((height, self._tiling.side)), key[0], may_alias=False)
            self._sums[key] = add(total, *terms).block_until_ready()

    def result(self) -> Sums:
        """The sums of all devices. It empties them."""
        side, patterns = self._tiling.side, self._patterns
        gram = np.zeros((patterns, tile_number(self._tiles, 0), side, side))
        lines = np.zeros((self._tiles, patterns + len(self._pattern), side))
        while self._sums:
            (_, *place), part = self._sums.popitem()
            (gram if len(place) == 2 else lines)[tuple(place)] += np.asarray(part)
        return Sums(
            self._pattern, gram, lines[:, :patterns], lines[:, patterns:], self._class_weights, self._weight
        )
