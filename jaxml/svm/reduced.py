"""AEMLSVM: labels are reduced once, and can then be solved at any C and with any costs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from jaxml.matrices.matrix import KernelMatrix
from jaxml.matrices.training import TrainingData
from jaxml.reduction.reducer import Kept, Reducer, ReductionSettings, planned
from jaxml.runtime.progress import Tick
from jaxml.solvers.plan import SolverPlan, plan
from jaxml.solvers.runs import Outcome, Sparse, Stop, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import labels as solving
from jaxml.svm.costs import DEC, ClassWeight
from jaxml.svm.labels import Label
from jaxml.svm.subsets import SubsetSolver


class Reduced:
    """Each label's representatives, in `kept`, and the means to solve on them."""

    def __init__(
        self, data: TrainingData, matrix: KernelMatrix, rule: ReductionSettings, tick: Tick, held: int
    ) -> None:
        """Rows of sign 0 play no part. Ticks count rows, and the caller holds `held` bytes.

        Whatever cannot fit in the budget, now or in `solve`, is refused before the work starts.
        """
        self.data, self._processes, signs = data, data.backend.processes, list(data.signs)
        self._matrix = matrix
        self._processes.require_same({"reduction": repr(rule)})
        order = np.argsort([-min((y > 0).sum(), (y < 0).sum()) for y in signs], kind="stable")
        # A process that is dealt no label repeats the first.
        self._mine = sorted(order[self._processes.deal(len(signs)) or [0]].tolist())
        own, most = [signs[i] for i in self._mine], max(1, int(rule.allowance(signs).max()))
        before = held + solving.held_bytes(matrix, len(signs), most)

        def stages(matrix: KernelMatrix) -> tuple[Reducer, SubsetSolver]:
            reducer = Reducer(matrix, rule, own, before)
            if rule.polish:
                exact(matrix, reducer)
            return reducer, SubsetSolver(matrix, most, len(own), before + reducer.result_bytes)

        def exact(matrix: KernelMatrix, reducer: Reducer) -> SolverPlan:
            kept = 2 * reducer.result_bytes  # the rows, and their coefficients
            return plan(matrix, len(signs), held + solving.held_bytes(matrix, len(signs)) + kept)

        reducer, self._subsets = planned(stages, matrix)
        self._exact = exact(matrix, reducer) if rule.polish else None
        if rule.epsilon is None:
            with self._subsets.compiling():
                kept = reducer.select(data.weights, tick)
        else:
            kept = reducer.select(data.weights, tick)
            most = max(1, *(len(one.rows) for one in kept))
            self._subsets = SubsetSolver(self._subsets.matrix, most, len(own), before + reducer.result_bytes)
        self.kept = self._processes.pooled(dict(zip(self._mine, kept, strict=True)), Kept)

    def _label(self, index: int, C: float, class_weight: ClassWeight) -> Label:
        """`Label.of`, with DEC's counts honoured."""
        label = Label.of(self.data.signs[index], self.data.weights, C, class_weight, index)
        if not (isinstance(class_weight, DEC) and class_weight.counts == "representatives"):
            return label
        rows = self.kept[index].rows
        return label._replace(
            costs=Label.of(label.signs[rows], np.ones(len(rows)), C, class_weight, index).costs
        )

    def solve(self, C: float, class_weight: ClassWeight, stop: Stop, tick: Tick) -> list[Outcome]:
        """An outcome for each label, with rows as positions in the matrix."""
        labels = [self._label(i, C, class_weight) for i in range(len(self.kept))]
        solving.require_same(self._matrix, labels)
        if self._exact is None:
            return self._on_representatives(labels, stop, tick)
        with closing(Solver(self._exact)) as solver:
            if self._exact.sharded and self._processes.size > 1:
                # Processes that share each label need the same start to the last digit, and may not have it.
                return solving.solve(solver, labels, stop, tick)
            rough = self._on_representatives(labels, stop, lambda _: tick(0))

            def task(i: int) -> Task:
                return labels[i].task()._replace(start=_start(labels[i], self.kept[i], rough[i]))

            return solving.solve(solver, labels, stop, tick, task)

    def _on_representatives(self, labels: Sequence[Label], stop: Stop, tick: Tick) -> list[Outcome]:
        own = [(labels[i], self.kept[i]) for i in self._mine]
        small = [label._replace(signs=label.signs[kept.rows], weights=kept.beta) for label, kept in own]
        solved = self._subsets.solve([kept.rows for _, kept in own], small, stop, tick)
        tick(len(labels) - len(own))
        return self._processes.pooled(dict(zip(self._mine, solved, strict=True)), Outcome)


def _start(label: Label, kept: Kept, outcome: Outcome) -> Sparse:
    """Feasible coefficients over all rows, with each class's total as in the reduced solution.

    Boxes are filled to the brim, first for the rows whose proxy filled most of its own. Spreading
    each coefficient thinly over its rows would leave the solver many small ones to clear away.
    """
    filled = np.zeros(len(label.signs))
    filled[outcome.support] = abs(outcome.coef)
    filled[kept.rows] /= kept.beta
    order = np.argsort(-filled[kept.proxy], kind="stable")
    coef, total = np.zeros(len(order)), abs(outcome.coef).sum() / 2
    for sign, cost in zip((-1, 1), label.costs, strict=True):
        rows = order[label.signs[order] == sign]
        box = label.C * cost * label.weights[rows]
        coef[rows] = sign * np.clip(total - (np.cumsum(box) - box), 0, box)
    rows = np.flatnonzero(coef)
    return rows, coef[rows]
