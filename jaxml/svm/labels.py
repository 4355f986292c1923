"""From labels to the solver's tasks and back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxml.errors import Advice, InputError, Option
from jaxml.kernels.base import Kernel
from jaxml.kernels.functions import Linear
from jaxml.matrices.matrix import KernelMatrix
from jaxml.matrices.training import TrainingData
from jaxml.model.rule import CONSTANT_SCORE
from jaxml.runtime.progress import Tick
from jaxml.solvers.optimality import Problem, Status
from jaxml.solvers.runs import Outcome, Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import costs
from jaxml.svm.costs import ClassWeight


class Label(NamedTuple):
    """One binary problem over a solver's rows."""

    signs: np.ndarray
    weights: np.ndarray
    C: float
    costs: tuple[float, float]  # the factors on C for negative and positive rows
    sizes: tuple[float, float]  # the weights of those classes

    @classmethod
    def of(
        cls, signs: np.ndarray, weights: np.ndarray, C: float, class_weight: ClassWeight, label: int
    ) -> Label:
        sizes = float((weights * (signs < 0)).sum()), float((weights * (signs > 0)).sum())
        return cls(signs, weights, C, costs.class_costs(class_weight, label, *sizes), sizes)

    @property
    def work(self) -> float:
        """Grows with the time to solve: most support vectors come from the lighter class. 0 if constant."""
        return min(size * cost for size, cost in zip(self.sizes, self.costs, strict=True))

    def task(self) -> Task:
        """A row of unknown sign or of weight 0 gets a box of width zero."""
        with np.errstate(over="ignore", invalid="ignore"):
            lower = -self.C * self.costs[0] * self.weights * (self.signs < 0)
            upper = self.C * self.costs[1] * self.weights * (self.signs > 0)
            if not np.isfinite(upper.sum() - lower.sum()):
                raise InputError(
                    Option("C"),
                    " times the sample and class weights overflows. ",
                    Advice("Lower C or the weights.", "Lower -C."),
                )
        return Task(Problem(self.signs.astype(np.float64), lower, upper))

    def constant(self) -> Outcome:
        bias = CONSTANT_SCORE if self.sizes[1] * self.costs[1] > 0 else -CONSTANT_SCORE
        return Outcome(Status.CONSTANT, 0.0, 0, 0.0, bias, np.zeros(0, np.int32), np.zeros(0))


def solve(
    solver: Solver, labels: Sequence[Label], stop: Stop, tick: Tick, task: Callable[[int], Task] | None = None
) -> list[Outcome]:
    """An outcome for each label. `task(i)` may stand in for `labels[i].task()`, to add a start or a watch."""
    order = sorted((i for i, label in enumerate(labels) if label.work > 0), key=lambda i: -labels[i].work)
    tick(len(labels) - len(order))
    makers = [labels[i].task if task is None else functools.partial(task, i) for i in order]
    solved = dict(zip(order, solver.solve(makers, stop, tick), strict=True))
    return [solved[i] if i in solved else label.constant() for i, label in enumerate(labels)]


def held_bytes(matrix: KernelMatrix, labels: int, rows_per_label: int | None = None) -> int:
    """What training holds beside the solver: the rows, the support vectors and the largest results."""
    count = len(matrix)
    results = 12 * labels * min(count, rows_per_label or count)
    return 2 * matrix.rows.nbytes + count * (32 + labels * (1 + matrix.dtype.itemsize)) + results


def as_stop(tol: Any, max_steps: Any, data: TrainingData) -> Stop:
    stop = Stop.check(tol, max_steps, len(data.kept))
    data.backend.processes.require_same({"tol or max_steps": stop})
    return stop


def matrix_of(data: TrainingData, kernel: Kernel) -> KernelMatrix:
    """With a bias the coefficients add up to zero, so a linear model ignores a shift as well."""
    return data.matrix(kernel, centred=isinstance(kernel, Linear))


def require_same(matrix: KernelMatrix, labels: Sequence[Label]) -> None:
    """Refuses unless all of the matrix's processes are about to solve the same problems."""
    kernel, processes = matrix.kernel, matrix.backend.processes
    if processes.size > 1:
        # Sums differ in their last digits between machines, and a fitted gamma or cost is made of sums.
        numbers = [*jax.tree.leaves(kernel), *(part for label in labels for part in (label.C, *label.costs))]
        settings = type(kernel).__name__, np.array([f"{number:.6g}" for number in numbers])
        processes.require_same({"the kernel, C or class_weight": settings})
