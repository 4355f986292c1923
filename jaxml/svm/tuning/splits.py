"""Folds as weights on a job's rows, from a count or from the caller's splitter."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jaxml.cluster.team import team_of
from jaxml.decisions import folds
from jaxml.inputs import as_count
from jaxml.svm.job import Job


class Fold(NamedTuple):
    weights: np.ndarray  # for each of the job's rows; 0 unless the fold trains on it
    held: np.ndarray  # the rows that it scores


def as_folds(cv: Any, job: Job, X: Any, Y: Any, groups: Any, seed: int) -> list[Fold]:
    """A splitter sees the caller's own X, Y and groups, and its indices refer to them."""
    if isinstance(cv, numbers.Number):
        count = as_count(cv, "cv", at_least=2)
        owner = _stratified(job, count, groups, seed)
        made = [Fold(job.weights * (owner != fold), np.flatnonzero(owner == fold)) for fold in range(count)]
    else:
        made = [_fold(job, pair) for pair in pairs(cv, X, Y, groups)]
    if not any(job.signs[:, fold.held].any() for fold in made):
        raise ValueError(
            "cv holds out no row with a known label and a weight above 0. Pass a number of folds, or "
            "splits that do. An iterator of splits can be used only once."
        )
    with team_of(job.devices) as team:
        team.require_same({"the folds": tuple(part for fold in made for part in fold)})
    return [fold for fold in made if len(fold.held)]


def pairs(cv: Any, X: Any, Y: Any, groups: Any) -> list[Any]:
    """The (train, test) pairs of a splitter or of an iterable."""
    if isinstance(cv, str | bytes | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            f"cv is {cv!r}. Pass a number of folds, a splitter such as KFold(5), or (train, test) pairs."
        )
    if hasattr(cv, "split"):
        return list(cv.split(X, Y, groups))
    if groups is not None:
        raise ValueError("groups has no effect when cv lists the splits. Leave one of them out.")
    return list(cv)


def _stratified(job: Job, count: int, groups: Any, seed: int) -> np.ndarray:
    signs = job.signs.T
    if groups is None:
        return folds.assign(signs, count, seed)
    member = _group_numbers(groups, job)
    if member.max() + 1 < count:
        raise ValueError(
            f"{member.max() + 1} groups cannot make {count} folds. Lower cv, or split the groups."
        )
    # A group is dealt as one row, which has a label if any of its members does.
    best = np.zeros((member.max() + 1, signs.shape[1]), np.int8)
    np.maximum.at(best, member, np.array([0, 2, 1], np.int8)[signs])
    return folds.assign(np.array([0, -1, 1], np.int8)[best], count, seed)[member]


def _group_numbers(groups: Any, job: Job) -> np.ndarray:
    names = np.asarray(groups)
    if names.shape != job.X.shape[:1]:
        raise ValueError(f"groups has shape {names.shape}. Pass one value per row: ({job.X.shape[0]},).")
    try:
        return np.unique(names[job.kept], return_inverse=True)[1]
    except TypeError:
        raise ValueError("groups mixes types or has gaps. Pass a number or a string for each row.") from None


def _fold(job: Job, pair: Any) -> Fold:
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise ValueError(
            "Each split in cv must be a pair: the rows to train on, and those to test."
        ) from None
    trained, tested = (_times_listed(rows, job.X.shape[0]) for rows in (train, test))
    if len(both := np.flatnonzero(trained * tested)):
        raise ValueError(f"A split in cv both trains and tests on row {both[0]}. Keep the two parts apart.")
    if not trained[job.kept].any():
        raise ValueError("A split in cv trains on no row with a weight above 0. Give each split some.")
    return Fold(job.weights * trained[job.kept], np.flatnonzero(tested[job.kept]))


def _times_listed(rows: Any, count: int) -> np.ndarray:
    index = np.asarray(rows)
    if index.dtype == bool and index.shape == (count,):
        return index.astype(np.int64)
    whole = index.dtype.kind in "iu" and ((index >= 0) & (index < count)).all()
    if index.ndim != 1 or (index.size and not whole):
        raise ValueError(f"A split in cv does not list rows of X. Pass indices from 0 to {count - 1}.")
    return np.bincount(index.astype(np.int64), minlength=count)
