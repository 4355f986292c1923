"""Folds as weights on the kept rows, from a count or from the caller's splitter."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxml.data.checks import as_count
from jaxml.errors import InputError, Option
from jaxml.kernels.rows import first_equal
from jaxml.matrices.training import TrainingData
from jaxml.selection import folds
from jaxml.selection.groups import merged
from jaxml.svm.fitters import Fold

# With fewer different rows than this for each fold, as in a table of a few categories, new rows will be
# duplicates too, and a fold would hold out whole categories.
_DISTINCT_PER_FOLD = 10


def as_folds(cv: Any, data: TrainingData, X: Any, Y: Any, groups: Any, seed: int) -> list[Fold]:
    """Return the folds for `cv`. A splitter sees the caller's own X, Y and groups, and indexes those."""
    if isinstance(cv, numbers.Number):
        count = as_count(cv, "cv", at_least=2)
        group_of = None if groups is None else folds.as_groups(groups, data.X.shape[0], data.kept)
        fold_of = folds.assign(data.signs.T, count, seed, _merged_by_duplicates(group_of, data, count))
        made = [
            Fold(data.weights * (fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(count)
        ]
    else:
        made = [_fold(data, pair) for pair in pairs(cv, X, Y, groups)]
    if not any(data.signs[:, fold.held].any() for fold in made):
        raise InputError(
            Option("cv"),
            " holds out no row with a known label and a weight above 0. Pass a number of folds, or "
            "splits that do. An iterator of splits can be used only once.",
        )
    data.backend.processes.require_same({"the folds": tuple(part for fold in made for part in fold)})
    return [fold for fold in made if len(fold.held)]


def _merged_by_duplicates(groups: np.ndarray | None, data: TrainingData, n_folds: int) -> np.ndarray | None:
    """Merge the groups that share duplicate rows, since holding out a duplicate rewards memorising."""
    equal = first_equal(data.X)[data.kept]
    if len(np.unique(equal)) == len(equal):
        return groups
    joined = merged(equal, equal if groups is None else groups)
    return joined if joined.max() + 1 >= _DISTINCT_PER_FOLD * n_folds else groups


def pairs(cv: Any, X: Any, Y: Any, groups: Any) -> list[Any]:
    """Return the (train, test) pairs of a splitter or of an iterable."""
    if isinstance(cv, str | bytes | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            Option("cv"),
            f" is {cv!r}. Pass a number of folds, a splitter such as KFold(5), or (train, test) pairs.",
        )
    if hasattr(cv, "split"):
        return list(cv.split(X, Y, groups))
    if groups is not None:
        raise InputError("groups has no effect when cv lists the splits. Leave one of them out.")
    return list(cv)


def _fold(data: TrainingData, pair: Any) -> Fold:
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise InputError(
            "Each split in cv must be a pair: the rows to train on, and those to test."
        ) from None
    trained, tested = (_times_listed(rows, data.X.shape[0]) for rows in (train, test))
    if len(both := np.flatnonzero(trained * tested)):
        raise InputError(f"A split in cv both trains and tests on row {both[0]}. Keep the two parts apart.")
    if not trained[data.kept].any():
        raise InputError("A split in cv trains on no row with a weight above 0. Give each split some.")
    return Fold(data.weights * trained[data.kept], np.flatnonzero(tested[data.kept]))


def _times_listed(rows: Any, count: int) -> np.ndarray:
    index = np.asarray(rows)
    if index.dtype == bool and index.shape == (count,):
        return index.astype(np.int64)
    whole = index.dtype.kind in "iu" and ((index >= 0) & (index < count)).all()
    if index.ndim != 1 or (index.size and not whole):
        raise InputError(f"A split in cv does not list rows of X. Pass indices from 0 to {count - 1}.")
    return np.bincount(index.astype(np.int64), minlength=count)
