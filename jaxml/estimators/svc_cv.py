"""`svm.tune` as a scikit-learn estimator."""

from __future__ import annotations

import numbers
from typing import Any, Self

import numpy as np

from jaxml import svm
from jaxml.data.checks import as_floats
from jaxml.estimators.classifier import as_seed
from jaxml.estimators.machines import CalibratedMachine
from jaxml.estimators.targets import Targets
from jaxml.svm.tuning.grid import candidates
from jaxml.svm.tuning.splits import pairs


class MultiLabelSVCCV(CalibratedMachine):
    """`MultiLabelSVC` with its settings, thresholds and probabilities found by cross-validation.

    Parameters
    ----------
    metric, gamma, C, class_weight, cv, threshold_method, min_labels, early_dropping, search_tol
        As in `svm.tune`.
    random_state : int, RandomState or None
        Decides the folds.
    kernel, degree, coef0, tol, reduction, dtype, memory_budget, max_steps, devices, progress
        As in `MultiLabelSVC`.

    Attributes
    ----------
    cv_results_ : dict of arrays
        The model's `results`.
    best_params_ : dict
        The chosen `C`, `class_weight` and, if the kernel has one, `gamma`, as `MultiLabelSVC` takes them.
    best_score_ : float
        The metric on the held-out rows.
    model_, support_, classes_, label_names_, n_features_in_, feature_names_in_
        As in `MultiLabelSVC`.

    Examples
    --------
    >>> jaxml.MultiLabelSVCCV(metric="macro_f1").fit(X, Y).best_params_
    """

    def __init__(
        self,
        *,
        metric: str = "micro_f1",
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        gamma: Any = None,
        C: Any = None,
        class_weight: Any = "search",
        cv: Any = 3,
        random_state: Any = 0,
        threshold_method: str = "per_label",
        min_labels: int | None = None,
        early_dropping: bool = True,
        search_tol: float = 0.1,
        tol: float = 1e-3,
        reduction: svm.ExtremePoints | None = None,
        dtype: Any = "float32",
        memory_budget: int | str | None = None,
        max_steps: int | None = None,
        devices: Any = None,
        progress: bool | None = False,
    ) -> None:
        self.metric = metric
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.gamma = gamma
        self.C = C
        self.class_weight = class_weight
        self.cv = cv
        self.random_state = random_state
        self.threshold_method = threshold_method
        self.min_labels = min_labels
        self.early_dropping = early_dropping
        self.search_tol = search_tol
        self.tol = tol
        self.reduction = reduction
        self.dtype = dtype
        self.memory_budget = memory_budget
        self.max_steps = max_steps
        self.devices = devices
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`y` is as in `MultiLabelSVC.fit`. Rows with the same value in `groups` stay in one fold."""
        with self._fitting(X) as X:
            targets, y = Targets.of(y)
            class_weight, factor = self._costs(targets)
            # A splitter such as StratifiedKFold must see the classes, not their indicator matrix.
            counted = isinstance(self.cv, numbers.Number)
            model = svm.tune(
                X,
                targets.indicators(y),
                metric=self.metric,
                kernel=self._kernel(),
                gamma=self.gamma,
                C=self.C if self.C is None or factor == 1 else factor * as_floats(self.C, "C"),
                class_weight=class_weight,
                cv=self.cv if counted else pairs(self.cv, X, y, groups),
                groups=groups if counted else None,
                seed=as_seed(self.random_state),
                threshold_method=self.threshold_method,
                min_labels=targets.min_labels(self.min_labels),
                early_dropping=self.early_dropping,
                search_tol=self.search_tol,
                sample_weight=sample_weight,
                **self._options(),
            )
            self._keep(model, targets)
            self._keep_results(model.results, factor)
        return self

    def _keep_results(self, results: Any, factor: float) -> None:
        self.cv_results_ = results | {"C": results["C"] / factor}
        best = {name: column[results["rank"].argmin()].item() for name, column in self.cv_results_.items()}
        self.best_score_ = best["score"]
        self.best_params_ = {"C": best["C"], "class_weight": self._chosen_weight(best["dec_alpha"])}
        if not np.isnan(best["gamma"]):
            self.best_params_["gamma"] = best["gamma"]

    def _chosen_weight(self, alpha: float) -> Any:
        searched = candidates(self.class_weight)
        if np.isnan(alpha):
            return next(entry for entry in searched if not isinstance(entry, svm.DEC))
        return next(entry for entry in searched if isinstance(entry, svm.DEC) and entry.alpha == alpha)
