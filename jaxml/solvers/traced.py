"""The whole solve as one JAX function, for use under the caller's jit and vmap."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxml.solvers import dual, matrix, optimality
from jaxml.solvers.optimality import Ledger, Problem, Standing, Status
from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class _Loop(NamedTuple):
    state: dual.DualState
    standing: Standing
    ledger: Ledger
    status: Any


def solve(
    K: Float[Array, "rows rows"], problem: Problem, tol: Any, max_steps: Any, schedule: Schedule
) -> tuple[Array, ...]:
    """Coefficients, bias, status, gap, steps and objective. The gradient is recomputed after every call."""
    diagonal, schedule = jnp.diagonal(K), replace(schedule, lanes=1)

    def check(state: dual.DualState, ledger: Ledger, claimed: Any) -> _Loop:
        gradient = matrix.times(K, state.coef) - problem.y
        now = optimality.measure(problem, state.coef, gradient, diagonal)
        ledger = optimality.record(ledger, now)._replace(misses=ledger.misses + claimed)
        status = optimality.verdict(now, ledger, tol, state.steps >= max_steps)
        return _Loop(dual.resume(state._replace(gradient=gradient), now), now, ledger, status)

    def proceed(loop: _Loop) -> _Loop:
        target = optimality.target(loop.standing.noise, tol)
        state = dual.advance(K, (problem.lower, problem.upper), loop.state, target, max_steps, schedule)
        return check(state, loop.ledger, state.gap <= target)

    start = jax.tree.map(jnp.asarray, dual.init(jnp.zeros_like(problem.y), -problem.y, schedule))
    first = check(start, Ledger(), jnp.int32(0))
    state, now, _, status = lax.while_loop(lambda loop: loop.status == Status.RUNNING, proceed, first)
    bias = optimality.bias(problem, state.coef, state.gradient, now)
    return state.coef, bias, status.astype(jnp.int32), now.gap, state.steps, now.objective
