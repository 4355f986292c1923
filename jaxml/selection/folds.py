"""Cross-validation folds that share out every label, the rarest first.

This is iterative stratification, with all the waiting rows of a label dealt at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.errors import InputError, Option

# Rows dealt together are first sorted by this many of the largest strata, which evens those out too.
# More would leave the seed little to vary.
_SORTED_STRATA = 8


def as_groups(groups: Any, n_rows: int, kept: Any = slice(None)) -> np.ndarray:
    """The caller's groups as numbers from 0, for the rows `kept`."""
    names = np.asarray(groups)
    if names.shape != (n_rows,):
        raise InputError(f"groups has shape {names.shape}. Pass one value per row: ({n_rows},).")
    try:
        return np.unique(names[kept], return_inverse=True)[1]
    except TypeError:
        raise InputError(
            Option("groups"), " mixes types or has missing values. Pass a number or a string for each row."
        ) from None


def assign(signs: np.ndarray, n_folds: int, seed: int = 0, groups: np.ndarray | None = None) -> np.ndarray:
    """Each row's fold, from signs (rows, labels) of +1, -1 and 0 for not known. No fold is empty.

    Give a row of weight zero signs of zero, so that it cannot stand in for a positive.
    """
    if groups is not None:
        if (count := groups.max() + 1) < n_folds:
            raise InputError(
                f"{count} groups cannot make {n_folds} folds. Ask for fewer folds, or split the groups."
            )
        # A group is dealt as one row, which has a label if any of its members does.
        best = np.zeros((count, signs.shape[1]), np.int8)
        np.maximum.at(best, groups, np.array([0, 2, 1], np.int8)[signs])
        return assign(np.array([0, -1, 1], np.int8)[best], n_folds, seed)[groups]
    if not 2 <= n_folds <= len(signs):
        raise InputError(
            f"{len(signs)} rows cannot make {n_folds} folds. Pass at least 2 folds, and a row for each."
        )
    rng = np.random.default_rng(seed)
    strata = _strata(signs)
    waiting = strata.sum(axis=0)
    order = rng.permutation(len(signs))
    order = order[np.lexsort(strata[:, np.argsort(waiting, kind="stable")[-_SORTED_STRATA:]][order].T)]
    strata = strata[order]
    members = np.ascontiguousarray(strata.T)
    folds = np.full(len(signs), -1)
    held = np.zeros((n_folds, strata.shape[1]), dtype=np.int64)
    while waiting.any():
        stratum = np.argmin(np.where(waiting > 0, waiting, np.inf))
        rows = np.flatnonzero(members[stratum] & (folds < 0))
        folds[rows] = _deal(len(rows), held[:, stratum], held[:, -1], rng)
        for fold in np.unique(folds[rows]):
            added = strata[rows[folds[rows] == fold]].sum(axis=0)
            held[fold] += added
            waiting -= added
    return folds[np.argsort(order)]


def _strata(signs: np.ndarray) -> np.ndarray:
    """Sets of rows to share out evenly, as columns. The last one holds every row."""
    positive, negative = signs > 0, signs < 0
    mostly_positive = positive.sum(axis=0) > negative.sum(axis=0)
    smaller = np.where(mostly_positive, negative, positive)
    # A label's larger class evens out with the fold sizes, unless some of its cells are unknown.
    larger = np.where(mostly_positive, positive, negative)[:, (signs == 0).any(axis=0)]
    return np.column_stack([smaller, larger, np.ones(len(signs), dtype=bool)])


def _deal(count: int, held: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Folds for `count` rows in turn: the one with least of the stratum, then the smallest, then by lot."""
    turns = np.arange(count)[:, None]
    lots = np.tile(rng.permutation(len(held)), count)
    return np.lexsort((lots, (sizes + turns).ravel(), (held + turns).ravel()))[:count] % len(held)
