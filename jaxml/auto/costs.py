"""How long work takes on two CPU cores, and how that compares with the time left on this machine.

Without a time limit only the estimates decide, so that a busy machine gives the same model.
"""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from jaxml.auto import transforms
from jaxml.auto.selection import EVALUATED_CELLS
from jaxml.auto.task import FOLDS, Task

if TYPE_CHECKING:
    from jaxml.auto.learners.learner import Learner

# Seconds for an operation in a large matrix product.
OPERATION = 1 / 70e9
# Seconds that any fit costs in compiling and in calls, and for compiling the programs that all share.
OVERHEAD, COMPILING = 0.25, 0.8
# Seconds for a cell in stacking, and for one base model's score of it.
_CELL, _MODEL_CELL = 1.5e-7, 4e-8
# For each character of text: the seconds that an analyser takes, and the non-zeros that result.
_ANALYSERS = {"words": (2e-7, 0.12), "pairs": (5e-7, 0.25), "characters": (6e-7, 2.3), "embedding": (5e-5, 0)}
_EMBEDDING_WIDTH, _CPU_TILE = 384, 1008


def of_analyser(analyser: str, characters: int) -> float:
    return _ANALYSERS[analyser][0] * characters


@dataclass
class Costs:
    """The sizes of a task, from which each learner estimates its own time."""

    task: Task

    def __post_init__(self) -> None:
        signs, numbers = self.task.labels.signs, self.task.store.numbers
        self.rows, self.labels = signs.shape
        # Labels that are known in different rows cannot share a factorisation.
        self.patterns = len({column.tobytes() for column in np.packbits(signs.T == 0, axis=1)})
        # A device's tiles grow with its speed.
        self.device_factor = (_CPU_TILE / self.task.backend.layout.tile) ** 2
        self._is_bag = transforms.is_bag(numbers)
        self._numbers = transforms.non_zeros(numbers) if self._is_bag else math.prod(numbers.shape)

    def of(self, learner: Learner) -> float:
        """Estimate the seconds to train a candidate, including feature extraction and validation."""
        store = self.task.store
        features = sum(of_analyser(one, store.characters) for one in learner.analysers if not store.has(one))
        validation = 3 * _MODEL_CELL * min(self.rows * self.labels, EVALUATED_CELLS)
        return features + OVERHEAD + validation + learner.seconds(self)

    def stacking(self, models: int, fitted_cells: int) -> float:
        """Estimate the seconds for stacking, fitted on at most so many cells for each fold and at the end."""
        cells = self.rows * self.labels
        handled = cells / 3 + (FOLDS + 1) * min(cells, fitted_cells) / 3
        return OVERHEAD + (_CELL + _MODEL_CELL * models) * (handled + 10 * min(cells, 2**18))

    def row_values(self, analysers: tuple[str, ...]) -> tuple[float, bool]:
        """Estimate the number of values in a row of features, and return whether they are sparse."""
        if analysers == ("embedding",):
            return _EMBEDDING_WIDTH, False
        store = self.task.store
        terms = sum(_ANALYSERS[one][1] for one in analysers) * store.characters
        return (terms + self._numbers) / self.rows + store.n_categories, self._is_bag or bool(analysers)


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
        """Convert an estimate to seconds on this machine."""
        return estimated * self._taken / self._estimated

    def left(self) -> float:
        """Return the time left, in the units of the estimates."""
        return (self.limit - self.elapsed) / self.real(1.0)
