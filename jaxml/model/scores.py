"""The scores of some rows, and their best labels."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.runtime.arrays import namespace


class Scores(NamedTuple):
    """Scores of all labels, or of each row's best ones. In a ranking, a tie goes to the earlier label."""

    values: Any  # (rows, labels), or (rows, k) with the best first
    labels: Any = None  # (rows, k) int32 positions of those best labels

    def top(self, k: int) -> Scores:
        """Return each row's k best labels, or all of them if there are fewer."""
        xp, values, labels = namespace(self.values), self.values, self.labels
        if xp is np:  # selecting first is ten times as fast as sorting everything
            shape = len(values), min(k, values.shape[1])
            chosen = np.nonzero(among_best(values, k))[1].reshape(shape)
            chosen = chosen if labels is None else _by_label(chosen, labels)
            values = np.take_along_axis(values, chosen, axis=1)
            labels = chosen if labels is None else np.take_along_axis(labels, chosen, axis=1)
        order = xp.argsort(-values, axis=-1, stable=True)[..., :k]
        labels = order if labels is None else xp.take_along_axis(labels, order, axis=-1)
        return Scores(xp.take_along_axis(values, order, axis=-1), labels.astype(np.int32))

    def as_sparse(self, cells: np.ndarray, n_labels: int) -> sparse.csr_array:
        """Return (rows, labels) from a value for each of these scores."""
        matrix = sparse.csr_array(cells)
        if self.labels is None:
            return matrix
        parts = matrix.data, self.labels[cells != 0], matrix.indptr
        return sparse.csr_array(parts, (len(cells), n_labels)).sorted_indices()

    def cells_of(self, matrix: sparse.csr_array) -> np.ndarray:
        """Return the value of a (rows, labels) matrix for each of these scores."""
        if self.labels is None:
            return matrix.toarray()
        rows = np.arange(len(self.labels)).repeat(self.labels.shape[1])
        return matrix[rows, self.labels.ravel()].reshape(self.labels.shape)

    def as_dense(self, cells: Any, n_labels: int) -> Any:
        return cells if self.labels is None else self.as_sparse(cells, n_labels).toarray()


def _by_label(chosen: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.take_along_axis(chosen, np.argsort(np.take_along_axis(labels, chosen, axis=1), axis=1), axis=1)


def among_best(values: Any, count: int) -> Any:
    """Return a mask of the `count` highest values in each row."""
    xp = namespace(values)
    if count == 1:
        return xp.arange(values.shape[-1]) == xp.argmax(values, axis=-1, keepdims=True)
    count = min(count, values.shape[-1])
    last = -xp.partition(-values, count - 1, axis=-1)[..., count - 1 : count]
    above, tied = values > last, values == last
    room = count - above.sum(axis=-1, keepdims=True)
    return above | (tied & (xp.cumsum(tied, axis=-1, dtype=np.int32) <= room))
