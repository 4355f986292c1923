"""jaxml's folds as a scikit-learn splitter."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.multiclass import check_classification_targets

from jaxml.data.checks import as_count, check_same_rows
from jaxml.data.labels import as_signs, is_tag_lists
from jaxml.errors import InputError
from jaxml.estimators.classifier import as_seed
from jaxml.selection import folds


class IterativeStratifiedKFold(BaseCrossValidator):
    """K folds that each get an equal share of every label's rows, starting with the rarest label.

    The method is that of Sechidis, Tsoumakas and Vlahavas (2011). `svm.tune` makes its folds in the same way.

    Parameters
    ----------
    n_splits : int
        The number of folds.
    random_state : int, RandomState or None
        Decides among equally good folds. The rows are always shuffled.

    Examples
    --------
    >>> cross_val_score(jaxml.LinearClassifier(), X, Y, cv=jaxml.IterativeStratifiedKFold(5))
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: Any = 0) -> None:
        as_count(n_splits, "n_splits", at_least=2)
        self.n_splits, self.random_state = n_splits, random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of each fold's training rows and test rows.

        Parameters
        ----------
        X : anything with a row for each of `y`
        y : indicator matrix, a list of tags for each row, or a vector of classes
            The matrix may be sparse, and NaN in it means not known.
        groups : array of shape (rows,), optional
            Rows of one group stay in one fold. Each group then counts as one row with all of its labels.
        """
        if y is None:
            raise InputError("The folds depend on the labels. Pass y to split.")
        check_same_rows(X, y, "y")
        if not is_tag_lists(y) and np.ndim(y) == 1:
            check_classification_targets(y)
            y = [{code} for code in np.unique(y, return_inverse=True)[1].tolist()]
        signs = as_signs(y, X.shape[0] if hasattr(X, "shape") else len(X), "y")
        groups = None if groups is None else folds.as_groups(groups, len(signs))
        owner = folds.assign(signs, self.n_splits, as_seed(self.random_state), groups)
        return ((np.flatnonzero(owner != i), np.flatnonzero(owner == i)) for i in range(self.n_splits))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits
