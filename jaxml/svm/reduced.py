"""AEMLSVM: labels are reduced once, and can then be solved at any C and with any costs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxml.cluster.team import Team, team_of
from jaxml.reduction.selection import Kept
from jaxml.runtime.progress import Tick, no_tick
from jaxml.solvers.plan import Plan, plan
from jaxml.solvers.runs import Outcome, Sparse, Task
from jaxml.solvers.solver import Solver
from jaxml.solvers.spreading import pooled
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
        with team_of(job.devices) as team:  # a process that is dealt no label repeats the first
            order = np.argsort([-min((y > 0).sum(), (y < 0).sum()) for y in signs], kind="stable")
            self._mine = sorted(order[team.deal(len(signs)) or [0]].tolist())
        own = [signs[i] for i in self._mine]
        most = max(1, int(rule.allowance(signs).max()))
        before = held + job.held_bytes(space, most)
        polishing = job.held_bytes(space) if rule.polish else 0

        def stages(job: Job) -> tuple[Reducer, Gathered]:
            reducer = Reducer(job, space, rule, own, before, proxies=rule.polish)
            if rule.polish:
                exact(job, reducer)
            return reducer, Gathered(job, space, most, len(own), before + reducer.result_bytes)

        def exact(job: Job, reducer: Reducer) -> Plan:
            beside = held + polishing + 2 * reducer.result_bytes  # the kept rows, and their coefficients
            return plan(job.budget, beside, space.kernel, space.rows, len(signs), job.devices)

        reducer, self._gathered = planned(stages, job, space)
        self._exact = exact(job, reducer) if rule.polish else None
        if rule.epsilon is None:
            with self._gathered.compiling():
                kept = reducer.select(tick)
        else:
            kept = reducer.select(tick)
            most = max(1, *(len(one.rows) for one in kept))
            self._gathered = Gathered(reducer.job, space, most, len(own), before + reducer.result_bytes)
        with team_of(job.devices) as team:
            self.kept = kept if team.size == 1 else _all_kept(team, self._mine, kept)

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
        if self._exact is None:
            return self._on_representatives(labels, tick)
        solver = Solver(self._exact, self.space.rows)
        if self._exact.sharded and self._gathered.job.devices != self.job.devices:
            # Processes that share each label need the same start to the last digit, which they may not have.
            return solving.solve(solver, labels, self.job.stop, tick)
        rough = self._on_representatives(labels, lambda _: tick(0))

        def task(i: int) -> Task:
            return labels[i].task()._replace(start=_start(labels[i], self.kept[i], rough[i]))

        return solving.solve(solver, labels, self.job.stop, tick, task)

    def _on_representatives(self, labels: Sequence[Label], tick: Tick) -> list[Outcome]:
        own = [(labels[i], self.kept[i]) for i in self._mine]
        small = [label._replace(signs=label.signs[kept.rows], weights=kept.beta) for label, kept in own]
        solved = self._gathered.solve([kept.rows for _, kept in own], small, tick)
        with team_of(self.job.devices) as team:
            outcomes = pooled(team, dict(zip(self._mine, solved, strict=True)))
        tick(len(labels) - len(own))
        return [outcomes[i] for i in range(len(labels))]


def _all_kept(team: Team, mine: list[int], kept: list[Kept]) -> list[Kept]:
    """Every label's representatives, from the processes that found them."""
    found = {}
    for labels, *parts in team.gather([mine, *(part for one in kept for part in one if part is not None)]):
        fields = len(parts) // len(labels)
        for place, label in enumerate(labels):
            rows, beta, residual, *proxy = parts[place * fields : (place + 1) * fields]
            found[label] = Kept(rows, beta, float(residual), proxy[0] if proxy else None)
    return [found[label] for label in sorted(found)]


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
