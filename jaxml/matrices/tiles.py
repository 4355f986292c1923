"""One tile of a kernel matrix, from two blocks of rows. Everything here can be traced."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxml.kernels import distances
from jaxml.kernels.base import Kernel, ProductKernel
from jaxml.matrices.products import products
from jaxml.runtime import compiled
from jaxml.runtime.pytrees import pytree
from jaxml.runtime.transforms import in_any_lane

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# Kernels with no product form hold this many (row, row, feature) terms at once: more is faster on
# a GPU, fewer stay in a CPU's cache.
TERMS_AT_ONCE = 2**20


@pytree
class Block:
    """Some rows. Two with the same id, 0 or more, are equal, and so lie at a distance of exactly 0."""

    values: Any  # (rows, features), dense or in a form from `products`
    norms: Any  # (rows,) squared lengths
    ids: Any  # (rows,)


def dense_block(values: Float[Array, "rows features"]) -> Block:
    return Block(values, jnp.sum(values * values, axis=1), jnp.full(values.shape[0], -1))


@jax.named_scope("kernel_matrix")
def evaluate(kernel: Kernel, left: Block, right: Block) -> Float[Array, "left right"]:
    if not isinstance(kernel, ProductKernel):
        return _pair_by_pair(kernel, left.values, right.values).astype(left.norms.dtype)
    same = (left.ids[:, None] == right.ids) & (right.ids >= 0)
    inner = jnp.where(same, right.norms, products(left.values, right.values))
    return kernel.from_products(inner, left.norms[:, None], right.norms).astype(left.norms.dtype)


def traced_tile(kernel: Kernel, left: Block, right: Block) -> Array:
    """`evaluate` under the caller's jit, where the rows are known only when it runs."""
    if not (distances.is_euclidean(kernel) and isinstance(right.values, jax.Array)):
        return evaluate(kernel, left, right)
    if distances.has_root(kernel):
        return evaluate(distances.ByDifferences(kernel), left, right)
    return lax.cond(
        in_any_lane(distances.are_far(kernel, right.norms, right.values.shape[1])),
        lambda: evaluate(distances.ByDifferences(kernel), left, right),
        lambda: evaluate(kernel, left, right),
    )


def _pair_by_pair(kernel: Kernel, left: Array, right: Array) -> Array:
    known = not jax.export.is_symbolic_dim(left.shape[0])
    batch = max(1, min(len(left), TERMS_AT_ONCE // max(right.size, 1))) if known else None
    # Under grad the terms are computed again, since keeping them would take a tile for each feature.
    line = jax.checkpoint(lambda x: jax.vmap(lambda z: kernel(x, z))(right), prevent_cse=False)
    return lax.map(line, left, batch_size=batch)


def map_rows(function: Callable[[Block], Array], rows: Block, width: int) -> Array:
    """Apply `function` to parts of `rows` that keep a tile of `width` columns small, and join them."""
    count, size = rows.ids.shape[0], max(64, 4 * TERMS_AT_ONCE // max(width, 1))
    if jax.export.is_symbolic_dim(count) or count <= size:
        return function(rows)
    index = jnp.minimum(jnp.arange(count + -count % size), count - 1).reshape(-1, size)
    # Under grad each tile is computed again, since keeping its terms would take several whole matrices.
    results = lax.map(
        jax.checkpoint(function, prevent_cse=False), jax.tree.map(lambda part: part[index], rows)
    )
    return results.reshape(-1, results.shape[-1])[:count]


@compiled.jit
def diagonal(kernel: Kernel, values: Float[Array, "rows features"]) -> Float[Array, " rows"]:
    return jax.vmap(lambda x: kernel(x, x))(values).astype(values.dtype)


@jax.named_scope("kernel_scores")
def add_product(
    total: Float[Array, "left labels"], coef: Float[Array, "right labels"], kernel: Kernel, *operands: Any
) -> Float[Array, "left labels"]:
    """total + tile @ coef, in the precision of `coef`."""
    return total + jnp.matmul(evaluate(kernel, *operands).astype(coef.dtype), coef, precision="highest")
