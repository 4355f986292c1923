"""The dual problem, how far a point is from solving it, and when to stop.

    minimise  a'Ka / 2 - y'a    subject to  sum(a) = 0,  lower <= a <= upper

Coefficients are signed: y * alpha. The functions take NumPy or JAX arrays, so that the loop on the
host and the loop under the caller's jit stop by one rule.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

# Reviews in a row with no better gap or objective, after which the precision limit is reached.
_PATIENCE = 4
# Recomputed gradients that may contradict the running one before the same is concluded.
_MISSES_ALLOWED = 8
# The noise estimate is on the safe side, so solving goes on until the gap is this share of it.
_SHARE_OF_NOISE = 0.125


class Status(IntEnum):
    """Why a label's solver stopped, if it has."""

    CONVERGED = 0
    CONSTANT = 1  # one class only, so there is nothing to solve
    MAX_STEPS = 2
    PRECISION_LIMIT = 3
    NOT_FINITE = 4
    INVALID_INPUT = 5  # under tracing, where it cannot be refused
    RUNNING = 6


class Problem(NamedTuple):
    """One label. The box holds C and every weight; a row that takes no part has a box of width zero."""

    y: Any  # (rows,)
    lower: Any
    upper: Any


class Diagnostics(NamedTuple):
    """How near a point is to the optimum."""

    gap: Any  # how far the worst pair is from optimal; LIBSVM stops on the same quantity
    level: Any  # the gradient halfway between that pair
    objective: Any
    noise: Any  # how much the rounding of the kernel values may hide of the gap


class History(NamedTuple):
    """What the stopping rule remembers between reviews."""

    best_gap: Any = np.inf
    best_objective: Any = np.inf
    idle: Any = 0
    misses: Any = 0


def measure(problem: Problem, coef: Any, gradient: Any, diagonal: Any) -> Diagnostics:
    """Return the KKT gap, the objective and the rounding error at `coef`."""
    xp = coef.__array_namespace__()
    highest = xp.where(coef > problem.lower, gradient, -np.inf).max()
    lowest = xp.where(coef < problem.upper, gradient, np.inf).min()
    noise = rounding(coef, diagonal)
    objective = (coef * (gradient - problem.y)).sum() / 2
    middle = xp.where(
        xp.isfinite(lowest), xp.where(xp.isfinite(highest), (highest + lowest) / 2, lowest), highest
    )
    return Diagnostics(
        xp.maximum(highest - lowest, 0), xp.where(xp.isfinite(middle), middle, 0), objective, noise
    )


def rounding(coef: Any, diagonal: Any) -> Any:
    """Estimate the gradient's rounding error. Those of the kernel values add up as a random walk."""
    xp = coef.__array_namespace__()
    size = xp.where(coef != 0, abs(diagonal), 0).astype(coef.dtype)
    return np.finfo(diagonal.dtype).eps * xp.sqrt(size.max()) * xp.sqrt((coef * coef * size).sum())


def target(noise: Any, tol: Any) -> Any:
    """Return the gap at which steps stop and a check is due."""
    return noise.__array_namespace__().maximum(tol, _SHARE_OF_NOISE * noise)


def record(history: History, now: Diagnostics) -> History:
    """Return the history with one more measurement."""
    xp = now.gap.__array_namespace__()
    better = (now.gap < history.best_gap) | (now.objective < history.best_objective)
    return history._replace(
        best_gap=xp.minimum(now.gap, history.best_gap),
        best_objective=xp.minimum(now.objective, history.best_objective),
        idle=xp.where(better, 0, history.idle + 1),
    )


def verdict(now: Diagnostics, history: History, tol: Any, out_of_steps: Any) -> Any:
    """Return the status, which is final only if `now` was measured on a recomputed gradient."""
    xp = now.gap.__array_namespace__()
    stalled = (history.idle >= _PATIENCE) | (history.misses >= _MISSES_ALLOWED)
    # NumPy takes several times as long over an enum as over an int.
    status = xp.where(out_of_steps, int(Status.MAX_STEPS), int(Status.RUNNING))
    status = xp.where(stalled | (now.gap <= target(now.noise, tol)), int(Status.PRECISION_LIMIT), status)
    status = xp.where((now.gap <= tol) & (now.noise <= tol), int(Status.CONVERGED), status)
    # Any NaN or infinity in the gradient reaches the objective, even beside a coefficient of zero.
    return xp.where(xp.isfinite(now.objective), status, int(Status.NOT_FINITE))


def bias(problem: Problem, coef: Any, gradient: Any, now: Diagnostics) -> Any:
    """Return LIBSVM's bias: the mean over free support vectors, or else the middle of the allowed range."""
    xp = coef.__array_namespace__()
    free = (coef > problem.lower) & (coef < problem.upper)
    return -xp.where(free.any(), xp.where(free, gradient, 0).sum() / xp.maximum(free.sum(), 1), now.level)
