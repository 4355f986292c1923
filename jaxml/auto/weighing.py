"""Weighing a table's numbers, categories and texts against each other."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from jaxml.auto import learners, views
from jaxml.auto.recipes import Recipe
from jaxml.auto.task import Task

# Blocks are weighed on this many rows. A weight moves by this factor, at most this many times.
_WEIGHING_ROWS, _WEIGHT_STEP, _WEIGHT_MOVES = 1500, 2.0, 3


def weighed(plain: Recipe, blocks: list[str], task: Task) -> Recipe:
    """Moves each block's weight up or down while kernel ridge's held-out error on some rows falls."""
    rows = task.some_rows(_WEIGHING_ROWS)
    parts = {key: part[rows] for key, part in task.store.parts(plain.sources).items()}
    sample = replace(task, known=task.known.take(rows), folds=task.folds[rows])

    @functools.cache
    def error(weights: tuple[tuple[str, float], ...]) -> float:
        X = views.fit(parts, evened=False, weights=dict(weights)).features(parts)
        scores = learners.ridge(plain, X, np.arange(len(rows)), sample, held_out=True).held_out
        signs = sample.known.signs
        return float(sample.known.weights @ np.square((scores - (signs > 0)) * (signs != 0)).sum(axis=1))

    best = dict.fromkeys(blocks[:-1], 1.0)
    for block in best:
        for step in (_WEIGHT_STEP, 1 / _WEIGHT_STEP):
            for _ in range(_WEIGHT_MOVES):
                moved = best | {block: best[block] * step}
                if error(tuple(moved.items())) >= error(tuple(best.items())):
                    break
                best = moved
    return replace(plain, weights=tuple(sorted(item for item in best.items() if item[1] != 1)))
