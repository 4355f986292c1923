"""What every kernel learner ends in, and the one way to score with it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.kernels.base import Kernel
from jaxml.matrices import distances, tiles
from jaxml.matrices.frame import Frame
from jaxml.matrices.matrix import KernelMatrix, padded_size, placed
from jaxml.matrices.rows import Rows, overflow
from jaxml.matrices.tiles import Block
from jaxml.runtime import memory, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import Device
from jaxml.runtime.pytrees import pytree

# Up to this many rows leave room for a much wider tile, and so for fewer calls.
FEW_ROWS = 16
# A block of rows has about this many scores at most, however many labels there are.
_BLOCK_CELLS = 2**22
# Choosing a block's labels holds its scores this many times over.
_SCORE_COPIES = 6
# A block with fewer rows than this would be mostly padding.
_LEAST_TALL = 32


@pytree
class Expansion:
    """kernel(X, vectors) @ coef + bias"""

    kernel: Kernel
    frame: Frame
    vectors: Any  # in the frame's coordinates, as `Rows.vectors` gives them
    norms: Any  # (vectors,) their squared lengths
    support: Any  # (vectors,) which rows of the training X they are
    coef: Any  # (vectors, labels)
    bias: Any  # (labels,)
    labels: Any = None  # if `coef` leaves out constant labels, those that it has
    origins: Any = None  # for landmarks, which `support` only numbers: their training rows, or -1

    @classmethod
    def of(cls, matrix: KernelMatrix, coef: Any, bias: Any) -> Expansion:
        """With the rows of `matrix` as its vectors."""
        rows = matrix.rows
        return cls(
            matrix.kernel, matrix.frame, rows.vectors(), rows.norms[rows.index], rows.index, coef, bias
        )

    def widened(self, values: np.ndarray) -> np.ndarray:
        """From a column for each of `coef`'s to one for each label."""
        if self.labels is None:
            return values
        wide = np.zeros((len(values), len(self.bias)), values.dtype)
        wide[:, np.asarray(self.labels)] = values
        return wide

    @cached_property
    def rows(self) -> Rows:
        return self.frame.restored(*jax.tree.map(np.asarray, (self.vectors, self.norms, self.support)))

    def scores(
        self, X: Matrix, backend: Backend, then: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """The scores of checked rows, or what `then` makes of each block of them, so that none are kept.

        `then` gives a line for each row. The budget does not count the result.
        """
        then, processes, count = then or np.asarray, backend.processes, X.shape[0]
        none = then(np.zeros((0, len(self.bias)), self.frame.dtype))
        memory.require_result(count, none.shape[-1], none.dtype)
        if processes.size == 1:
            return self._fill(np.empty((count, *none.shape[1:]), none.dtype), X, backend, then)
        processes.require_same({"X": X, "the model": (self.support, self.coef, self.bias)})
        first, end = (count * rank // processes.size for rank in (processes.rank, processes.rank + 1))
        mine = np.empty((end - first, len(self.bias)), self.frame.dtype)
        # The scores themselves are sent, since each process may have its own rule.
        return then(np.concatenate(processes.gather(self._fill(mine, X[first:end], backend, np.asarray))))

    @property
    def training_rows(self) -> np.ndarray:
        return np.asarray(self.support if self.origins is None else self.origins)

    def terms(self, x: Matrix, label: int, backend: Backend) -> np.ndarray:
        """What each vector adds to one row's score."""
        matrix = KernelMatrix(self.kernel, self.frame, self.rows, backend).within(backend.budget)
        column = np.arange(len(self.bias)) if self.labels is None else np.asarray(self.labels)
        coef = np.asarray(self.coef)[:, column == label].sum(axis=1)
        if not coef.any():
            return coef
        with threads.scope(backend.workers[0]):
            row = matrix.block(0, 1, matrix.rows_of(x), own=False)
            values = [matrix.tile(row, block) for block in matrix.blocks(matrix.side(len(matrix)))]
        return np.hstack(values)[0, : len(coef)] * coef

    def traced_scores(self, X: jax.Array) -> jax.Array:
        """`scores` for dense rows under the caller's jit, vmap or grad."""
        coef = jnp.asarray(self.coef)
        if not len(coef):
            return jnp.broadcast_to(self.bias, (len(X), len(self.bias)))
        vectors = self.frame.traced_vectors(jax.tree.map(jnp.asarray, self.vectors), self.support)
        right = Block(vectors, jnp.asarray(self.norms), jnp.full(len(coef), -1))

        def score(part: jax.Array) -> jax.Array:
            values = distances.traced_tile(self.kernel, self.frame.traced_rows(part, coef.dtype), right)
            return jnp.matmul(values, coef, precision="highest")

        products = tiles.map_rows(score, X, len(coef))
        if self.labels is None:
            return products + self.bias
        return jnp.broadcast_to(self.bias, (len(X), len(self.bias))).at[:, self.labels].add(products)

    def _fill(self, out: np.ndarray, X: Matrix, backend: Backend, then: Callable[..., Any]) -> np.ndarray:
        bias, budget = np.asarray(self.bias), backend.budget
        if not (len(out) and len(self.support)):
            out[:] = then(bias[None])
            return out
        matrix = KernelMatrix(self.kernel, self.frame, self.rows, backend).within(budget)
        # Each worker also holds a block's coefficients and scores, and its rows on their way into the frame.
        row_bytes = _SCORE_COPIES * bias.nbytes + 16 * (X.size // len(out) + 1)
        label_bytes = np.asarray(self.coef)[0].nbytes
        fitting = min(_BLOCK_CELLS // len(bias), budget // 4 // (matrix.backend.sharing * row_bytes))
        tallest = min(matrix.tile_side, fitting)
        tallest = matrix.side(tallest) if tallest >= _LEAST_TALL else FEW_ROWS
        own = tallest * row_bytes + 3 * matrix.side(len(matrix)) * label_bytes
        needed = matrix.scratch_bytes + matrix.backend.sharing * own
        memory.require("Prediction", needed, budget)
        height, width, workers = (
            min(tallest, matrix.side(len(out))),
            matrix.side(len(matrix)),
            matrix.backend.workers,
        )
        starts, kept = range(0, len(out), height), {}
        if needed + padded_size(len(matrix)) * (self.rows.bytes_per_row + label_bytes) <= budget:
            if height <= FEW_ROWS:
                width = max(width, _even_width(len(matrix), matrix.tile_side**2 // FEW_ROWS))
            kept = {device: self._kept(matrix, width, height, device) for device in workers[: len(starts)]}

        def fill(start: int, device: Device) -> None:
            rows = matrix.rows_of(X[start : start + height])
            block = matrix.block(0, height, rows, own=False)
            block = (
                block if width >= len(matrix) or height <= FEW_ROWS else placed(block, device, right=False)
            )
            terms: Iterable[tuple[Block, Any]] = kept.get(device) or zip(
                _vectors(matrix, width, device), self._coefficients(width, device), strict=True
            )
            scores = self.widened(matrix.times(block, terms)[: len(rows)]) + bias
            if not np.isfinite(scores).all():
                raise overflow(scores.dtype)
            out[start : start + height] = then(scores)

        threads.each(fill, starts, workers)
        return out

    def _kept(self, matrix: KernelMatrix, width: int, height: int, device: Device) -> list[tuple[Block, Any]]:
        """The blocks of vectors and their coefficients, which stay on the device for later calls."""
        layout = matrix.backend.layout
        key, thin = (device, width, layout), height == 1 and self._density < layout.sparse_coef
        if (key, thin) not in self._placed:
            with threads.scope(device):
                self._placed[key] = self._placed.get(key) or list(_vectors(matrix, width, device))
                self._placed[key, thin] = list(self._coefficients(width, device, thin=thin))
        return list(zip(self._placed[key], self._placed[key, thin], strict=True))

    def _coefficients(self, width: int, device: Device, *, thin: bool = False) -> Iterator[Any]:
        """Those of each block, with zeros where it is padded."""
        coef = np.asarray(self.coef)
        for start in range(0, len(coef), width):
            part = coef[start : start + width]
            part = np.pad(part, ((0, width - len(part)), (0, 0)))
            yield sparse.csc_array(part, dtype=np.float64) if thin else jax.device_put(part, device)

    @cached_property
    def _density(self) -> float:
        return np.count_nonzero(np.asarray(self.coef)) / self.coef.size

    @cached_property
    def _placed(self) -> dict[Any, Any]:
        """What scoring has left on devices. It is no part of the tree."""
        return {}


def _vectors(matrix: KernelMatrix, width: int, device: Device) -> Iterator[Block]:
    return (placed(block, device, right=True) for block in matrix.blocks(width))


def _even_width(count: int, most: int) -> int:
    """The width of the fewest blocks of about `most` rows that cover `count`."""
    return padded_size(-(-count // -(-count // most)))
