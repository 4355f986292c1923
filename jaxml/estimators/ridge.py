"""`ridge.train` as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

from jaxml import ridge
from jaxml.errors import InputError
from jaxml.estimators.classifier import as_seed
from jaxml.estimators.machines import CalibratedMachine
from jaxml.estimators.targets import Targets

_PASSED_ON = ("alpha", "landmarks", "metric", "dtype", "memory_budget", "devices", "progress")


class KernelRidgeClassifier(CalibratedMachine):
    """Kernel ridge for all labels or classes at once, with tuned thresholds and probabilities.

    Parameters
    ----------
    kernel : "auto", or as in `MultiLabelSVC`
        "auto" chooses the kernel and its gamma.
    gamma, degree, coef0
        Those of a kernel that is given by name.
    alpha, landmarks, metric, dtype, memory_budget, devices, progress
        As in `ridge.train`.
    min_labels : int, optional
        As in `ridge.train`, for an indicator matrix.
    random_state : int, RandomState or None
        Decides the landmarks and the samples.

    Attributes
    ----------
    model_ : ridge.Model, which says what was chosen
    classes_ : the classes, or the labels' column numbers
    label_names_ : the column names of a DataFrame `y`, or None
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> probabilities = jaxml.KernelRidgeClassifier().fit(X, Y).predict_proba(X_new)
    """

    model_: Any

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        kernel: Any = "auto",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        landmarks: Any = "auto",
        metric: str = "micro_f1",
        min_labels: int | None = None,
        random_state: Any = 0,
        dtype: Any = "float32",
        memory_budget: int | str | None = None,
        devices: Any = None,
        progress: bool | None = False,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.landmarks = landmarks
        self.metric = metric
        self.min_labels = min_labels
        self.random_state = random_state
        self.dtype = dtype
        self.memory_budget = memory_budget
        self.devices = devices
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`y` is as in `MultiLabelSVC.fit`. Rows with the same value in `groups` are held out together."""
        if self.kernel == "auto" and (self.gamma, self.degree, self.coef0) != ("scale", 3, 0):
            raise InputError(
                'gamma, degree and coef0 have no effect on kernel="auto". Name one, such as "rbf".'
            )
        with self._fitting(X) as X:
            targets, y = Targets.of(y)
            self.model_ = ridge.train(
                X,
                targets.indicators(y),
                kernel="auto" if self.kernel == "auto" else self._kernel(self.gamma),
                sample_weight=sample_weight,
                groups=groups,
                min_labels=targets.min_labels(self.min_labels),
                seed=as_seed(self.random_state),
                **{name: getattr(self, name) for name in _PASSED_ON},
            )
            self._remember(targets, self.model_.n_labels, self.model_.label_names)
        return self
