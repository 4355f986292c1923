"""The kernel SVM as a base model."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from jaxml import svm
from jaxml.auto.learners.kernel_learner import KernelLearner
from jaxml.auto.learners.learner import BaseModel, Learner
from jaxml.auto.task import Task
from jaxml.auto.transforms import Transform
from jaxml.data.checks import Matrix
from jaxml.model.expansion import Expansion

if TYPE_CHECKING:
    from jaxml.auto.costs import Costs
    from jaxml.auto.plan import Plan

# Stacking gains nothing from a more exact SVM.
_TOLERANCE = 0.1
# The solver's seconds for each label: for each pair of rows, and in all.
_LABEL_PAIR, _LABEL = 3e-10, 2e-3


@dataclass(frozen=True, kw_only=True)
class KernelSVM(KernelLearner):
    key = "kernel_svm"

    def train(self, transform: Transform, task: Task) -> BaseModel:
        X = transform.matrix()
        held_out = self._cross_validated(lambda _: X, task)
        return BaseModel(self, transform, self.expansion(X, np.arange(len(task)), task), held_out)

    def expansion(self, X: Matrix, rows: np.ndarray, task: Task) -> Expansion:
        X, labels = X[rows], task.labels.take(rows)
        with warnings.catch_warnings(action="ignore"):  # such as of a label that is constant in one fold
            found = svm.train(
                X,
                labels,
                kernel=self._kernel_for(X, labels.weights),
                C=1 / self.regularisation,
                tol=_TOLERANCE,
                sample_weight=labels.weights,
                dtype=task.dtype,
                memory_budget=task.backend.budget,
                devices=list(task.backend.devices),
                progress=False,
            )._scorer
        # A constant label's huge bias is brought to the margin, and then -1 and 1 become 0 and 1.
        fitted = found.widened(np.any(found.coef, axis=0, keepdims=True))[0]
        bias = np.where(fitted, found.bias, np.clip(found.bias, -1, 1))
        return replace(found, coef=found.coef / 2, bias=(bias + 1) / 2)

    def seconds(self, costs: Costs) -> float:
        return self._cross_validation_seconds(costs)

    def fit_seconds(self, costs: Costs, rows: int) -> float:
        pair = self._value_seconds(costs) / 2 + costs.labels * _LABEL_PAIR
        return (rows**2 * pair + costs.labels * _LABEL) * costs.device_factor

    def words(self, n_rows: int) -> list[str]:
        return ["SVM", f"{self.kernel} {self.gamma:g}"]

    @classmethod
    def candidates(cls, plan: Plan) -> Iterator[Learner]:
        """It seldom adds to kernel ridge, so it only gets time that a limit leaves over."""
        tried = [
            one for one in plan.tried if isinstance(one, KernelLearner) and one.analysers == plan.analysers
        ]
        if alike := [one for one in tried if one.kernel == "rbf"]:
            best = plan.best(*alike)
            machine = cls(
                analysers=best.analysers,
                quantiles=best.quantiles,
                block_weights=best.block_weights,
                kernel="rbf",
                gamma=1.5,
                regularisation=0.5,
            )
            if 4 * plan.costs.of(machine) < plan.spare() < math.inf:
                yield machine
