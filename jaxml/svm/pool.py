"""Kernel matrices of many labels' own rows, which share the part for the rows that most labels keep."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxml.matrices.engine import Engine, put_mirrored
from jaxml.matrices.rows import Rows

# A tile's height and width. Smaller ones waste less on a label with few own rows, but take more calls.
_TILE = 112, 688


class Pool:
    """Lays each subset out in `size` places: a prefix of the most popular rows, and then its others.

    The prefix may hold rows that the subset lacks. They get a box of width zero.
    """

    def __init__(self, subsets: Sequence[np.ndarray], count: int, size: int) -> None:
        votes = np.zeros(count, np.int32)
        for subset in subsets:
            votes[subset] += 1
        self.popular = np.argsort(-votes, kind="stable")[:size]
        self.rank = np.full(count, size)
        self.rank[self.popular] = np.arange(len(self.popular))
        self.size = size

    def prefix(self, subset: np.ndarray) -> int:
        """The longest prefix that leaves room for the rest of the subset."""
        unused = np.cumsum(np.bincount(self.rank[subset], minlength=self.size)[: len(self.popular)] == 0)
        return int(np.searchsorted(unused, self.size - len(subset), side="right"))

    def layout(self, subset: np.ndarray, prefix: int) -> tuple[np.ndarray, np.ndarray]:
        """The row in each place, and the place of each row of the subset."""
        places = self.rank[subset]
        others = places >= prefix
        places[others] = prefix + np.arange(others.sum())
        return np.concatenate([self.popular[:prefix], subset[others]]), places


def complete(engine: Engine, matrix: np.ndarray, rows: Rows, known: int) -> None:
    """Makes the top left of a host matrix the kernel of `rows`, given that it is for the first `known`."""
    height, width = (min(side, engine.side(len(matrix))) for side in _TILE)
    columns = list(engine.blocks(rows, width, named=True))
    for top in range(known, len(rows), height):
        strip, bottom = engine.block(rows, top, height, named=True), min(top + height, len(rows))
        for left, block in zip(range(0, bottom, width), columns, strict=False):
            put_mirrored(matrix[:bottom, :bottom], engine.values(strip, block), top, left)
