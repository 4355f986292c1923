"""Outcomes that were solved in different processes, brought together in each of them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from jaxml.cluster.team import Team
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Outcome


def pooled(team: Team, mine: dict[int, Outcome]) -> dict[int, Outcome]:
    """The outcomes of all members, each under its key."""
    if team.size == 1:
        return mine
    return {key: outcome for arrays in team.gather(_joined(mine)) for key, outcome in _split(arrays)}


def _joined(outcomes: dict[int, Outcome]) -> list[np.ndarray]:
    """A few long arrays, which are much quicker to send than many short ones."""
    counts, figures, rows, values = [], [], [np.zeros(0, np.int32)], [np.zeros(0)]
    for key, one in outcomes.items():
        watched = -1 if one.watched is None else len(one.watched)
        counts.append((key, one.status, one.steps, len(one.support), watched))
        figures.append((one.gap, one.objective, one.bias))
        rows.append(one.support)
        values += [one.coef] if one.watched is None else [one.coef, one.watched]
    return [np.array(counts, np.int64), np.array(figures), np.concatenate(rows), np.concatenate(values)]


def _split(arrays: list[np.ndarray]) -> Iterator[tuple[int, Outcome]]:
    counts, figures, rows, values = arrays
    for numbers, (gap, objective, bias) in zip(counts.tolist(), figures.tolist(), strict=True):
        key, status, steps, supported, watched = numbers
        support, rows = rows[:supported], rows[supported:]
        coef, scores, values = np.split(values, [supported, supported + max(watched, 0)])
        given = None if watched < 0 else scores
        yield key, Outcome(Status(status), gap, steps, objective, bias, support, coef, given)
