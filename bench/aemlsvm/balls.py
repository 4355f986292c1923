"""The core vector machine and the ball vector machine (Tsang and others, 2005 and 2007), for one label.

Both work on a'Qa over the simplex, with Q_ij = y_i y_j (K_ij + 1) + [i = j] / C. With kappa the largest
Q_ii, row i is at squared distance a'Qa - 2 (Qa)_i + kappa from the centre of a ball.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float

# Steps between looks at the clock. More cost less in calls, and overrun a time cap further.
_STEPS_AT_ONCE = 200


class Label(NamedTuple):
    K: Float[Array, "rows rows"]
    y: Float[Array, " rows"]
    diagonal: Float[Array, " rows"]  # of Q
    kappa: Float[Array, ""]
    C: float
    tol: float

    def row(self, i: Array) -> Float[Array, " rows"]:
        """Of Q."""
        return self.y[i] * self.y * (self.K[i].astype(float) + 1) + (jnp.arange(len(self.y)) == i) / self.C


class Ball(NamedTuple):
    a: Float[Array, " rows"]
    Qa: Float[Array, " rows"]
    core: Bool[Array, " rows"]  # the rows that CVM has added
    height: Float[Array, ""]  # of BVM's centre, along one added axis
    done: Bool[Array, ""]


class Solution(NamedTuple):
    """The score of x is `sum(coef * (K(X, x) + 1))`. Dividing by a'Qa has made labels comparable."""

    coef: np.ndarray
    converged: bool


def cvm_step(label: Label, ball: Ball) -> Ball:
    """One pair step on the core rows. Once those are solved, the farthest row joins them if outside."""
    a, Qa = ball.a, ball.Qa
    radius = label.kappa - a @ Qa  # squared
    in_core = jnp.where(ball.core, Qa, jnp.inf)
    # Half of the outer tolerance, so that a solved core never holds a row that is outside.
    solved = jnp.max(Qa, where=a > 0, initial=-jnp.inf) - in_core.min() <= label.tol * jnp.abs(radius) / 2
    i = _lowest(jnp.where(solved, Qa, in_core))
    done = solved & (a @ Qa - 2 * Qa[i] + label.kappa <= (1 + label.tol) ** 2 * radius)
    Qi, slope = label.row(i), Qa - Qa[i]
    curvature = jnp.maximum(label.diagonal + label.diagonal[i] - 2 * Qi, 1 / label.C)
    j = _lowest(jnp.where((a > 0) & (slope > 0), -(slope**2) / curvature, 0))
    move = jnp.where(done, 0, jnp.clip(slope[j] / curvature[j], 0, a[j]))
    a = a.at[i].add(move).at[j].add(-move)
    return Ball(a, Qa + move * (Qi - label.row(j)), ball.core.at[i].set(True), ball.height, done)


def bvm_step(label: Label, ball: Ball) -> Ball:
    """Moves a ball of fixed radius just far enough to hold the farthest row. Needs a constant diagonal."""
    i = _lowest(ball.Qa)
    distance = ball.a @ ball.Qa - 2 * ball.Qa[i] + label.kappa + ball.height**2
    done = distance <= (1 + label.tol) ** 2 * label.kappa
    stay = jnp.where(done, 1, jnp.sqrt(label.kappa / distance))
    a, Qa = (stay * ball.a).at[i].add(1 - stay), stay * ball.Qa + (1 - stay) * label.row(i)
    return Ball(a, Qa, ball.core, stay * ball.height, done)


def solve(
    step: Callable[[Label, Ball], Ball], K: Any, y: np.ndarray, C: float, tol: float, seconds: float = np.inf
) -> Solution:
    """Steps in float64 from the first row until the ball holds every row, or the time is up."""
    host, first, y = np.asarray(K), np.arange(len(y)) == 0, y.astype(np.float64)
    diagonal = host.diagonal().astype(np.float64) + 1 + 1 / C
    Qa = y[0] * y * (host[0].astype(np.float64) + 1) + first / C
    with jax.enable_x64(True):
        label = jax.device_put(Label(K, y, diagonal, diagonal.max(), C, tol))
        ball = jax.device_put(Ball(first.astype(np.float64), Qa, first, np.sqrt(diagonal.max()), np.False_))
        ball = jax.block_until_ready(_advance(step, label, ball))
        end = time.perf_counter() + seconds  # compiling does not use up the time
        while not ball.done and time.perf_counter() < end:
            ball = _advance(step, label, ball)
        a, Qa = np.asarray(ball.a), np.asarray(ball.Qa)
        return Solution(a * y / (a @ Qa), bool(ball.done))


@functools.partial(jax.jit, static_argnums=0)
def _advance(step: Callable[[Label, Ball], Ball], label: Label, ball: Ball) -> Ball:
    with jax.default_matmul_precision("highest"):
        return jax.lax.while_loop(
            lambda turn: (turn[0] < _STEPS_AT_ONCE) & ~turn[1].done,
            lambda turn: (turn[0] + 1, step(label, turn[1])),
            (0, ball),
        )[1]


def _lowest(values: Float[Array, " rows"]) -> Array:
    """`argmin` as two plain reductions, which a CPU runs faster."""
    return jnp.min(jnp.where(values == values.min(), jnp.arange(len(values), dtype=jnp.int32), len(values)))
