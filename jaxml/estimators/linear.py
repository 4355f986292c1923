"""`linear.train` as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from jaxml import linear
from jaxml.estimators.classifier import Classifier, as_seed, placement
from jaxml.estimators.targets import Targets

_PASSED_ON = ("C", "tree", "tol", "beam", "dtype", "memory_budget", "devices", "progress")


class LinearClassifier(Classifier):
    """Linear SVMs for all labels or classes at once, in a label tree if there are very many.

    Parameters
    ----------
    C, tree, tol, beam, dtype, memory_budget, devices, progress
        As in `linear.train`.
    fit_intercept : bool
        The `intercept` of `linear.train`.
    min_labels : int
        As in `linear.train`, for an indicator matrix.
    random_state : int, RandomState or None
        Decides the order of the rows and the tree.

    Attributes
    ----------
    model_ : linear.Model, which `jaxml.top_labels` takes
    classes_, label_names_, n_features_in_, feature_names_in_
        As for the other estimators.

    Examples
    --------
    >>> pipeline = make_pipeline(TfidfVectorizer(), jaxml.LinearClassifier()).fit(texts, Y)
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        fit_intercept: bool = True,
        tree: bool | str = "auto",
        tol: float | None = None,
        beam: int = 10,
        min_labels: int = 0,
        random_state: Any = 0,
        dtype: Any = "float32",
        memory_budget: int | str | None = None,
        devices: Any = None,
        progress: bool | None = False,
    ) -> None:
        self.C, self.fit_intercept, self.tree, self.tol, self.beam = C, fit_intercept, tree, tol, beam
        self.min_labels, self.random_state, self.dtype = min_labels, random_state, dtype
        self.memory_budget, self.devices, self.progress = memory_budget, devices, progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` is as in `MultiLabelSVC.fit`. A sparse one stays sparse."""
        with self._fitting(X) as X:
            targets, y = Targets.of(y)
            self.model_ = linear.train(
                X,
                targets.indicators(y),
                intercept=self.fit_intercept,
                sample_weight=sample_weight,
                min_labels=targets.min_labels(self.min_labels) or 0,
                seed=as_seed(self.random_state),
                **{name: getattr(self, name) for name in _PASSED_ON},
            )
            self._remember(targets, self.model_.n_labels, self.model_.label_names)
        return self

    def _margins(self, X: Any) -> np.ndarray:
        return linear.decision_function(self.model_, X, **placement(self)) - self.model_.thresholds

    def _labels(self, X: Any) -> np.ndarray:
        return linear.predict(self.model_, X, **placement(self))
