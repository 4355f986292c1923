"""Ordering the labels so that each run of them that will share a node occurs in similar rows.

Each label is the normalised sum of its rows. Runs are halved by balanced 2-means, all those of one depth
at once: giving each run columns of its own makes a step of all of them two sparse products.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jaxml.runtime import threads
from jaxml.runtime.backend import Backend

# A label's vector keeps only the values above this. So it has at most 1 / this^2 of them.
_SMALLEST_VALUE = 0.025
# Steps of power iteration from a random split, and then steps of 2-means.
_SOFT_STEPS, _HARD_STEPS = 4, 2
_SHARED_SPLITS = 2
# A label's vector sums at most this many of its rows. About this many values are summed at once.
_MOST_ROWS, _VALUES_AT_ONCE = 256, 2**21


def label_vectors(X: sparse.csr_array, positive: sparse.csr_array, backend: Backend) -> sparse.csr_array:
    """Return (labels, features), with rows of about unit length."""
    rows_of = sparse.csr_array(positive.T, dtype=X.dtype)
    counts = np.diff(rows_of.indptr)
    place = np.arange(rows_of.nnz) - np.repeat(rows_of.indptr[:-1], counts)
    rows_of.data[place % np.repeat(-(-counts // _MOST_ROWS), counts) > 0] = 0
    rows_of.eliminate_zeros()
    values = np.cumsum(rows_of @ np.diff(X.indptr).astype(np.float64)) // _VALUES_AT_ONCE
    edges, parts = [0, *np.flatnonzero(np.diff(values)) + 1, len(counts)], {}

    def add_up(span: tuple[int, int], _: object) -> None:
        sums = rows_of[slice(*span)] @ X
        lengths = np.sqrt(
            sparse.csr_array((np.square(sums.data), sums.indices, sums.indptr), sums.shape).sum(axis=1)
        )
        sums.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(sums.indptr))
        sums.data[np.abs(sums.data) < _SMALLEST_VALUE] = 0
        sums.eliminate_zeros()
        parts[span] = sums.copy()

    threads.each(add_up, itertools.pairwise(edges), backend.workers)
    return sparse.vstack([parts[span] for span in sorted(parts)], format="csr")


def order(vectors: sparse.csr_array, sizes: Sequence[int], seed: int, backend: Backend) -> np.ndarray:
    """Return an order in which the runs of each of these sizes are clusters. The sizes divide each other."""
    # After the first splits, each run goes to a thread. The result does not depend on the number of cores.
    start = _runs(vectors, sizes, np.random.default_rng(seed), _SHARED_SPLITS)
    run = start.copy()

    def finish(first: int, _: object) -> None:
        own = np.flatnonzero(start == first)
        run[own] += _runs(vectors[own], sizes, np.random.default_rng([seed, first]), math.inf)

    threads.each(finish, np.unique(start), backend.workers)
    return np.argsort(run, kind="stable")


def _runs(
    vectors: sparse.csr_array, sizes: Sequence[int], rng: np.random.Generator, splits: float
) -> np.ndarray:
    """Halve the runs at most `splits` times, and return where each label's run starts."""
    count, run = vectors.shape[0], np.zeros(vectors.shape[0], np.int64)
    squares = sparse.csr_array((np.square(vectors.data), vectors.indices, vectors.indptr), vectors.shape)
    own = squares.sum(axis=1)
    for size in sorted(sizes, reverse=True):
        while splits and (lengths := np.bincount(run, minlength=count)).max() > size:
            threads.checkpoint()
            left = np.where(lengths > size, -(-lengths // (2 * size)) * size, lengths)
            goes_right = _halves(vectors, own, run, left, rng)
            run, vectors, splits = run + goes_right * left[run], _apart(vectors, goes_right), splits - 1
    return run


def _halves(
    vectors: sparse.csr_array, own: np.ndarray, run: np.ndarray, left: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return which labels go to the right, so that `left` of each run do not."""
    lengths, side, goes_right = np.bincount(run)[run], rng.standard_normal(len(run)), np.empty(len(run), bool)

    def centred(values: np.ndarray) -> np.ndarray:
        return values - np.bincount(run, values)[run] / lengths

    for step in range(_SOFT_STEPS + _HARD_STEPS):
        side = centred(side).astype(vectors.dtype)
        # A sparse vector is mostly similar to itself, which would keep every label on the side where it is.
        pull = centred(vectors @ (vectors.T @ side) - 0.5 * own * side)
        side = pull / np.sqrt(np.bincount(run, pull * pull)[run] / lengths + 1e-30)
        if step >= _SOFT_STEPS - 1:
            ranking = np.argsort(run + np.arctan(side) / 4)
            goes_right[ranking] = np.arange(len(run)) - run[ranking] >= left[run[ranking]]
            side = goes_right.astype(np.float64)
        else:
            side = np.tanh(side)
    return goes_right


def _apart(vectors: sparse.csr_array, goes_right: np.ndarray) -> sparse.csr_array:
    """Give the two sides separate columns."""
    columns = 2 * vectors.indices + np.repeat(goes_right, np.diff(vectors.indptr))
    used = np.zeros(2 * vectors.shape[1], bool)
    used[columns] = True
    numbers = np.cumsum(used, dtype=vectors.indices.dtype) - 1
    return sparse.csr_array(
        (vectors.data, numbers[columns], vectors.indptr), (len(goes_right), max(numbers[-1] + 1, 1))
    )
