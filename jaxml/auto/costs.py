"""How long work takes on two CPU cores, and how that compares with the time left on this machine.

Without a time limit only the estimates decide, so that a busy machine gives the same model.
"""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field

import numpy as np

from jaxml.auto import learners, linear, views
from jaxml.auto.committee import JUDGED_CELLS
from jaxml.auto.recipes import Recipe
from jaxml.auto.task import FOLDS, Task

# Seconds for: an operation in a large product; a kernel value; a non-zero in that; a visit of the linear
# solver to a non-zero, and to one label of it; a cell of the second stage, and one member's score of it.
_OPERATION, _KERNEL_VALUE, _NON_ZERO = 1 / 70e9, 3e-9, 1.5e-10
_VISIT, _LABEL_VISIT, _CELL, _MEMBER_CELL = 2e-8, 8e-10, 1.5e-7, 4e-8
# For each character of text: the seconds to make a source of it, and the non-zeros that result.
_SOURCES = {"words": (2e-7, 0.12), "pairs": (5e-7, 0.25), "characters": (6e-7, 2.3), "embedding": (5e-5, 0)}
_EMBEDDING_WIDTH = 384
# What any member costs in compiling and in calls.
_OVERHEAD = 0.25
# Compiling the programs that all members share.
COMPILING = 0.8
# Passing tiles between calls costs as much as this many further landmarks would.
_TILE_OVERHEAD, _CPU_TILE = 1500, 1008


def of_source(source: str, characters: int) -> float:
    return _SOURCES[source][0] * characters


@dataclass
class Costs:
    task: Task

    def __post_init__(self) -> None:
        signs = self.task.known.signs
        self._rows, self._labels = signs.shape
        # Labels that are known in different rows cannot share a factor.
        self._patterns = len({column.tobytes() for column in np.packbits(signs.T == 0, axis=1)})
        numbers = self.task.store.numbers
        self._is_bag = views.is_bag(numbers)
        self._numbers = views.non_zeros(numbers) if self._is_bag else numbers.shape[0] * numbers.shape[1]

    def member(self, recipe: Recipe) -> float:
        """With what it still needs prepared, and its judging."""
        store, rows = self.task.store, self._rows
        seconds = sum(
            of_source(source, store.characters) for source in recipe.sources if not store.has(source)
        )
        seconds += _OVERHEAD + 3 * _MEMBER_CELL * min(rows * self._labels, JUDGED_CELLS)
        if recipe.learner == "linear":
            return seconds + self.linear_pass(recipe) * (
                recipe.passes + 1 + recipe.learnt * (linear.FIRST_FIT_PASSES + recipe.passes / 2)
            )
        if learners.has_closed_form(recipe, self.task):
            return seconds + self._fit(recipe, rows, held_out=True)
        on_fold = self._fit(recipe, rows * (FOLDS - 1) // FOLDS) * (1.3 + 1.3 * recipe.learnt)
        return seconds + _OVERHEAD + FOLDS * on_fold + self._fit(recipe, rows)

    def linear_pass(self, recipe: Recipe) -> float:
        """Over all folds."""
        return (
            (FOLDS - 1) * self._rows * (self._width(recipe)[0] + 16) * (_VISIT + _LABEL_VISIT * self._labels)
        )

    def finishing(self, members: int, fitted_cells: int) -> float:
        """The second stage, fitted on at most so many cells for each fold and at the end."""
        cells = self._rows * self._labels
        handled = cells / 3 + (FOLDS + 1) * min(cells, fitted_cells) / 3
        return _OVERHEAD + (_CELL + _MEMBER_CELL * members) * (handled + 10 * min(cells, 2**18))

    def _fit(self, recipe: Recipe, rows: int, *, held_out: bool = False) -> float:
        filled, is_sparse = self._width(recipe)
        value = _KERNEL_VALUE + filled * (_NON_ZERO if is_sparse else 2 * _OPERATION)
        if recipe.learner == "svm":
            seconds = rows**2 * (value / 2 + self._labels * 3e-10) + self._labels * 2e-3
        elif recipe.is_exact(self._rows):
            operations = self._patterns * rows**3 * (1 + held_out) / 3 + 2 * rows**2 * self._labels
            seconds = operations * _OPERATION + self._patterns * (rows**2 * value / 2 + 0.01)
        else:
            size = recipe.landmarks
            stages = 1 + self._patterns * (1 + held_out)
            operations = rows * size * (stages * (size + _TILE_OVERHEAD) / 2.2 + 2 * self._labels) + size**3
            seconds = operations * _OPERATION + rows * size * value + self._patterns * 0.01
        # A device's tiles grow with its speed.
        return seconds * (_CPU_TILE / self.task.backend.layout.tile) ** 2

    def _width(self, recipe: Recipe) -> tuple[float, bool]:
        """The values in a row, and whether it is sparse."""
        if recipe.sources == ("embedding",):
            return _EMBEDDING_WIDTH, False
        store = self.task.store
        terms = sum(_SOURCES[source][1] for source in recipe.sources) * store.characters
        return (terms + self._numbers) / self._rows + store.n_categories, self._is_bag or bool(recipe.sources)


@dataclass
class Clock:
    limit: float = math.inf
    started: float = field(default_factory=time.monotonic)
    # Sums over the work so far. They start at a second each, so one odd timing says little.
    _estimated: float = 1.0
    _taken: float = 1.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def record(self, estimated: float, taken: float) -> None:
        self._estimated += estimated
        self._taken += taken

    def real(self, estimated: float) -> float:
        """The seconds that such work takes here."""
        return estimated * self._taken / self._estimated

    def left(self) -> float:
        """In the units of the estimates."""
        return (self.limit - self.elapsed) / self.real(1.0)
