"""Rows whose order matters, such as shots of a video or events in time. They are held out in runs."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from jaxml.auto import duplicates, transforms
from jaxml.auto.blocks import MEASURED, BlockStore
from jaxml.data.labels import Labels
from jaxml.features.steps import unit_rows
from jaxml.ridge.examples import row_keys
from jaxml.runtime.arrays import dense

# The rows are cut into about this many runs. With far fewer, a fold would lack whole kinds of row.
_RUNS, _SHORTEST, _LONGEST = 100, 5, 512
_FEWEST_ROWS, _COMPARED_ROWS = 200, 4000
# The order matters if this share of the rows are nearer to the next one than to another with its labels.
# Chance gives a half, and a few rows have to show more.
_MOSTLY = 0.58
# A column that rises, or falls, from this share of the rows to the next is what they are sorted by.
_SORTED = 0.95


def of(store: BlockStore, labels: Labels, sets: np.ndarray) -> np.ndarray:
    """Return each row's run if the order matters, and else `sets`. A set goes with its first row."""
    if len(sets) < _FEWEST_ROWS or not (_follow_time(store) or _resemble_neighbours(store, labels, sets)):
        return sets
    first = np.unique(sets, return_index=True)[1]
    length = int(np.clip(len(sets) // _RUNS, _SHORTEST, _LONGEST))
    return np.unique(first[sets] // length, return_inverse=True)[1]


def _follow_time(store: BlockStore) -> bool:
    """Return whether the rows are sorted by a column with many values. It tells a model their place."""
    for block, X in store.blocks().items():
        if block.kind in MEASURED and not transforms.is_bag(X):
            steps = np.diff(dense(X), axis=0)
            if (_are_sorted(steps) & (np.count_nonzero(steps, axis=0) >= 2 * _RUNS)).any():
                return True
    return False


def _are_sorted(steps: np.ndarray) -> np.ndarray:
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return np.maximum(rises, falls) >= _SORTED * (rises + falls)


def _resemble_neighbours(store: BlockStore, labels: Labels, sets: np.ndarray) -> bool:
    """Rows that are merely sorted by their labels, or by a column, do not count."""
    rng, keys = np.random.default_rng(0), row_keys(labels.positive)
    order = np.lexsort((rng.random(len(keys)), keys))
    alike = np.empty_like(order)
    alike[order] = np.roll(order, 1)  # a row with the same labels, where there is one
    rows = rng.permutation(len(keys) - 1)[:_COMPARED_ROWS]
    others = alike[rows + 1]
    usable = (sets[rows] != sets[rows + 1]) & (sets[rows] != sets[others])
    rows, others = rows[usable], others[usable]
    texts = [X for block, X in store.made().items() if block.of_column in store.texts]
    if texts or transforms.is_bag(store.numbers):
        X = sparse.hstack(texts, format="csr") if texts else sparse.csr_array(store.numbers)
        own, following, other = (unit_rows(X[some]) for some in (rows, rows + 1, others))
        nearer = (own * (following - other)).sum(axis=1)
    else:
        Z = duplicates.measured(store)
        Z = Z[:, ~_are_sorted(np.diff(Z, axis=0))]
        nearer = np.abs(Z[rows] - Z[others]).sum(axis=1) - np.abs(Z[rows] - Z[rows + 1]).sum(axis=1)
    return (
        len(rows) >= _FEWEST_ROWS / 2 and (np.sign(nearer).mean() + 1) / 2 >= _MOSTLY + 2 / len(rows) ** 0.5
    )
