"""Weighting a table's numbers, categories and texts against each other."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaxml.auto.blocks import Blocks
from jaxml.auto.task import Task
from jaxml.auto.transforms import Transform, group_of
from jaxml.data.checks import Matrix
from jaxml.ridge.fitting import RidgeFit

# The weights are chosen on this many rows. A weight moves by this factor, at most this many times.
_ROWS, _FACTOR, _MOVES = 1500, 2.0, 3
Weights = tuple[tuple[str, float], ...]


def choose(blocks: Blocks, task: Task, solve: Callable[[Matrix, np.ndarray, Task], RidgeFit]) -> Weights:
    """Move each group's weight up or down while the held-out error of `solve` on some rows falls."""
    rows = task.some_rows(_ROWS)
    blocks = {block: X[rows] for block, X in blocks.items()}
    sample = replace(task, labels=task.labels.take(rows), folds=task.folds[rows])

    @functools.cache
    def error(weights: Weights) -> float:
        X, signs = Transform.fit(blocks, weights=dict(weights)).matrix(), sample.labels.signs
        scores = solve(X, np.arange(len(rows)), sample).held_out
        return float(sample.labels.weights @ np.square((scores - (signs > 0)) * (signs != 0)).sum(axis=1))

    best = dict.fromkeys(map(group_of, blocks), 1.0)
    best.popitem()  # only the ratios count
    for group in best:
        for factor in (_FACTOR, 1 / _FACTOR):
            for _ in range(_MOVES):
                moved = best | {group: best[group] * factor}
                if error(tuple(moved.items())) >= error(tuple(best.items())):
                    break
                best = moved
    return tuple(sorted(item for item in best.items() if item[1] != 1))
