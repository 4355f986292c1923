"""The Cholesky factor of a large matrix, in square tiles of which only the lower triangle exists.

Nearly all the work is one small program, the product of two tiles, whatever the size of the matrix. So
little is compiled, every core has work, and Ctrl-C is felt at once. A strip is a list of tiles side by side.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.runtime import compiled, threads

if TYPE_CHECKING:
    from jaxtyping import Array, Float

Strip = list[Any]
# Calls a function once for each item, in order, on whichever thread is free.
Each = Callable[[Callable[[Any], None], Iterable[Any]], None]

# A thread that waits for another's tile looks up this often, to see whether the run was stopped.
_POLL_SECONDS = 0.05
_lapack_lock = threading.Lock()


class NotPositive(ArithmeticError):
    """The matrix is not positive definite at this precision."""


@functools.partial(compiled.jit, static_argnames="transposed")
@jax.named_scope("ridge_products")
def product(left: Array, right: Array, transposed: bool = True) -> Array:
    """Return left @ right.T if `transposed`, and else left @ right."""
    return jnp.matmul(left, right.T if transposed else right, precision="highest")


@functools.partial(compiled.jit, static_argnames="transposed", donate_argnums=0)
def _add_product(total: Array, left: Array, right: Array, transposed: bool) -> Array:
    return total + product(left, right, transposed)


@functools.partial(compiled.jit, static_argnames="transposed")
def _substituted(tile: Array, known: Array, inverse: Array, transposed: bool) -> Array:
    return product(tile - known, inverse, transposed)


def sum_of_products(pairs: Iterable[tuple[Any, Any]], transposed: bool = True) -> Any:
    """Return the sum of `product` over the pairs, or None if there are none."""
    total = None
    for left, right in pairs:
        threads.checkpoint()
        if total is None:
            total = product(left, right, transposed)
        else:
            total = _add_product(total, left, right, transposed)
    return jax.block_until_ready(total)  # or queued calls would pile up, each with its tiles


def _solved(tile: Any, known: Any, inverse: Any, transposed: bool = True) -> Any:
    """Return (tile - known) times the inverse of a diagonal tile, which is one step of substitution."""
    if known is None:
        return product(tile, inverse, transposed)
    return _substituted(tile, known, inverse, transposed)


@compiled.jit
@jax.named_scope("ridge_factor")
def _inverse_factor(tile: Array, known: Array, ridge: Float[Array, " side"]) -> tuple[Array, Array]:
    """Return the inverse factor of tile - known + diag(ridge), and the smallest ratio of pivot to ridge."""
    factor = lax.linalg.cholesky(tile - known + jnp.diag(ridge), symmetrize_input=False)
    identity = jnp.eye(len(tile), dtype=tile.dtype)
    inverse = lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
    return inverse, jnp.min(jnp.diagonal(factor) ** 2 / ridge)


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  JAX calls SciPy's LAPACK, which has to be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _diagonal_tile(tile: Any, known: Any, ridge: np.ndarray) -> Any:
    known = np.zeros(tile.shape, tile.dtype) if known is None else known
    # LAPACK's threads spin while they wait for a core. Beside ours they make a tile up to 100 times slower.
    with _lapack_lock, _blas().limit(limits=1):
        inverse, pivot = jax.block_until_ready(_inverse_factor(tile, known, ridge))
    # Without rounding no pivot is below the ridge. One far below is mostly noise, and a failure is NaN.
    if not float(pivot) >= 0.5:
        raise NotPositive
    return inverse


def tile_number(i: int, j: int) -> int:
    """Return the index of tile (i, j) when the lower triangle is listed row by row."""
    return i * (i + 1) // 2 + j


class Cholesky:
    """L with L L' = A + diag(ridge). Row i holds its tiles left of the diagonal, then that tile's inverse."""

    def __init__(self, rows: list[Strip]) -> None:
        self.rows = rows

    @classmethod
    @compiled.phase("ridge_factor")
    def of(cls, tile: Callable[[int, int], Any], ridges: np.ndarray, each: Each) -> Cholesky:
        """Factor a positive semi-definite A, calling `tile(i, j)` once for each j <= i.

        `ridges[i]` is added to the diagonal of tile (i, i), and is positive. A itself is never held.
        """
        rows: list[Strip] = [[] for _ in ridges]
        grown = threading.Condition()

        def finished(i: int, j: int) -> Any:
            with grown:
                while len(rows[i]) <= j:
                    threads.checkpoint()
                    grown.wait(_POLL_SECONDS)
            return rows[i][j]

        # A row needs only the rows above it, so the threads follow each other with no barrier.
        def fill(i: int) -> None:
            row = rows[i]
            for j in range(i + 1):
                given = tile(i, j)
                if j < i:
                    known = sum_of_products((row[k], finished(j, k)) for k in range(j))
                    new = _solved(given, known, finished(j, j))
                else:
                    new = _diagonal_tile(given, sum_of_products(zip(row, row, strict=True)), ridges[i])
                with grown:
                    row.append(new)
                    grown.notify_all()

        each(fill, range(len(rows)))
        return cls(rows)

    @classmethod
    def from_tiles(cls, tiles: Strip) -> Cholesky:
        """Rebuild a factor from the result of `tiles`."""
        count = math.isqrt(2 * len(tiles))
        return cls([tiles[tile_number(i, 0) : tile_number(i + 1, 0)] for i in range(count)])

    def tiles(self, dtype: np.dtype) -> np.ndarray:
        """Return a copy of the tiles on the host, in the order of `tile_number`."""
        return np.stack([np.asarray(tile) for row in self.rows for tile in row], dtype=dtype)

    def pivots(self) -> np.ndarray:
        """Return the squares of L's diagonal: each row's variance, given the rows before it."""
        return np.concatenate([np.asarray(row[-1]).diagonal() for row in self.rows]) ** -2.0

    def forward(self, strip: Iterable[Any], first: int = 0) -> Strip:
        """Return strip @ inv(L).T. The tiles before `first` are zero, and left out of input and result."""
        result: Strip = []
        for tile, row in zip(strip, self.rows[first:], strict=True):
            result.append(_solved(tile, sum_of_products(zip(result, row[first:-1], strict=True)), row[-1]))
        return result

    def backward(self, strip: Strip) -> Strip:
        """Return strip @ inv(L)."""
        result: Strip = []
        for j in reversed(range(len(self.rows))):
            below = (row[j] for row in self.rows[j + 1 :])
            known = sum_of_products(zip(result, below, strict=True), False)
            result.insert(0, _solved(strip[j], known, self.rows[j][j], False))
        return result
