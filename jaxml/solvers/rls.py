"""Ridge regression by recursive least squares, in a square-root covariance form.

The inverse of `H'H + ridge I` is kept as `root @ root.T`, which rounding cannot make indefinite.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from jaxml.model.random_layer import SLOTS, Regression
from jaxml.runtime.arrays import dot, namespace
from jaxml.runtime.indexing import put

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# A Cholesky factor of `I + F F'` is off by about eps * |F|^2, and the slower QR of `[F'; I]` by eps * |F|.
# Blocks whose first figure exceeds this take the QR: in practice, the first few under a small ridge.
_CHOLESKY_ERROR = 2e-5
# From this size on, OpenBLAS wakes its threads for a triangular solve, and they go on spinning on the cores
# that the next products need.
_THREADED_SOLVE = 32


def fit_of(root: Any, coef: Any) -> Regression:
    """A fit with nothing carried and nothing waiting. NumPy arrays give NumPy arrays."""
    xp = namespace(root)
    gains, shrinks, errors = (xp.zeros((SLOTS, part.shape[1]), root.dtype) for part in (root, root, coef))
    return Regression(root, coef, xp.zeros_like(coef), gains, shrinks, errors, xp.zeros((), np.int32))


def settle(fit: Regression, *, at_least: int = 1) -> Regression:
    """Add the waiting steps, if there are this many."""
    return jax.lax.cond(fit.waiting >= at_least, settled, lambda fit: fit, fit)


def settled(fit: Regression) -> Regression:
    coef, carry = two_sum(fit.coef, dot(fit.gains.T, fit.errors) + fit.carry)
    return replace(fit_of(fit.root - dot(fit.gains.T, fit.shrinks), coef), carry=carry)


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum, and exactly what the rounding left out (Knuth)."""
    rounded = a + b
    taken = rounded - a
    return rounded, (a - (rounded - taken)) + (b - taken)


@jax.named_scope("elm_least_squares")
def absorb(
    fit: Regression,
    H: Float[Array, "rows units"],
    targets: Float[Array, "rows labels"],
    weights: Float[Array, " rows"],
) -> tuple[Regression, Float[Array, "rows labels"]]:
    """Learn a block. Also returns each row's scores from exactly the rows before it.

    With `L L' = I + F F'`, the rows of `L^-1 (targets - scores)` are what each row adds to the earlier
    ones, so a strictly lower triangle of them brings each row's score up to date.
    A block of several rows needs a settled fit.
    """
    if len(H) == 1:
        fit, scores = absorb_row(fit, H[0], targets[0], weights[0])
        return settle(fit, at_least=len(fit.gains)), scores
    scale = jnp.sqrt(weights)[:, None]
    F, scores = dot(H, fit.root), dot(H, fit.coef)
    inverse, basis, influence = _factor(F, scale)
    news = dot(inverse, scale * (targets - scores))
    gain = dot(fit.root, basis.T)
    # Andrews' update: root (I - basis' (I + L^-1)^-1 basis) is a root of the new covariance.
    shrink = dot(_invert_lower(inverse + _identity(inverse)), basis)
    coef, carry = two_sum(fit.coef, dot(gain, news) + fit.carry)
    learnt = replace(fit, root=fit.root - dot(gain, shrink), coef=coef, carry=carry)
    return learnt, scores + dot(jnp.tril(influence, -1), news)


@jax.named_scope("elm_least_squares")
def absorb_row(fit: Regression, h: Array, target: Array, weight: Array) -> tuple[Regression, Array]:
    """Potter's update: the block update with scalars in place of its factorisations.

    It leaves `root`, `coef` and `carry` as they are. Settle the fit as soon as all its slots are waiting.
    """
    shares = dot(fit.gains, h)
    f, score = dot(h, fit.root) - dot(shares, fit.shrinks), dot(h, fit.coef) + dot(shares, fit.errors)
    variance = 1 + weight * jnp.sum(f * f)
    gain = (dot(fit.root, f) - dot(dot(fit.shrinks, f), fit.gains)) * (weight / variance)
    shrink = f * jnp.sign(weight) / (1 + jax.lax.rsqrt(variance))
    learnt = replace(
        fit,
        gains=put(fit.gains, fit.waiting, gain),
        shrinks=put(fit.shrinks, fit.waiting, shrink),
        errors=put(fit.errors, fit.waiting, (target - score) * jnp.sign(weight)),
        waiting=fit.waiting + (weight > 0),
    )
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
        # With the large rows first, the small entries of L^-1 keep their relative accuracy.
        Q, R = jnp.linalg.qr(jnp.concatenate([(scale * F).T, _identity(gram)]))
        rows = (Q * jnp.sign(jnp.diagonal(R))).T
        basis, inverse = rows[:, : -len(F)], jnp.tril(rows[:, -len(F) :])
        return inverse, basis, dot(F, basis.T)

    error = jnp.trace(weighted) * jnp.finfo(F.dtype).eps
    return jax.lax.cond(error <= _CHOLESKY_ERROR, by_cholesky, by_qr)


def shift_ridge(fit: Regression, amount: Any) -> Regression:
    """The fit of the same rows as a settled one, with `amount` added to the ridge. It may be negative."""
    lower = _cholesky(_identity(fit.root) + amount * dot(fit.root.T, fit.root))
    root = solve_triangular(lower, fit.root.T, lower=True).T
    return fit_of(root, fit.coef - amount * dot(root, dot(root.T, fit.coef)))


def fade(fit: Regression, kept: float, ridge: Float[Array, ""]) -> Regression:
    """Multiply the weight of every row so far by `kept`, and leave the ridge as it is."""
    fit = settle(fit)
    return shift_ridge(fit_of(fit.root * kept**-0.5, fit.coef), ridge * (1 - kept))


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


@jax.custom_jvp
def attached(fit: Regression, H: Array, targets: Array, weights: Array, ridge: Array) -> Regression:
    """Return a settled fit of these rows, with the derivatives that its normal equations imply."""
    return fit


@attached.defjvp
@jax.named_scope("elm_implicit_gradient")
def _tangents(primals: Any, tangents: Any) -> tuple[Regression, Regression]:
    fit = attached(*primals)

    def equations(H: Array, targets: Array, weights: Array, ridge: Array) -> tuple[Array, Array]:
        whitened = dot(H, fit.root)
        weighted = whitened.T * weights
        balance = dot(weighted, targets - dot(H, fit.coef)) - ridge * dot(fit.root.T, fit.coef)
        return balance, dot(weighted, whitened) + ridge * dot(fit.root.T, fit.root)

    balance, gram = jax.jvp(equations, primals[1:], tangents[1:])[1]
    return fit, replace(tangents[0], coef=dot(fit.root, balance), root=-dot(fit.root, gram) / 2)
