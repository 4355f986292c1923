"""What kernel ridge and the kernel SVM share as base models."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from jaxml import kernels
from jaxml.auto.costs import OPERATION, OVERHEAD
from jaxml.auto.learners.learner import Learner
from jaxml.auto.task import FOLDS, Task
from jaxml.data.checks import Matrix
from jaxml.kernels.base import Kernel
from jaxml.matrices.scoring import KernelTiles
from jaxml.model.expansion import Expansion
from jaxml.ridge import search

if TYPE_CHECKING:
    from jaxml.auto.costs import Costs

# Seconds for a kernel value, and for each non-zero of a sparse row in it.
_KERNEL_VALUE, _NON_ZERO = 3e-9, 1.5e-10
# A fold's fit and its scores take this many times as long as the fit alone.
_WITH_SCORING = 1.3


@dataclass(frozen=True, kw_only=True)
class KernelLearner(Learner):
    kernel: Literal["exponential", "rbf"] = "exponential"
    gamma: float = 1.0  # for rows that are on average a distance of 1 apart
    regularisation: float = 0.1  # alpha, or 1 / C

    def expansion(self, X: Matrix, rows: np.ndarray, task: Task) -> Expansion:
        """Train on some of the rows."""
        raise NotImplementedError

    def fit_seconds(self, costs: Costs, rows: int) -> float:
        """Estimate how long `expansion` takes."""
        raise NotImplementedError

    def _kernel_for(self, X: Matrix, weights: np.ndarray) -> Kernel:
        family = kernels.RBF if self.kernel == "rbf" else kernels.Exponential
        return search.at_scale(family, self.gamma, search.mean_squared_distance(X, weights))

    def _cross_validated(self, features: Callable[[np.ndarray], Matrix], task: Task) -> np.ndarray:
        """Return held-out scores. `features` makes all rows' matrix from a fold's training rows."""
        held_out = np.empty(task.labels.shape, task.dtype)
        for fold in range(FOLDS):
            trained, held = np.flatnonzero(task.folds != fold), np.flatnonzero(task.folds == fold)
            X = features(trained)
            held_out[held] = self.expansion(X, trained, task).scores(
                X[held], engine=KernelTiles(task.backend)
            )
        return held_out

    def _cross_validation_seconds(self, costs: Costs, fits_per_fold: int = 1) -> float:
        on_fold = self.fit_seconds(costs, costs.rows * (FOLDS - 1) // FOLDS) * _WITH_SCORING * fits_per_fold
        return OVERHEAD + FOLDS * on_fold + self.fit_seconds(costs, costs.rows)

    def _value_seconds(self, costs: Costs) -> float:
        values, is_sparse = costs.row_values(self.analysers)
        return _KERNEL_VALUE + values * (_NON_ZERO if is_sparse else 2 * OPERATION)
