"""Rows that have to be held out together."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number from 0 for each row. Rows share it if the two groupings join them, even through others."""
    left, right = (np.unique(grouping, return_inverse=True)[1] for grouping in (first, second))
    count = len(left)
    links = sparse.coo_array((np.ones(count, bool), (left, count + right)), shape=(2 * count, 2 * count))
    return np.unique(connected_components(links, directed=False)[1][left], return_inverse=True)[1]
