"""The whole solve as one JAX function, for use under the caller's jit, vmap and grad."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.runtime import compiled, devices
from jaxml.runtime.backend import Backend
from jaxml.runtime.pytrees import is_traced
from jaxml.runtime.transforms import without_gradient
from jaxml.solvers import dual, implicit, optimality, reads
from jaxml.solvers import schedule as schedules
from jaxml.solvers.optimality import Diagnostics, History, Problem, Status
from jaxml.solvers.runs import Stop
from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float


# A derivative depends on exactly which rows are free. At the usual tol a few are still on the wrong side,
# which can move it by a tenth. So under grad the solver goes on to this share of tol.
_SHARE_FOR_GRADIENTS = 0.01


class _Loop(NamedTuple):
    state: dual.DualState
    diagnostics: Diagnostics
    history: History
    status: Any


class Solved(NamedTuple):
    """The labels' solutions, along the first axis. `coef`, `bias` and `objective` are differentiable."""

    coef: Any
    bias: Any
    status: Any
    gap: Any
    steps: Any
    objective: Any


def solve(K: Float[Array, "rows rows"], problems: Problem, tol: Any, max_steps: Any) -> Solved:
    """Solve (labels, rows) problems over one matrix. `tol` and `max_steps` may be traced too."""
    stop = Stop.check(1 if is_traced(tol) else tol, None if is_traced(max_steps) else max_steps, len(K))
    limit = jnp.asarray(max_steps if is_traced(max_steps) else stop.max_steps, jnp.int32)
    wide = jax.dtypes.canonicalize_dtype(np.float64)
    problems = Problem(*(jnp.broadcast_to(part, problems.y.shape).astype(wide) for part in problems))
    layout = schedules.of(Backend.layout_of(devices.resolve()[0]))
    solved = _solve(K, problems, jnp.asarray(tol, wide), limit, layout)
    message = "tol only says when to stop, so the solution has no gradient by it. Pass it as a plain number."
    return without_gradient(message, solved, tol) if is_traced(tol) else solved


@functools.partial(compiled.jit, static_argnums=4)
def _solve(K: Array, problems: Problem, tol: Array, max_steps: Array, schedule: Schedule) -> Solved:
    return jax.vmap(lambda problem: _solved(1.0, schedule, K, problem, tol, max_steps))(problems)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _solved(share: float, schedule: Schedule, K: Array, problem: Problem, tol: Any, max_steps: Any) -> Solved:
    """Aim for this share of `tol`, and report on `tol` itself."""
    state, now, _, status = _iterated(K, problem, share * tol, max_steps, schedule)
    status = jnp.where(
        (now.gap <= tol) & (now.noise <= tol) & (status != Status.NOT_FINITE), Status.CONVERGED, status
    )
    bias = optimality.bias(problem, state.coef, state.gradient, now)
    return Solved(state.coef, bias, status.astype(jnp.int32), now.gap, state.steps, now.objective)


@_solved.defjvp
def _tangents(share: float, schedule: Schedule, primals: Any, tangents: Any) -> tuple[Solved, Solved]:
    found = _solved(_SHARE_FOR_GRADIENTS, schedule, *primals)
    coef, bias, objective = implicit.tangents(primals[0], primals[1], found.coef, found.bias, *tangents[:2])
    count = np.zeros((), jax.dtypes.float0)
    return found, Solved(coef, bias, count, jnp.zeros_like(found.gap), count, objective)


def _iterated(K: Array, problem: Problem, tol: Any, max_steps: Any, schedule: Schedule) -> _Loop:
    """Run the solver in a `while_loop`, recomputing the gradient after every `dual.advance`."""
    diagonal, schedule = jnp.diagonal(K), replace(schedule, lanes=1)
    advance = schedule.batchable(functools.partial(dual.advance, schedule=schedule))

    def check(state: dual.DualState, history: History, claimed: Any) -> _Loop:
        gradient = reads.times(K, state.coef) - problem.y
        now = optimality.measure(problem, state.coef, gradient, diagonal)
        history = optimality.record(history, now)._replace(misses=history.misses + claimed)
        status = optimality.verdict(now, history, tol, state.steps >= max_steps)
        return _Loop(dual.resume(state._replace(gradient=gradient), now), now, history, status)

    def proceed(loop: _Loop) -> _Loop:
        target = optimality.target(loop.diagnostics.noise, tol)
        state = advance(K, (problem.lower, problem.upper), loop.state, target, max_steps)
        return check(state, loop.history, state.gap <= target)

    start = jax.tree.map(jnp.asarray, dual.init(jnp.zeros_like(problem.y), -problem.y, schedule))
    first = check(start, History(), jnp.int32(0))
    return lax.while_loop(lambda loop: loop.status == Status.RUNNING, proceed, first)
