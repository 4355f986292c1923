"""The whole solve as one JAX function, for use under the caller's jit, vmap and grad."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxml.solvers import dual, implicit, optimality, reads
from jaxml.solvers.optimality import Diagnostics, History, Problem, Status
from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float


class _Loop(NamedTuple):
    state: dual.DualState
    diagnostics: Diagnostics
    history: History
    status: Any


def solve(
    K: Float[Array, "rows rows"], problem: Problem, tol: Any, max_steps: Any, schedule: Schedule
) -> tuple[Array, ...]:
    """Return coef, bias, status, gap, steps and objective. Coef, bias and objective are differentiable."""
    fixed = lax.stop_gradient((K, problem, tol))
    coef, bias, status, gap, steps, objective = _iterated(*fixed, max_steps, schedule)
    coef, bias, objective = implicit.attached(K, problem, (coef, bias, objective))
    return coef, bias, status, gap, steps, objective


def _iterated(K: Array, problem: Problem, tol: Any, max_steps: Any, schedule: Schedule) -> tuple[Array, ...]:
    """Run the solver in a `while_loop`, recomputing the gradient after every `dual.advance`."""
    diagonal, schedule = jnp.diagonal(K), replace(schedule, lanes=1)

    def check(state: dual.DualState, history: History, claimed: Any) -> _Loop:
        gradient = reads.times(K, state.coef) - problem.y
        now = optimality.measure(problem, state.coef, gradient, diagonal)
        history = optimality.record(history, now)._replace(misses=history.misses + claimed)
        status = optimality.verdict(now, history, tol, state.steps >= max_steps)
        return _Loop(dual.resume(state._replace(gradient=gradient), now), now, history, status)

    def proceed(loop: _Loop) -> _Loop:
        target = optimality.target(loop.diagnostics.noise, tol)
        state = dual.advance(K, (problem.lower, problem.upper), loop.state, target, max_steps, schedule)
        return check(state, loop.history, state.gap <= target)

    start = jax.tree.map(jnp.asarray, dual.init(jnp.zeros_like(problem.y), -problem.y, schedule))
    first = check(start, History(), jnp.int32(0))
    state, now, _, status = lax.while_loop(lambda loop: loop.status == Status.RUNNING, proceed, first)
    bias = optimality.bias(problem, state.coef, state.gradient, now)
    return state.coef, bias, status.astype(jnp.int32), now.gap, state.steps, now.objective
