"""Kernel values and kernel training data under the caller's `jit`, `vmap` or `grad`. Shapes are fixed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.data import traced
from jaxml.data.checks import check_same_rows
from jaxml.data.names import column_names
from jaxml.data.schema import Schema
from jaxml.errors import InputError
from jaxml.kernels.base import Kernel
from jaxml.kernels.centring import Centring, NoCentring
from jaxml.matrices import products, tiles
from jaxml.matrices.tiles import Block, dense_block
from jaxml.model.expansion import Expansion
from jaxml.runtime.arrays import SparseParts, dot, namespace
from jaxml.runtime.pytrees import is_traced
from jaxml.runtime.transforms import replicated

if TYPE_CHECKING:
    from jaxtyping import Array, Float


@dataclass(frozen=True)
class TracedData:
    """The input of a traced training call. Each array is NumPy's if the caller passed it concrete."""

    X: Any  # (rows, features)
    signs: Any  # (rows, labels): +1, -1, or 0 for not known
    weights: Any  # (rows,)
    valid: Any  # whether the values would pass the checks of an ordinary call
    is_complete: bool  # whether it is known that no cell is unknown
    schema: Schema
    dtype: np.dtype

    @classmethod
    def check(cls, X: Any, Y: Any, sample_weight: Any, dtype: np.dtype) -> TracedData:
        traced.require_x64(dtype)
        check_same_rows(X, Y)
        rows = traced.rows(X, dtype)
        if 0 in rows.shape:
            raise InputError(f"X has shape {rows.shape}. Training needs at least one row and one feature.")
        signs, has_labels = traced.signs(Y, len(rows))
        weights, has_weights = traced.weights(sample_weight, len(rows))
        rows, signs, weights = map(replicated, (rows, signs, weights))
        valid = has_labels & has_weights & weights.any() & namespace(rows).isfinite(rows).all()
        schema = Schema.of_matrix(rows.shape[1], column_names(X), column_names(Y))
        return cls(rows, signs, weights, valid, not is_traced(signs) and bool(signs.all()), schema, dtype)


def expansion_over(kernel: Kernel, X: Any, dtype: Any, *, centred: bool = False) -> Expansion:
    """Return an expansion that has every row of X as a vector, and no coefficients yet.

    `centred` says that the learner ignores a shift of the rows.
    """
    (count, width), kernel = X.shape, kernel._fitted(X)
    support = np.arange(count, dtype=np.int32)
    if Centring.kind(kernel) is NoCentring:
        if count != width:
            raise InputError(f"The precomputed kernel has shape {X.shape}, but must be square.")
        nothing, norms = np.zeros((count, 0), dtype), X.diagonal().astype(dtype)
        return Expansion(kernel, NoCentring(dtype.name, width), nothing, norms, support, None, None)
    centre = None
    if centred or kernel.shift_invariant:  # no score depends on the centre, so it needs no gradient
        centre = lax.stop_gradient(X.mean(axis=0)) if is_traced(X) else X.mean(axis=0, dtype=np.float64)
    if not is_traced(X):
        kernel._check(X)
    rows = _block(centring := Centring(dtype.name, width, centre), X)
    return Expansion(kernel, centring, rows.values, rows.norms, support, None, None)


def kernel_values(
    expansion: Expansion, X: Any, then: Callable[[Array], Array] = lambda values: values
) -> Float[Array, "rows columns"]:
    """Return the kernel of each row with each vector. `then` is applied to a few rows' values at a time."""
    count = len(expansion.support)
    right = Block(_vectors(expansion), jnp.asarray(expansion.norms), jnp.full(count, -1))
    rows = _block(expansion.centring, X)
    return tiles.map_rows(lambda left: then(tiles.traced_tile(expansion.kernel, left, right)), rows, count)


@jax.named_scope("kernel_scores")
def kernel_products(expansion: Expansion, X: Any) -> Float[Array, "rows columns"]:
    """Return `kernel(X, vectors) @ coef`."""
    return kernel_values(expansion, X, lambda values: dot(values, jnp.asarray(expansion.coef)))


def sparse_products(X: Any, weights: SparseParts, width: int) -> Float[Array, "rows width"]:
    """Return `X @ weights`."""
    matrix = _dense(weights, width)
    return dot(jnp.asarray(X, matrix.dtype), matrix)


def _dense(matrix: SparseParts, width: int) -> Array:
    data, indices, starts = map(jnp.asarray, matrix)
    row = jnp.repeat(jnp.arange(len(starts) - 1), jnp.diff(starts), total_repeat_length=len(data))
    return jnp.zeros((len(starts) - 1, width), data.dtype).at[row, indices].set(data)


def _block(centring: Centring, X: Any) -> Block:
    used = X if centring.columns is None else X[:, centring.columns]
    centred = (
        used if centring.centre is None else namespace(used, centring.centre).subtract(used, centring.centre)
    )
    dtype = jax.dtypes.canonicalize_dtype(centring.dtype)
    # Without the barrier, XLA would multiply concrete rows while it compiles, which is far slower.
    block = dense_block(lax.optimization_barrier(jnp.asarray(centred.astype(dtype))))
    if centring.columns is None:
        return block
    unused = dense_block(jnp.asarray(X, dtype).at[:, centring.columns].set(0))
    return replace(block, norms=block.norms + unused.norms)


def _vectors(expansion: Expansion) -> Any:
    centring = expansion.centring
    if not centring.width:  # a precomputed kernel
        return products.Lookup(None, expansion.support)
    vectors = jax.tree.map(jnp.asarray, expansion.vectors)
    if not isinstance(vectors, SparseParts):
        return vectors
    if centring.columns is not None:
        return products.CSR(*vectors)
    return _dense(vectors, centring.width)
