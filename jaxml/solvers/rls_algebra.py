"""Merging least-squares fits, and scoring another ridge for one, without their rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxml.model.random_layer import Regression
from jaxml.runtime import compiled
from jaxml.runtime.arrays import dot
from jaxml.solvers.rls import fit_of, shift_ridge

if TYPE_CHECKING:
    from jaxtyping import Array, Float


@compiled.jit
def join(a: Regression, b: Regression, ridge: float) -> Regression:
    """The fit of both sets of rows. Each fit is settled and has this ridge, and so has the result."""
    # The rows of an inverted root stand in for all the rows that its fit saw, so stacking joins them.
    rows_a, rows_b = jnp.linalg.inv(a.root), jnp.linalg.inv(b.root)
    Q, R = jnp.linalg.qr(jnp.concatenate([rows_a, rows_b]))
    root = solve_triangular(R, jnp.eye(len(R), dtype=R.dtype))
    targets = jnp.concatenate([dot(rows_a, a.coef), dot(rows_b, b.coef)])
    return shift_ridge(fit_of(root, dot(root, dot(Q.T, targets))), -ridge)


@compiled.jit
def generalised_cross_validation(
    root: Array,
    coef: Array,
    ridge: float,
    candidates: Float[Array, " ridges"],
    rows: float,
    sum_of_squares: float,
) -> Float[Array, " ridges"]:
    """For each candidate ridge, `(residual / rows) / (1 - degrees of freedom / rows)^2`.

    `sum_of_squares` is the weighted sum of the squared targets, over the labels in `coef`.
    """
    directions, singular, _ = jnp.linalg.svd(root)
    information = singular**-2
    energy = jnp.maximum(information - ridge, 0)
    moments = information**2 * jnp.sum(dot(directions.T, coef) ** 2, axis=1)
    shifted = energy + candidates[:, None]
    residual = sum_of_squares - jnp.sum(moments * (shifted + candidates[:, None]) / shifted**2, axis=1)
    spare_rows = rows - jnp.sum(energy / shifted, axis=1)
    # Either can reach zero only through rounding, where the candidate is too small to judge.
    return jnp.where((residual > 0) & (spare_rows > 0), rows * residual / spare_rows**2, jnp.inf)
