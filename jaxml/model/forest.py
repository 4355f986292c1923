"""The scorer of boosted trees.

A tree's leaves are numbered from left to right. Every split is evaluated for every row, and one that sends
the row to the right rules out the leaves on its left. The row ends in the first leaf that remains. So all
trees take the same few steps on arrays of one shape, with no walk from node to node.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.model.scorer import Engine, Scorer
from jaxml.runtime.arrays import dense, namespace
from jaxml.runtime.fields import array, require
from jaxml.runtime.pytrees import pytree, static

# A set of leaves, or of categories, is held in words of this many bits.
WORD = 32
# NumPy evaluates about this many splits at once. More would leave the cache.
_SPLITS_AT_ONCE = 2**18


@pytree
class Trees:
    """Trees of one size. A smaller one is padded with splits that rule out nothing."""

    features: Any = array("index", "trees splits")
    thresholds: Any = array("model", "trees splits")  # the largest value or category that can go left
    missing_left: Any = array("bool", "trees splits")
    sets: Any = array("index", "trees splits")  # where its categories start in `Forest.categories`, or -1
    left_leaves: Any = array("uint32", "trees splits")  # a bit for each leaf under the left branch
    leaves: Any = array("model", "trees leaves")
    labels: Any = array("index", "trees")  # the label whose score each tree adds to

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, trees: Any) -> Trees:
        return Trees(**{name: np.asarray(part)[trees] for name, part in vars(self).items()})

    def values(self, columns: Any, categories: Any) -> Any:
        """Return the (trees, rows) values of the leaves that the rows end in. `columns` is X transposed."""
        xp = namespace(columns)
        x, start = columns[self.features], self.sets[..., None]
        left = x <= self.thresholds[..., None]
        if len(categories):
            looked_up = left & (x >= 0) & (start >= 0)
            code = xp.where(looked_up, x, 0).astype(np.int32)
            word = categories[xp.maximum(start, 0) + code // WORD]
            left = xp.where(start >= 0, looked_up & ((word >> (code % WORD).astype(np.uint32)) & 1 > 0), left)
        left = left | (xp.isnan(x) & self.missing_left[..., None])
        ruled_out = xp.bitwise_or.reduce(~left * self.left_leaves[..., None], axis=1)
        first_remaining = xp.bitwise_count(ruled_out & ~(ruled_out + 1)).astype(np.int32)
        return xp.take_along_axis(self.leaves, first_remaining, axis=1)


@pytree
class Forest(Scorer):
    """bias + the sum of each label's trees, as a logit.

    X has NaN for a missing value or an unknown category, and a number from 0 for any other category.
    """

    n_features: int = static()
    trees: Trees
    categories: Any = array("uint32", "words")  # for each split on a category, a bit for each that goes left
    bias: Any = array("model", "labels")

    gives_logits = True

    @property
    def n_labels(self) -> int:
        return len(self.bias)

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.n_features,)

    @property
    def dtype(self) -> np.dtype:
        return self.bias.dtype

    def checked(self, *inputs: Any) -> list[Any]:
        return [dense(X).astype(self.dtype, copy=False) for X in inputs]

    def scores(self, *inputs: Any, engine: Engine | None = None) -> np.ndarray:
        (X,) = self.checked(*inputs)
        if not (len(X) and len(self.trees)):
            return np.zeros((len(X), 1), self.dtype) + np.asarray(self.bias)
        return (self._sums(X) if engine is None else engine.tree_sums(self, X)) + np.asarray(self.bias)

    def _sums(self, X: np.ndarray) -> np.ndarray:
        columns, sums = np.ascontiguousarray(X.T), np.zeros((self.n_labels, len(X)), self.dtype)
        count = max(1, _SPLITS_AT_ONCE // (len(X) * self.trees.features.shape[1]))
        for start in range(0, len(self.trees), count):
            some = self.trees.take(slice(start, start + count))
            labels, firsts = np.unique(some.labels, return_index=True)
            sums[labels] += np.add.reduceat(some.values(columns, np.asarray(self.categories)), firsts)
        return sums.T

    def _validate(self) -> None:
        trees = self.trees
        splits, leaves = trees.features.shape[1], trees.leaves.shape[1]
        require(0 < splits < WORD and leaves == splits + 1, "its trees have the wrong size")
        require((trees.left_leaves < 2**splits).all(), "left_leaves is out of range")
        require(
            ((trees.features >= 0) & (trees.features < self.n_features)).all(), "features is out of range"
        )
        in_order = (np.diff(np.r_[0, trees.labels.astype(np.int64), self.n_labels - 1]) >= 0).all()
        require(in_order, "labels is out of order or range")
        starts, largest = trees.sets[trees.sets >= 0], trees.thresholds[trees.sets >= 0].astype(np.float64)
        inside = (largest >= 0) & (starts + largest // WORD < len(self.categories))
        require(inside.all() and (trees.sets >= -1).all(), "sets is out of range")
