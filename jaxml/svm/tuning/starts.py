"""Warm starts: a neighbouring solution, moved into the box of the problem at hand."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxml.solvers.optimality import Problem
from jaxml.solvers.runs import Outcome, Sparse


def feasible(near: Sequence[Outcome], scale: float, problem: Problem) -> Sparse | None:
    """`scale` times the sum of the solutions in `near`, made to fit the box and to add up to zero."""
    total = np.zeros(len(problem.y))
    for outcome in near:
        total[outcome.support] += outcome.coef
    rows = np.flatnonzero(total * (problem.upper + problem.lower) > 0)
    if not len(rows):
        return None
    coef, lower, upper = scale * total[rows], problem.lower[rows], problem.upper[rows]
    # In a smaller box the largest coefficients are cut off and the others shrink by less. Going half of
    # the way, on a log scale, took fewer steps over a whole path than scaling all or clipping alone.
    excess = (coef / (upper + lower)).max()
    coef = np.clip(coef / np.sqrt(max(excess, 1)), lower, upper)
    positive, negative = coef[coef > 0].sum(), -coef[coef < 0].sum()
    if not (positive and negative):
        return None
    return rows, coef * (min(positive, negative) / np.where(coef > 0, positive, negative))
