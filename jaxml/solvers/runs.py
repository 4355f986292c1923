"""The host's record of one label's solve, from its task to its outcome."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxml.data.checks import as_count, as_number
from jaxml.solvers import dual, optimality
from jaxml.solvers.optimality import History, Problem, Status
from jaxml.solvers.programs import padded
from jaxml.solvers.schedule import Schedule

# Rows and a value for each: a vector that is mostly zero.
Sparse = tuple[np.ndarray, np.ndarray]
# Float64 vectors that a run holds at its peak, on the host and as arguments and results of a call.
VECTORS_PER_RUN = 16
# Steps are counted in int32, with room for the last round.
_MOST_STEPS = 2**31 - 2**16


class Task(NamedTuple):
    """One label's dual problem, with an optional warm start."""

    problem: Problem
    start: Sparse | None = None  # feasible coefficients to begin from
    watch: np.ndarray | None = None  # rows whose scores are wanted, such as a held-out fold


# Tasks are made when their turn comes, since all labels' boxes together can outweigh the data.
MakeTask = Callable[[], Task]


class Stop(NamedTuple):
    """The stopping criteria."""

    tol: float
    max_steps: int
    confirmed: bool = True  # whether the end waits for a recomputed gradient, which a rough fit can spare

    @classmethod
    def check(cls, tol: Any, max_steps: Any, rows: int) -> Stop:
        """Validate the criteria. With no `max_steps`, LIBSVM's own limit applies."""
        steps = max(10**7, 100 * rows) if max_steps is None else as_count(max_steps, "max_steps", at_least=1)
        return cls(as_number(tol, "tol", above=0), min(steps, _MOST_STEPS))


class Outcome(NamedTuple):
    """One label's solution, and how its solver stopped."""

    status: int  # a `Status`
    gap: float
    steps: int
    objective: float
    bias: float
    support: np.ndarray  # rows with a coefficient
    coef: np.ndarray  # float64, one for each of those
    watched: np.ndarray | None = None


class Run:
    """Holds a label's state between compiled calls, and applies the stopping rule to it."""

    def __init__(
        self,
        number: int,
        task: Task,
        diagonal: np.ndarray,
        stop: Stop,
        schedule: Schedule,
        first_equal: Any = None,
    ) -> None:
        """`first_equal` gives, for each row, the position of the first row that equals it."""
        self.first_equal = first_equal
        self.number, self.watch, self.diagonal, self.stop = number, task.watch, diagonal, stop
        self.problem = Problem(*(padded(part, len(diagonal)) for part in task.problem))
        coef = np.zeros(len(diagonal))
        if task.start is not None:
            coef[task.start[0]] = task.start[1]
            np.clip(coef, self.problem.lower, self.problem.upper, out=coef)
        self.history, self.status = History(), Status.RUNNING
        self.state = dual.init(coef, -self.problem.y, schedule)
        self.check_due = task.start is not None  # a start has no gradient yet
        if not self.check_due:
            self.check(0.0)

    @property
    def ready(self) -> bool:
        """Whether it is waiting for steps."""
        return self.status == Status.RUNNING and not self.check_due

    @property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        return self.problem.lower, self.problem.upper

    @property
    def target(self) -> np.float64:
        return optimality.target(self.diagnostics.noise, self.stop.tol)

    @property
    def nonzero(self) -> Sparse:
        rows = np.flatnonzero(self.state.coef != 0)
        return rows, np.asarray(self.state.coef)[rows]

    def review(self, state: dual.DualState) -> None:
        """Take the state after some steps, and ask for a check if it looks final."""
        if state.gap <= self.target:
            self.state, self.check_due = state, True
            if not self.stop.confirmed:
                self.check(state.gradient + self.problem.y)
            return
        self._measure(state)
        self.history = optimality.record(self.history, self.diagnostics)
        self.check_due = self._verdict() != Status.RUNNING

    def check(self, product: Any) -> None:
        """Apply the stopping rule, given K @ coef up to a constant. Only this can end the run."""
        self._measure(self.state._replace(gradient=product - self.problem.y))
        self.history = self.history._replace(misses=self.history.misses + 1)
        self.status, self.check_due = self._verdict(), False

    def outcome(self) -> Outcome:
        """Return the solution of a finished run."""
        now, gradient = self.diagnostics, self.state.gradient
        with np.errstate(all="ignore"):
            bias = float(optimality.bias(self.problem, self.state.coef, gradient, now))
        watched = None if self.watch is None else gradient[self.watch] + self.problem.y[self.watch] + bias
        rows, coef = self.nonzero
        figures = float(now.gap), int(self.state.steps), float(now.objective), bias
        return Outcome(self.status, *figures, rows.astype(np.int32), coef, watched)

    def _measure(self, state: dual.DualState) -> None:
        with np.errstate(all="ignore"):  # an overflow becomes a status
            self.diagnostics = optimality.measure(self.problem, state.coef, state.gradient, self.diagonal)
            if self.first_equal is not None and self.diagnostics.noise > self.stop.tol:
                # Equal rows with opposite labels have huge coefficients, whose errors cancel.
                net = np.bincount(self.first_equal, state.coef[: len(self.first_equal)], len(self.diagonal))
                self.diagnostics = self.diagnostics._replace(noise=optimality.rounding(net, self.diagonal))
        self.state = dual.resume(state, self.diagnostics)

    def _verdict(self) -> Status:
        out_of_steps = self.state.steps >= self.stop.max_steps
        return Status(int(optimality.verdict(self.diagnostics, self.history, self.stop.tol, out_of_steps)))
