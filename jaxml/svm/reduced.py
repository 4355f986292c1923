"""AEMLSVM: labels are reduced once, and can then be solved at any C and with any costs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxml.progress import Tick, no_tick
from jaxml.reduction.selection import Kept
from jaxml.solvers.plan import Plan, plan
from jaxml.solvers.runs import Outcome, Sparse, Task
from jaxml.solvers.solver import Solver
from jaxml.svm import costs
from jaxml.svm import labels as solving
from jaxml.svm.costs import DEC, ClassWeight
from jaxml.svm.gathered import Gathered
from jaxml.svm.job import Job, Space
from jaxml.svm.labels import Label
from jaxml.svm.reducer import Reducer, Rule, planned


class Reduced:
    """Some labels' representatives, in `kept`, and the means to solve on them."""

    def __init__(
        self,
        job: Job,
        space: Space,
        rule: Rule,
        signs: Sequence[np.ndarray],
        tick: Tick = no_tick,
        *,
        held: int = 0,
    ) -> None:
        """Reduces each vector of `signs` under the job's weights. Rows of sign 0 play no part.

        Ticks count rows. `held` is what the caller holds beside the job. Whatever cannot fit in the
        budget, now or in `solve`, is refused before the work starts.
        """
        self.job, self.space, self.signs = job, space, signs
        most = max(1, int(rule.allowance(signs).max()))
        before = held + job.held_bytes(space, most)
        polishing = job.held_bytes(space) if rule.polish else 0

        def stages(job: Job) -> tuple[Reducer, Gathered]:
            reducer = Reducer(job, space, rule, signs, before, proxies=rule.polish)
            if rule.polish:
                exact(job, reducer)
            return reducer, Gathered(job, space, most, len(signs), before + reducer.result_bytes)

        def exact(job: Job, reducer: Reducer) -> Plan:
            beside = held + polishing + 2 * reducer.result_bytes  # the kept rows, and their coefficients
            return plan(job.budget, beside, space.kernel, space.rows, len(signs), job.devices)

        # With several processes, each reduces and solves every label. Only polishing is shared out.
        reducer, self._gathered = planned(stages, job, space)
        self._exact = exact(job, reducer) if rule.polish else None
        if rule.epsilon is None:
            with self._gathered.compiling():
                self.kept = reducer.select(tick)
        else:
            self.kept = reducer.select(tick)
            most = max(1, *(len(kept.rows) for kept in self.kept))
            self._gathered = Gathered(reducer.job, space, most, len(signs), before + reducer.result_bytes)

    def label(self, index: int, C: float, class_weight: ClassWeight, column: int) -> Label:
        """`Label.of` for `signs[index]`, which is the job's label `column`, with DEC's counts honoured."""
        label = Label.of(self.signs[index], self.job.weights, C, class_weight, column)
        if not (isinstance(class_weight, DEC) and class_weight.counts == "representatives"):
            return label
        rows = self.kept[index].rows
        sizes = costs.class_sizes(label.signs[rows], np.ones(len(rows)))
        return label._replace(costs=costs.class_costs(class_weight, column, *sizes))

    def solve(self, labels: Sequence[Label], tick: Tick = no_tick) -> list[Outcome]:
        """An outcome for each vector of `signs`, in order, with rows as positions in the space's rows."""
        small = [
            label._replace(signs=label.signs[kept.rows], weights=kept.beta)
            for label, kept in zip(labels, self.kept, strict=True)
        ]
        subsets = [kept.rows for kept in self.kept]
        if self._exact is None:
            return self._gathered.solve(subsets, small, tick)
        solver = Solver(self._exact, self.space.rows)
        if self._exact.sharded and self._gathered.job.devices != self.job.devices:
            # Processes that share each label need the same start to the last digit, which they may not have.
            return solving.solve(solver, labels, self.job.stop, tick)
        rough = self._gathered.solve(subsets, small, lambda _: tick(0))

        def task(i: int) -> Task:
            return labels[i].task()._replace(start=_start(labels[i], self.kept[i], rough[i]))

        return solving.solve(solver, labels, self.job.stop, tick, task)


def _start(label: Label, kept: Kept, outcome: Outcome) -> Sparse:
    """Feasible coefficients over all rows: each row fills its box as far as its proxy filled its own."""
    share = np.zeros(len(label.signs))
    share[outcome.support] = outcome.coef
    share[kept.rows] /= kept.beta
    coef = share[kept.proxy] * label.weights * (label.signs != 0)
    sides = coef < 0, coef > 0
    totals = [abs(coef[side].sum()) for side in sides]
    for side, total in zip(sides, totals, strict=True):
        coef[side] *= min(totals) / (total or 1)
    rows = np.flatnonzero(coef)
    return rows, coef[rows]
