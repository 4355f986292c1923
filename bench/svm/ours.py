"""jaxml as a contender."""

import warnings
from typing import Any

import numpy as np

from bench.svm.learner import Learner
from bench.svm.problem import Problem
from bench.svm.sampling import Clock


def kernel_of(problem: Problem) -> Any:
    from jaxml import kernels

    return (kernels.RBF if problem.kernel == "rbf" else kernels.Polynomial)(gamma=problem.gamma)


class Jaxml(Learner):
    """`reduction` holds the arguments of `svm.ExtremePoints`, and `alpha` that of `svm.DEC`."""

    def __init__(
        self,
        problem: Problem,
        clock: Clock,
        *,
        dtype: str = "float32",
        memory_budget: str | None = None,
        reduction: dict[str, Any] | None = None,
        alpha: float | None = None,
    ) -> None:
        from jaxml import svm

        super().__init__(problem, clock)
        self.svm, self.memory_budget = svm, memory_budget
        self.options = {
            "kernel": kernel_of(problem),
            "C": problem.C,
            "tol": problem.tol,
            "dtype": dtype,
            "memory_budget": memory_budget,
            "class_weight": None if alpha is None else svm.DEC(alpha=alpha),
            "progress": False,
        }
        if reduction is not None:
            self.options["reduction"] = svm.ExtremePoints(**reduction)

    def fit(self, X: Any, Y: np.ndarray) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the table counts the labels that did not converge
            return self.svm.train(X, Y, **self.options)

    def scores(self, model: Any, X: Any) -> np.ndarray:
        return self.svm.decision_function(model, X, memory_budget=self.memory_budget)

    def objectives(self, model: Any, X: Any) -> np.ndarray:
        return model.report.objective

    def facts(self, model: Any) -> dict[str, Any]:
        report = model.report
        return {
            "setup": f"{self.options['dtype']}, {report.device}",
            "support": report.n_support.sum() / max(1, np.count_nonzero(report.n_support)),
            "rows": report.n_rows.mean(),
            "rows_by_label": report.n_rows,
            "residual": report.residual.max(),
            "steps": report.steps.sum(),
            "gap": report.gap.max(),
            "unconverged": (~report.converged).sum(),
        }
