"""Finding the numeric columns that hold codes, such as postcodes, whose order means nothing."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.data.labels import Labels
from jaxml.features.tabular import NumericCodes
from jaxml.runtime.arrays import dense

# Trees can set a few values apart, whatever their order. A wider table holds measurements or counts.
_FEWEST_CODES, _MOST_COLUMNS = 12, 256
# The test reads this many rows, and this many of the most frequent labels.
_ROWS, _LABELS = 100_000, 32
# One step counts for this much at most, so that a threshold in a measurement is not taken for a code.
_LARGEST_STEP = 4.0
# What such a step comes to by chance, and the standard errors by which the steps of a code exceed that.
_CHANCE_MEAN, _CHANCE_DEVIATION, _SIGNIFICANT = 0.92, 1.3, 4.0


def among(numbers: Matrix, labels: Labels) -> Iterator[NumericCodes]:
    """Yield a block for each column of whole numbers in which neighbouring values have unrelated labels."""
    if numbers.shape[1] > _MOST_COLUMNS:
        return
    rows = slice(None, None, 1 + len(labels) // _ROWS)
    signs = labels.commonest(_LABELS).signs[rows]
    for position, column in enumerate(dense(numbers).T):
        known = ~np.isnan(column)
        if (column[known] % 1 == 0).all() and _is_jagged(column[rows][known[rows]], signs[known[rows]]):
            values, counts = np.unique(column[known], return_counts=True)
            yield NumericCodes(position, values[counts > 1].astype(np.float64))


def _is_jagged(column: np.ndarray, signs: np.ndarray) -> bool:
    """Compare each label's rate at each value with that at the next value, by a chi-squared statistic."""
    values, own = np.unique(column, return_inverse=True)
    if not _FEWEST_CODES <= len(values) <= len(column) / 2:
        return False
    by_value = sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own)))))
    known, positive = by_value @ (signs != 0), by_value @ (signs > 0)
    rates = positive / np.maximum(known, 1)
    both, pooled = known[1:] + known[:-1], positive[1:] + positive[:-1]
    variance = pooled * (both - pooled) / np.maximum(known[1:] * known[:-1] * (both - 1), 1)
    tested = (variance > 0) & (known[1:] * known[:-1] > 0)
    steps = np.minimum(np.diff(rates, axis=0) ** 2 / np.where(tested, variance, 1), _LARGEST_STEP)
    excess = ((steps - _CHANCE_MEAN) * tested).sum(axis=0)
    return bool((excess > _SIGNIFICANT * _CHANCE_DEVIATION * np.sqrt(tested.sum(axis=0))).any())
