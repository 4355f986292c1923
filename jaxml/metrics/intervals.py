"""How much the metrics of some rows could differ on other rows like them, by the bootstrap.

Each draw weights the rows by exponential numbers, which is the Bayesian bootstrap. Unlike drawing rows, it
never loses all the rows of a rare label. Models of the same rows get the same draws, so they are paired.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxml.metrics import sets
from jaxml.metrics.blocks import ByRow, Truth, ratio

DRAWS, _DRAWS_AT_ONCE = 1000, 50
# More rows are dealt into this many random sets, each of which gets one weight.
_MOST_UNITS = 4096


class Interval(NamedTuple):
    """A value, with the range that holds 95% of its draws."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: np.ndarray) -> Interval:
        return cls(float(draws[0]), *np.quantile(draws[1:], [0.025, 0.975]).tolist())


def drawn(truth: Truth, predicted: sparse.csr_array, others: ByRow, mulan: bool) -> dict[str, np.ndarray]:
    """Return each metric of sparse predictions, and these others: first as it is, and then in each draw."""
    (counts, by_label), rng, n_rows = sets.count(truth, predicted), np.random.default_rng(0), truth.shape[0]
    units = min(n_rows, _MOST_UNITS)
    pooled = sparse.csr_array(
        (truth.weights, (rng.permutation(n_rows) % units, np.arange(n_rows))), (units, n_rows)
    )
    weights = np.vstack([np.ones(units), rng.exponential(size=(DRAWS, units))])

    def means(figures: ByRow) -> Mapping[str, np.ndarray]:
        sums = {
            name: weights @ (pooled @ np.column_stack([values * own, own]))
            for name, (values, own) in figures.items()
        }
        return {name: np.where(both[:, 1] > 0, ratio(*both.T), np.nan) for name, both in sums.items()}

    true, chosen, used = (
        truth.labels.positive,
        (predicted > 0) > truth.labels.unknown,
        by_label[1:3].any(axis=0),
    )
    hits, sizes = ((pooled @ part)[:, used] for part in (true.multiply(chosen), true.astype(float) + chosen))
    parts = np.array_split(weights, DRAWS // _DRAWS_AT_ONCE)
    f1 = np.concatenate([ratio(2 * (part @ hits), part @ sizes).sum(axis=1) for part in parts])
    known = by_label[3] > 0
    return {
        **means(sets.by_row(counts, mulan)),
        "micro_f1": sets.rates((weights @ (pooled @ counts.T)).T, mulan)["f1"],
        "macro_f1": (f1 + mulan * (known & ~used).sum()) / known.sum(),
        **means(others),
    }
