"""Implicit differentiation of the dual solution, through its KKT conditions.

A coefficient at a bound moves with that bound. The free ones keep `K a + bias = y` on their rows, and the
sum of all at zero.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxml.runtime.indexing import take
from jaxml.solvers import optimality
from jaxml.solvers.optimality import Problem

if TYPE_CHECKING:
    from jaxtyping import Array

# Equal free rows make the system singular. This many roundings on its diagonal share their change evenly.
_JITTER = 4
# The sizes of a block of free rows, below that of the whole matrix. Each takes time to compile.
_BLOCKS = (384, 1024, 2560, 6144, 16384)


@jax.named_scope("svm_implicit_gradient")
def tangents(
    K: Array, problem: Problem, coef: Array, bias: Array, dK: Array, change: Problem
) -> tuple[Array, Array, Array]:
    """Return how a solution's coefficients, bias and objective move with K and the problem."""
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
    return d_coef, d_figures[0], d_figures[1]


def _free_moves(K: Array, free: Array, residual: Array, total: Array) -> Array:
    """Return the x that is 0 off the free rows, sums to `total` and makes `K x - residual` constant there.

    Its derivatives need only products with K, so under `vmap` all labels share that one matrix.
    """
    size = lax.stop_gradient(jnp.abs(jnp.diagonal(K)).max() + jnp.finfo(K.dtype).tiny)

    def times_system(vector: Array) -> Array:
        x, level = vector[:-1], vector[-1]
        on_free = _times(K, free * x) + _JITTER * jnp.finfo(K.dtype).eps * size * x + size * level
        last = jnp.where(free.any(), (free * x).sum(), level)
        return jnp.append(jnp.where(free, on_free, size * x), size * last)

    def solve(_: Any, sides: Array) -> Array:
        return _solved_on_free_rows(K, free, size, sides)

    return lax.custom_linear_solve(times_system, jnp.append(residual, size * total), solve, symmetric=True)[
        :-1
    ]


@jax.custom_batching.sequential_vmap
def _solved_on_free_rows(K: Array, free: Array, size: Array, sides: Array) -> Array:
    """Factor the smallest of a few blocks that holds the free rows. One label's block exists at a time."""
    first = jnp.argsort(~free, stable=True)

    def solve_on(count: int) -> Array:
        rows = first[:count]
        kept = free[rows]
        ridge = jnp.where(kept, _JITTER * jnp.finfo(K.dtype).eps * size, size)
        inner = jnp.where(kept[:, None] & kept, take(K, rows[:, None], rows), 0) + jnp.diag(ridge)
        border, corner = size * kept, jnp.where(free.any(), 0, size)
        system, rows = jnp.block([[inner, border[:, None]], [border, corner]]), jnp.append(rows, len(K))
        return (sides / size).at[rows].set(jnp.linalg.solve(system, sides[rows]))

    counts = [count for count in _BLOCKS if count < len(K)] + [len(K)]
    choice = (free.sum() > jnp.array(counts)).sum()
    return lax.switch(choice, [functools.partial(solve_on, count) for count in counts])


def _times(K: Array, vector: Array) -> Array:
    return jnp.matmul(K, vector, precision="highest")
