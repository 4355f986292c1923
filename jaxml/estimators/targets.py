"""scikit-learn's three kinds of target, as an indicator matrix and back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from jaxml.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class Targets:
    """Two classes make one label, which stands for the second. More make one label each."""

    classes: np.ndarray | None  # None for an indicator matrix
    dtype: np.dtype  # of a predicted indicator matrix

    @classmethod
    def of(cls, y: Any, classes: Any = None) -> tuple[Targets, Any]:
        """The kind of `y`, and `y` as a matrix or a vector. `classes` stands in for those in a vector."""
        y = _table(y)
        if len(y.shape) > 1 and y.shape[1] != 1:
            dtype = y.dtype if hasattr(y, "dtype") else np.asarray(y).dtype
            return cls(None, np.dtype(dtype if dtype.kind in "biuf" else np.int64)), y
        y = _vector(y)
        found = np.unique(y if classes is None else classes)
        if len(found) < 2:
            raise InputError(
                f"y has {len(found)} class. Pass at least two, or an indicator matrix of labels."
            )
        return cls(found, np.dtype(np.int64)), y

    @property
    def binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    def min_labels(self, asked: int | None) -> int | None:
        """The caller's for an indicator matrix. A row always has one of its classes."""
        return asked if self.classes is None else int(not self.binary)

    def indicators(self, y: Any) -> Any:
        """A matrix passes as it is, with its names and its unknown cells."""
        if self.classes is None:
            return _table(y)
        y = _vector(_table(y))
        members = y.astype(object)[:, None] == self.classes.astype(object)
        if len(unseen := np.unique(y[~members.any(axis=1)])):
            raise InputError(
                f"y holds {listing([repr(name) for name in unseen.tolist()])}, which classes does not. "
                "Pass every class as classes in the first call of partial_fit."
            )
        return members[:, 1:] if self.binary else members

    def likeliest(self, margins: np.ndarray) -> np.ndarray:
        """Each row's class, from scores less their thresholds."""
        assert self.classes is not None
        return self.classes[(margins[:, 0] >= 0).astype(int) if self.binary else margins.argmax(axis=1)]

    def probabilities(self, by_label: np.ndarray) -> np.ndarray:
        """Classes exclude each other, so theirs add up to 1."""
        if self.classes is None:
            return by_label
        if self.binary:
            return np.hstack([1 - by_label, by_label])
        by_label = np.maximum(by_label, np.finfo(by_label.dtype).tiny)
        return by_label / by_label.sum(axis=1, keepdims=True)


def _table(y: Any) -> Any:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None. Pass the labels.")
    try:
        return y if hasattr(y, "shape") else np.asarray(y)
    except ValueError:
        raise InputError(
            "The rows of y differ in length. Turn lists of labels into a matrix with MultiLabelBinarizer."
        ) from None


def _vector(y: Any) -> np.ndarray:
    y = column_or_1d(y.toarray() if sparse.issparse(y) else y, warn=True)
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    return y
