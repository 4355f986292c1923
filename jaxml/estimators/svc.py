"""`svm.train` as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

from jaxml import svm
from jaxml.data.checks import as_number
from jaxml.estimators.machines import Machine
from jaxml.estimators.targets import Targets


class MultiLabelSVC(Machine):
    """One exact SVM for each label or class, in place of `OneVsRestClassifier(SVC())`.

    Parameters
    ----------
    C, gamma, degree, coef0, tol
        As in scikit-learn's `SVC`.
    kernel : str, a kernel from `jaxml.kernels`, or a JAX function of two vectors
        "rbf", "linear", "poly", "sigmoid", "exponential", "laplacian", "chi2" or "precomputed".
    class_weight
        As in `svm.train`. With a vector of classes, a dict's keys are classes.
    min_labels : int
        With an indicator matrix, `predict` adds a row's best labels until it has this many.
    reduction, dtype, memory_budget, max_steps, devices, progress
        As in `svm.train`.

    Attributes
    ----------
    model_ : svm.Model
    support_ : the training rows that support any label
    classes_ : the classes, or the labels' column numbers
    label_names_ : the column names of a DataFrame `y`, or None
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> labels = jaxml.MultiLabelSVC(C=2).fit(X, Y).predict(X_new)
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        class_weight: Any = None,
        reduction: svm.ExtremePoints | None = None,
        min_labels: int = 0,
        dtype: Any = "float32",
        memory_budget: int | str | None = None,
        max_steps: int | None = None,
        devices: Any = None,
        progress: bool | None = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.class_weight = class_weight
        self.reduction = reduction
        self.min_labels = min_labels
        self.dtype = dtype
        self.memory_budget = memory_budget
        self.max_steps = max_steps
        self.devices = devices
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` is an indicator matrix (rows, labels), with NaN for not known, or a vector of classes."""
        with self._fitting(X) as X:
            targets, y = Targets.of(y)
            class_weight, factor = self._costs(targets)
            model = svm.train(
                X,
                targets.indicators(y),
                kernel=self._kernel(self.gamma),
                C=factor * as_number(self.C, "C", above=0),
                class_weight=class_weight,
                min_labels=self.min_labels,
                sample_weight=sample_weight,
                **self._options(),
            )
            self._keep(model, targets)
        return self
