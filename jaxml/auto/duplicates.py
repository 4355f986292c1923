"""Rows that are equal, or nearly so. One that is held out would be known from the other."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from jaxml.auto import transforms
from jaxml.auto.blocks import BlockStore
from jaxml.features import text
from jaxml.features.terms import Tokenize
from jaxml.ridge.examples import mixed, row_keys
from jaxml.runtime.arrays import dense

Pairs = tuple[np.ndarray, np.ndarray]
# Two texts are near-duplicates if they share this much of their words, each weighted by its rarity.
_SHARED = 0.8
# Texts are compared if they have the same two smallest hashes of words, under one of this many hashings.
_HASHINGS = 6
# Measurements are compared within sets of this many nearby rows, if they have this many columns.
_NEIGHBOURS, _FEWEST_COLUMNS = 64, 4
# Near-duplicates have at most this share of the squared distance within which a quarter of such a set lies.
_NEAR = 0.02
# More near-duplicates than this, and than this share of all rows, are a common kind of row and not copies.
_MOST_COPIES, _LARGEST_SHARE = 20, 0.01


def equal_rows(store: BlockStore) -> np.ndarray:
    """Return a number that equal rows share, in order of appearance. Case and spaces make no text differ."""
    keys = [row_keys(X) for block, X in store.blocks().items() if block.width]
    for column in store.texts:
        texts, seen = store.table.texts(column), dict[str, int]()
        keys.append(np.array([seen.setdefault(" ".join(t.casefold().split()), len(seen)) for t in texts]))
    hashes = np.sum([mixed(key, salt) for salt, key in enumerate(keys)], axis=0)
    _, first, own = np.unique(hashes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[own]


def are_coincidences(store: BlockStore, equal: np.ndarray) -> bool:
    """Return whether the columns have so few values that shuffling each leaves about as many rows equal."""
    if store.texts or transforms.is_bag(store.numbers):
        return False
    columns, rng = [], np.random.default_rng(0)
    for X in store.blocks().values():
        columns += [row_keys(one[:, None]) for one in X.T] if isinstance(X, np.ndarray) else [row_keys(X)]
    hashes = np.sum([mixed(rng.permutation(key), salt) for salt, key in enumerate(columns)], axis=0)
    return len(np.unique(hashes)) <= 1.25 * (equal.max() + 1)


def near_rows(store: BlockStore, equal: np.ndarray) -> np.ndarray:
    """Return a number that equal rows and near-duplicates share."""
    first = np.unique(equal, return_index=True)[1]
    if store.texts:
        words = [text.count_terms(store.run(Tokenize(column)), "words")[0] for column in store.texts]
        pairs = list(_sharing_words(sparse.hstack(words, format="csr")[first]))
    elif transforms.is_bag(store.numbers):
        pairs = list(_sharing_words(sparse.csr_array(store.numbers)[first]))
    else:
        pairs = list(_close(measured(store)[first]))
    left, right = (np.concatenate([np.zeros(0, np.intp), *(pair[i] for pair in pairs)]) for i in (0, 1))
    links = sparse.coo_array((np.ones(len(left), bool), (left, right)), (len(first), len(first)))
    sets = connected_components(links, directed=False)[1]
    common = np.bincount(sets)[sets] > max(_MOST_COPIES, _LARGEST_SHARE * len(first))
    return np.unique(np.where(common, len(sets) + np.arange(len(sets)), sets), return_inverse=True)[1][equal]


def measured(store: BlockStore) -> np.ndarray:
    """Return the standardised columns of numbers and vectors that have many values."""
    X = np.hstack([dense(X) for block, X in store.blocks().items() if block.kind in ("numbers", "vector")])
    some = np.sort(X[:: 1 + len(X) // 1000], axis=0)
    X = X[:, np.count_nonzero(np.diff(some, axis=0), axis=0) >= 10]
    X = X / np.abs(X).max(axis=0)
    return ((X - X.mean(axis=0)) / X.std(axis=0)).astype(np.float32)


def _sharing_words(counts: sparse.csr_array) -> Iterator[Pairs]:
    """Find candidates by MinHash, and keep those that share enough."""
    has = sparse.csr_array(counts != 0, dtype=np.float32)
    rarity = np.log((has.shape[0] + 1) / np.maximum(transforms.filled_rows(has), 1))
    totals, rows = has @ rarity, np.flatnonzero(np.diff(has.indptr))
    rng, starts = np.random.default_rng(0), has.indptr[rows]
    for _ in range(_HASHINGS if len(rows) else 0):
        # A rare word is the likelier to have the smallest hash, in proportion to its weight.
        hashes = (rng.exponential(size=(2, len(rarity))) / rarity).astype(np.float32)
        keys = [np.minimum.reduceat(one[has.indices], starts) for one in hashes]
        order = np.lexsort(keys)
        same = ~np.diff(np.array(keys)[:, order]).any(axis=0)
        left, right = rows[order[:-1][same]], rows[order[1:][same]]
        near = 2 * (has[left].multiply(has[right]) @ rarity) >= _SHARED * (totals[left] + totals[right])
        yield left[near], right[near]


def _close(X: np.ndarray) -> Iterator[Pairs]:
    """A tree on random projections puts the rows in an order in which near ones follow each other."""
    size, rng = min(_NEIGHBOURS, len(X)), np.random.default_rng(0)
    for _ in range(2 if X.shape[1] >= _FEWEST_COLUMNS else 0):
        order = KDTree(X @ rng.normal(size=(X.shape[1], 8)), compact_nodes=False).indices
        sets = np.r_[order[: len(X) // size * size], order[-size:]].reshape(-1, size)
        for some in np.array_split(sets, 1 + sets.size * max(size, X.shape[1]) // 2**20):
            rows = X[some] - X[some[:, :1]]
            lengths = np.einsum("sij,sij->si", rows, rows)
            distances = lengths[:, :, None] + lengths[:, None] - 2 * rows @ rows.transpose(0, 2, 1)
            typical = np.quantile(distances[:, ::4, 1::4], 0.25, axis=(1, 2), keepdims=True)
            which, left, right = np.nonzero(distances < _NEAR * typical)
            yield some[which, left], some[which, right]
