"""What the scikit-learn estimators share: input checks, and the way from scores to predictions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxml import metrics
from jaxml.data.checks import as_count
from jaxml.data.names import in_training_order
from jaxml.estimators.targets import Targets


class Classifier(ClassifierMixin, BaseEstimator):
    _targets: Targets

    def decision_function(self, X: Any) -> np.ndarray:
        """Return scores less their thresholds: (rows, labels), or (rows,) for two classes."""
        margins = self._margins(self._features(X))
        return margins[:, 0] if self._targets.binary else margins

    def predict(self, X: Any) -> np.ndarray:
        """A 0/1 matrix (rows, labels) if `fit` was given a matrix, or else each row's class."""
        X = self._features(X)
        if self._targets.classes is None:
            return self._labels(X).astype(self._targets.dtype)
        return self._targets.likeliest(self._margins(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are wholly right. Unknown cells are skipped."""
        predicted = self.predict(X)
        if self._targets.classes is not None:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        y = in_training_order(y, self.label_names_, "y")
        return metrics.exact_match(y, predicted, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    def _margins(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _labels(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _features(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, accept_sparse="csr", ensure_min_samples=0)

    def _training_features(self, X: Any) -> Any:
        checked = validate_data(self, X, accept_sparse="csr")
        return X if hasattr(self, "feature_names_in_") and hasattr(X, "iloc") else checked

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[Any]:
        """Yields checked features, with their names if they have any. A failure leaves all as it was."""
        before = dict(vars(self))
        try:
            yield self._training_features(X)
        except BaseException:
            self.__dict__ = before
            raise

    def _remember(self, targets: Targets, n_labels: int, names: tuple[str, ...] | None) -> None:
        self._targets, self.label_names_ = targets, names
        self.classes_ = np.arange(n_labels) if targets.classes is None else targets.classes


def placement(estimator: Any) -> dict[str, Any]:
    """The options that say where an estimator's model predicts."""
    return {"memory_budget": estimator.memory_budget, "devices": estimator.devices}


def as_seed(random_state: Any) -> int:
    """A number is the functions' own seed. None or a RandomState draws one."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return as_count(random_state, "random_state")
