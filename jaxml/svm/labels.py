"""From labels to the solver's tasks and back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxml.cluster.team import team_of
from jaxml.runtime.progress import Tick
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Outcome, Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import costs
from jaxml.svm.costs import ClassWeight

# The size of a constant label's score: finite, and beyond any fitted score, so that it ranks first or last.
CONSTANT_SCORE = 1e9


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
        sizes = costs.class_sizes(signs, weights)
        return cls(signs, weights, C, costs.class_costs(class_weight, label, *sizes), sizes)

    @property
    def work(self) -> float:
        """Grows with the time to solve: most support vectors come from the lighter class. 0 if constant."""
        return min(size * cost for size, cost in zip(self.sizes, self.costs, strict=True))

    def task(self) -> Task:
        return Task(costs.problem(self.signs, self.weights, self.C, self.costs))

    def constant(self) -> Outcome:
        bias = CONSTANT_SCORE if self.sizes[1] * self.costs[1] > 0 else -CONSTANT_SCORE
        return Outcome(Status.CONSTANT, 0.0, 0, 0.0, bias, np.zeros(0, np.int32), np.zeros(0))


def solve(
    solver: Solver, labels: Sequence[Label], stop: Stop, tick: Tick, task: Callable[[int], Task] | None = None
) -> list[Outcome]:
    """An outcome for each label. `task(i)` may stand in for `labels[i].task()`, to add a start or a watch."""
    with team_of(solver.plan.devices) as team:
        if team.size > 1:
            kernel, boxes = solver.plan.engine.kernel, [(label.C, *label.costs) for label in labels]
            # Sums differ in their last digits between machines, and a fitted gamma or cost is made of sums.
            rounded = [f"{value:.6g}" for value in (*jax.tree.leaves(kernel), *np.ravel(boxes))]
            team.require_same({"the kernel, C or class_weight": (type(kernel).__name__, np.array(rounded))})
    order = sorted((i for i, label in enumerate(labels) if label.work > 0), key=lambda i: -labels[i].work)
    tick(len(labels) - len(order))
    makers = [labels[i].task if task is None else functools.partial(task, i) for i in order]
    solved = dict(zip(order, solver.solve(makers, stop, tick), strict=True))
    return [solved[i] if i in solved else label.constant() for i, label in enumerate(labels)]
