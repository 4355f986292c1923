"""`fit` behind scikit-learn's interface."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxml.auto import inputs
from jaxml.auto.fitting import fit
from jaxml.auto.task import FOLDS
from jaxml.data.cells import as_text
from jaxml.data.labels import Labels, is_tag_lists
from jaxml.data.names import column_names
from jaxml.estimators.classifier import Classifier, as_seed, placement
from jaxml.estimators.targets import Targets
from jaxml.model import prediction

_MATRIX: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
# The margin of a label that reaches its threshold, but that a rule for whole rows does not predict.
_JUST_BELOW = 1e-6
# Keeps the logit of a class's probability finite.
_LEAST_CHANCE = 1e-15


class AutoClassifier(Classifier):
    """`jaxml.fit` as an estimator. X may be raw: a matrix with NaN, a table, or a list of texts.

    `y` is an indicator matrix, lists of tags, or a vector of classes. With classes, `model_` has a label for
    each, under the class's name, and exactly one is predicted.

    Parameters
    ----------
    metric, time_limit, embedder, hierarchy, label_descriptions, keep_rows, dtype
        As in `jaxml.fit`.
    memory_budget, devices, progress
        As in `jaxml.fit`.
    random_state : int, RandomState or None
        A number is the `seed` of `jaxml.fit`.

    Attributes
    ----------
    model_ : the result of `jaxml.fit`
    classes_, label_names_, n_features_in_, feature_names_in_
        As for the other estimators.

    Examples
    --------
    >>> labels = jaxml.AutoClassifier(time_limit=60).fit(X, Y).predict(X_new)
    """

    def __init__(
        self,
        *,
        metric: str = "micro_f1",
        time_limit: float | None = None,
        embedder: Any = None,
        hierarchy: Any = None,
        label_descriptions: Any = None,
        keep_rows: bool = False,
        random_state: Any = 0,
        dtype: Any = "float32",
        memory_budget: int | str | None = None,
        devices: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.label_descriptions = label_descriptions
        self.metric, self.time_limit, self.embedder = metric, time_limit, embedder
        self.random_state, self.dtype, self.memory_budget = random_state, dtype, memory_budget
        self.hierarchy, self.keep_rows, self.devices, self.progress = hierarchy, keep_rows, devices, progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> AutoClassifier:
        """Fit to raw rows. `y` is an indicator matrix, lists of tags, or a vector of classes."""
        options = self.get_params()
        options["seed"] = as_seed(options.pop("random_state"))
        with self._fitting(X) as rows:
            targets, y = (Targets(None, np.dtype(np.int64)), y) if is_tag_lists(y) else Targets.of(y)
            named = targets.classes is None and (is_tag_lists(y) or column_names(y) is not None)
            if targets.classes is not None:
                y = _named_labels(targets.classes, y)
            self.model_ = fit(rows, y, sample_weight=sample_weight, groups=groups, **options)
            self._remember(targets, self.model_.n_labels, self.model_.label_names if named else None)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each label's probability. Those of classes add up to 1."""
        X = self._features(X)
        if self._targets.classes is None:
            return prediction.predict_proba(self.model_, X, **placement(self))
        logits = prediction.decision_function(self.model_, X, **placement(self))
        return self.model_._rule.class_probabilities(logits)[:, : len(self.classes_)].astype(logits.dtype)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are wholly right. Unknown cells are skipped. Implied parents are true."""
        check_is_fitted(self)
        if self._targets.classes is None and self.model_._rule.hierarchy:
            signs = inputs.signs_with_parents(self.model_, y)
            y = np.where(signs == 0, np.nan, signs)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.time_limit is not None
        return tags

    def _margins(self, X: Any) -> np.ndarray:
        """A rule for whole rows has no threshold, so the sign is taken from its labels."""
        logits, rule = prediction.decision_function(self.model_, X, **placement(self)), self.model_._rule
        if self._targets.classes is None:
            margins, predicted = logits - rule.thresholds, rule.labels(logits)
        else:
            own = slice(int(self._targets.binary), len(self.classes_))
            chances = np.clip(rule.class_probabilities(logits)[:, own], _LEAST_CHANCE, 1 - _LEAST_CHANCE)
            margins, predicted = logit(chances).astype(logits.dtype), rule.one_class(logits)[:, own]
        return np.where(predicted, np.maximum(margins, 0), np.minimum(margins, -_JUST_BELOW))

    def _labels(self, X: Any) -> np.ndarray:
        return prediction.predict(self.model_, X, **placement(self))

    def _features(self, X: Any) -> Any:
        check_is_fitted(self)
        return X if _is_raw(X) else validate_data(self, X, reset=False, ensure_min_samples=0, **_MATRIX)

    def _training_features(self, X: Any) -> Any:
        if not _is_raw(X):
            return validate_data(self, X, ensure_min_samples=FOLDS, **_MATRIX)
        self.__dict__.pop("n_features_in_", None)
        return validate_data(self, X, skip_check_array=True)


def _named_labels(classes: np.ndarray, y: np.ndarray) -> Labels:
    """Return a label for each class, in their order and under their names."""
    labels = Labels.of_positions(np.searchsorted(classes, y)[:, None].tolist(), len(classes))
    return replace(labels, names=tuple(map(as_text, classes.tolist())))


def _is_raw(X: Any) -> bool:
    """A table, texts or dicts, which the model checks itself. Any other X gets scikit-learn's checks."""
    if hasattr(X, "columns") or isinstance(X, str | Mapping):
        return True
    cells = () if sparse.issparse(X) or _is_numeric(X) else np.asarray(X, object).flat
    return any(isinstance(cell, str | Mapping) for cell in cells)


def _is_numeric(X: Any) -> bool:
    return getattr(getattr(X, "dtype", None), "kind", "O") in "biufc"
