"""Implicit differentiation of the dual solution, through its KKT conditions.

A coefficient at a bound moves with that bound. The free ones keep `K a + bias = y` on their rows, and the
sum of all at zero.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from jaxml.solvers import optimality
from jaxml.solvers.optimality import Problem

if TYPE_CHECKING:
    from jaxtyping import Array

# Equal free rows make the system singular. This many roundings on its diagonal share their change evenly.
_JITTER = 4


@jax.custom_jvp
def attached(K: Array, problem: Problem, found: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    """Return the coefficients, bias and objective in `found`, with derivatives in `K` and `problem`."""
    return found


@attached.defjvp
def _tangents(primals: Any, tangents: Any) -> Any:
    (K, problem, found), (dK, change, _) = primals, tangents
    coef, bias, _ = found = attached(K, problem, found)
    K, dK = K.astype(coef.dtype), (dK + dK.T).astype(coef.dtype) / 2
    gradient = _times(K, coef) - problem.y
    above, below = coef > problem.lower, coef < problem.upper
    free, at_upper = above & below, ~below & (above | (gradient + bias < 0))
    d_coef = jnp.where(free, 0, jnp.where(at_upper, change.upper, change.lower))
    pull = change.y - _times(dK, coef)
    d_coef += _free_moves(K, free, jnp.where(free, pull - _times(K, d_coef), 0), -d_coef.sum())
    # With no free coefficient, a change that unbalances the sum frees one of two rows, according to its sign.
    # Each takes half, which gives the mean of the two one-sided derivatives.
    edges = jnp.where(above, gradient, -jnp.inf).argmax(), jnp.where(below, gradient, jnp.inf).argmin()
    d_coef -= jnp.where(free.any(), 0, d_coef.sum()) * jax.nn.one_hot(jnp.stack(edges), len(K)).mean(axis=0)

    def figures(coef: Array, gradient: Array, y: Array) -> tuple[Array, Array]:
        moved = problem._replace(y=y)
        now = optimality.measure(moved, coef, gradient, jnp.ones_like(coef))
        return optimality.bias(moved, coef, gradient, now), now.objective

    d_figures = jax.jvp(figures, (coef, gradient, problem.y), (d_coef, _times(K, d_coef) - pull, change.y))[1]
    return found, (d_coef, *d_figures)


def _free_moves(K: Array, free: Array, residual: Array, total: Array) -> Array:
    """Return the x that is 0 off the free rows, sums to `total` and makes `K x - residual` constant there."""
    size = jnp.abs(jnp.diagonal(K)).max() + jnp.finfo(K.dtype).tiny
    ridge = jnp.where(free, _JITTER * jnp.finfo(K.dtype).eps * size, size)
    border, corner = size * free, jnp.where(free.any(), 0, size)
    inner = jnp.where(free[:, None] & free, K, 0) + jnp.diag(ridge)
    system = jnp.block([[inner, border[:, None]], [border, corner]])
    return jnp.linalg.solve(system, jnp.append(residual, size * total))[:-1]


def _times(K: Array, vector: Array) -> Array:
    return jnp.matmul(K, vector, precision="highest")
