"""Landmarks that are no training rows: each is the mean of three different rows that lie near each other."""

from __future__ import annotations

import numpy as np

from jaxml.ridge.examples import row_keys
from jaxml.runtime import threads

ROWS_PER_MEAN = 3
# The rows are chosen among at most this many for each mean, and this many get their distances at once.
_CHOICE, _AT_ONCE = 6, 256
# Rows count as different if a scaled feature differs in this decimal.
_DECIMALS = 2


def of_near_rows(X: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most `count` means. No row is part of two, and the labels play no part."""
    some = X[rng.permutation(len(X))[: 4 * _CHOICE * count]]
    different = np.sort(np.unique(row_keys(np.round(some, _DECIMALS)), return_index=True)[1])
    some = some[different[: _CHOICE * count]]
    means = some[_triples((some - some.mean(axis=0)).astype(np.float32), count)].mean(axis=1)
    means = means[~_are_among(means, X, rng)]
    return means if len(means) else X.max(axis=0, keepdims=True) + 1


def _triples(X: np.ndarray, count: int) -> np.ndarray:
    """Give each free row in turn its two nearest free rows."""
    halves, triples = np.einsum("ij,ij->i", X, X) / 2, list[list[int]]()
    count, taken = min(count, len(X) // ROWS_PER_MEAN), np.zeros(len(X), np.float32)
    for start in range(0, len(X), _AT_ONCE):
        threads.checkpoint()
        rows = start + np.flatnonzero(taken[start : start + _AT_ONCE] == 0)
        for row, distances in zip(rows, halves - X[rows] @ X.T, strict=True):
            if not taken[row] and len(triples) < count:
                triples.append([int(row)])
                taken[row] = np.inf
                for _ in range(ROWS_PER_MEAN - 1):
                    triples[-1].append(nearest := int((distances + taken).argmin()))
                    taken[nearest] = np.inf
        if len(triples) == count:
            break
    return np.array(triples, np.intp).reshape(-1, ROWS_PER_MEAN)


def _are_among(means: np.ndarray, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mean of 1, 2 and 3 is one of them. Only equal rows have the same random projection."""
    direction, centre = rng.normal(size=X.shape[1]), X[0]
    rows, own = np.sort((X - centre) @ direction), (means - centre) @ direction
    rounding = 1e-12 * float(np.abs(X).max(axis=0) @ np.abs(direction))
    return rows.searchsorted(own - rounding) < rows.searchsorted(own + rounding, "right")
