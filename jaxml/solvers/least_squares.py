"""Weighted ridge regression of all labels as one differentiable JAX function.

Each solve has an implicit derivative, and is smooth in the weights even where they are 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular

from jaxml.runtime.arrays import dot
from jaxml.runtime.transforms import in_any_lane

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int

# The landmarks' matrix gets this many roundings on its diagonal, and that many times more after a failure.
_JITTER, _MOST_TRIES = 8, 8


class Fitted(NamedTuple):
    coef: Float[Array, "vectors labels"]
    residual: Float[Array, "rows labels"]
    remaining: Float[Array, "rows labels"]  # 1 minus each row's leverage


def exact(K: Float[Array, "rows rows"], targets: Array, weights: Array, alpha: Array) -> Fitted:
    identity = jnp.eye(len(K), dtype=K.dtype)
    system = K * weights + alpha * identity
    scaled = jnp.linalg.solve(system, targets)
    remaining = alpha * jnp.diagonal(jnp.linalg.solve(system, identity))
    return Fitted(
        weights[:, None] * scaled, alpha * scaled, jnp.broadcast_to(remaining[:, None], targets.shape)
    )


def on_features(F: Float[Array, "rows features"], targets: Array, weights: Array, alpha: Array) -> Fitted:
    system = dot(F.T * weights, F) + alpha * jnp.eye(F.shape[1], dtype=F.dtype)
    coef = jnp.linalg.solve(system, dot(F.T * weights, targets))
    remaining = 1 - weights * jnp.sum(F * jnp.linalg.solve(system, F.T).T, axis=1)
    return Fitted(coef, targets - dot(F, coef), jnp.broadcast_to(remaining[:, None], targets.shape))


def whitening(K: Float[Array, "landmarks landmarks"]) -> Array:
    """Return the inverse of the Cholesky factor of K, with the least jitter that lets it be factored."""

    def factor(K: Array, jitter: Array) -> Array:
        return jnp.linalg.cholesky(K + jnp.diag(jitter * jnp.finfo(K.dtype).eps * jnp.abs(jnp.diagonal(K))))

    fixed = lax.stop_gradient(K)
    jitter = lax.while_loop(
        lambda jitter: jnp.isnan(factor(fixed, jitter)).any() & (jitter < _JITTER**_MOST_TRIES),
        lambda jitter: jitter * _JITTER,
        jnp.asarray(_JITTER, K.dtype),
    )
    return solve_triangular(factor(K, jitter), jnp.eye(len(K), dtype=K.dtype), lower=True)


def by_pattern(solve: Callable[[Array], Fitted], known: Bool[Array, "rows labels"]) -> Fitted:
    """Fit each label on its known rows. `solve` takes their mask, and equal masks share a call."""
    hashes = equal_rows(known.T.astype(jnp.float32))
    first = jnp.argmax(hashes[:, None] == hashes, axis=1)
    needed = in_any_lane(first == jnp.arange(len(first))).at[0].set(False)

    def redo(fitted: Fitted, label: Array) -> Fitted:
        again = solve(known[:, label])
        return jax.tree.map(lambda new, old: jnp.where(first == label, new, old), again, fitted)

    @jax.checkpoint
    def visit(fitted: Fitted, label: Array) -> tuple[Fitted, None]:
        return lax.cond(needed[label], redo, lambda fitted, _: fitted, fitted, label), None

    def visit_all(fitted: Fitted) -> Fitted:
        return lax.scan(visit, fitted, jnp.arange(len(first)))[0]

    return lax.cond(needed.any(), visit_all, lambda fitted: fitted, solve(known[:, 0]))


def equal_rows(X: Float[Array, "rows features"]) -> Int[Array, " rows"]:
    """Return a number for each row, which equal rows share. It comes from a 64-bit hash."""
    X = lax.stop_gradient(X)
    bits = lax.bitcast_convert_type(jnp.where(X == 0, 0, X), jnp.uint32).reshape(len(X), -1)
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x45D9F3B)
    factors = jax.random.bits(jax.random.key(0), (2, bits.shape[1]), jnp.uint32) | 1
    hashes = ((bits ^ (bits >> 16))[:, None] * factors).sum(axis=2, dtype=jnp.uint32)
    return jnp.unique(hashes, axis=0, size=len(X), return_inverse=True)[1].ravel()


def held_out_residuals(fitted: Fitted, copies: Int[Array, " rows"]) -> Float[Array, "rows labels"]:
    """Return each row's residual under a fit without it and the rows that equal it."""

    def over_copies(values: Any) -> Array:
        return jax.ops.segment_sum(values, copies, len(copies))[copies]

    remaining = over_copies(fitted.remaining) - (over_copies(jnp.ones_like(copies)) - 1)[:, None]
    return fitted.residual + over_copies((1 - fitted.remaining) * fitted.residual) / remaining
