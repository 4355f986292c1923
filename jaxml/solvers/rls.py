"""Ridge regression by recursive least squares, in a square-root covariance form.

The inverse of `H'H + ridge I` is kept as `root @ root.T`, which rounding cannot make indefinite.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular

from jaxml.pytrees import pytree

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# A Cholesky factor of `I + F F'` is off by about eps * |F|^2, and the slower QR of `[I; F']` by eps * |F|.
# Blocks whose first figure exceeds this take the QR: in practice, the first few under a small ridge.
_CHOLESKY_ERROR = 2e-5
# From this size on, OpenBLAS wakes its threads for a triangular solve, and they go on spinning on the cores
# that the next products need.
_THREADED_SOLVE = 32


@pytree
class Fit:
    """The ridge solution for the rows so far, and what is needed to continue it."""

    root: Float[Array, "units units"]
    coef: Float[Array, "units labels"]


def dot(a: Array, b: Array) -> Array:
    """A matrix product in full precision, which is not the default on a GPU."""
    return jnp.matmul(a, b, precision="highest")


def absorb(
    fit: Fit,
    H: Float[Array, "rows units"],
    targets: Float[Array, "rows labels"],
    weights: Float[Array, " rows"],
) -> tuple[Fit, Float[Array, "rows labels"]]:
    """Learn a block. Also returns each row's scores from exactly the rows before it.

    With `L L' = I + F F'`, the rows of `L^-1 (targets - scores)` are what each row adds to the earlier
    ones, so a strictly lower triangle of them brings each row's score up to date.
    """
    if len(H) == 1:
        return _absorb_row(fit, H[0], targets[0], weights[0])
    scale = jnp.sqrt(weights)[:, None]
    F, scores = dot(H, fit.root), dot(H, fit.coef)
    inverse, basis, influence = _factor(F, scale)
    news = dot(inverse, scale * (targets - scores))
    gain = dot(fit.root, basis.T)
    # Andrews' update: root (I - basis' (I + L^-1)^-1 basis) is a root of the new covariance.
    shrink = dot(_invert_lower(inverse + _identity(inverse)), basis)
    learnt = Fit(fit.root - dot(gain, shrink), fit.coef + dot(gain, news))
    return learnt, scores + dot(jnp.tril(influence, -1), news)


def _absorb_row(fit: Fit, h: Array, target: Array, weight: Array) -> tuple[Fit, Array]:
    """Potter's update: the block update with scalars in place of its factorisations."""
    f, score = dot(h, fit.root), dot(h, fit.coef)
    variance = 1 + weight * jnp.sum(f * f)
    gain = dot(fit.root, f) * (weight / variance)
    shrink = f / (1 + jax.lax.rsqrt(variance))
    learnt = Fit(fit.root - gain[:, None] * shrink, fit.coef + gain[:, None] * (target - score))
    return learnt, score[None]


def _factor(F: Array, scale: Array) -> tuple[Array, Array, Array]:
    """`L^-1`, `basis = L^-1 (scale F)` and `F basis'`, where `L L' = I + (scale F) (scale F)'`."""
    gram = dot(F, F.T)
    weighted = scale * gram * scale.T

    def by_cholesky() -> tuple[Array, Array, Array]:
        inverse = _invert_lower(_cholesky(weighted + _identity(gram)))
        scaled = inverse * scale.T
        return inverse, dot(scaled, F), dot(gram, scaled.T)

    def by_qr() -> tuple[Array, Array, Array]:
        Q, R = jnp.linalg.qr(jnp.concatenate([_identity(gram), (scale * F).T]))
        rows = (Q * jnp.sign(jnp.diagonal(R))).T
        inverse, basis = jnp.tril(rows[:, : len(F)]), rows[:, len(F) :]
        return inverse, basis, dot(F, basis.T)

    error = jnp.trace(weighted) * jnp.finfo(F.dtype).eps
    return jax.lax.cond(error <= _CHOLESKY_ERROR, by_cholesky, by_qr)


def shift_ridge(fit: Fit, amount: Any) -> Fit:
    """The fit of the same rows with `amount` added to the ridge. It may be negative."""
    lower = _cholesky(_identity(fit.root) + amount * dot(fit.root.T, fit.root))
    root = solve_triangular(lower, fit.root.T, lower=True).T
    return Fit(root, fit.coef - amount * dot(root, dot(root.T, fit.coef)))


def fade(fit: Fit, kept: float, ridge: Float[Array, ""]) -> Fit:
    """Multiply the weight of every row so far by `kept`, and leave the ridge as it is."""
    return shift_ridge(Fit(fit.root * kept**-0.5, fit.coef), ridge * (1 - kept))


def _identity(square: Array) -> Array:
    return jnp.eye(len(square), dtype=square.dtype)


def _cholesky(matrix: Array) -> Array:
    return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)


def _invert_lower(lower: Array) -> Array:
    return jax.lax.platform_dependent(lower, cpu=_invert_by_halves, default=_invert_whole)


def _invert_whole(lower: Array) -> Array:
    return solve_triangular(lower, _identity(lower), lower=True)


def _invert_by_halves(lower: Array) -> Array:
    if len(lower) < _THREADED_SOLVE:
        return _invert_whole(lower)
    half = len(lower) // 2
    top, bottom = _invert_by_halves(lower[:half, :half]), _invert_by_halves(lower[half:, half:])
    corner = -dot(bottom, dot(lower[half:, :half], top))
    return jnp.block([[top, jnp.zeros_like(corner.T)], [corner, bottom]])
