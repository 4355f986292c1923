"""The input scale that brings rows to a norm near 1. It is fixed when the hidden layer is drawn."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, varies
from jaxml.errors import InputError

# Data this wide, with at most this share of non-zero values, is treated as text. The choice rests on the
# values, so that a matrix gives the same model whether it is stored dense or sparse.
_TEXT_WIDTH, _TEXT_DENSITY = 32, 0.25
# A text column may reach this multiple of the typical column's largest value before it is scaled down.
# A higher one keeps more of the caller's term weights, and lets one column of prices drown more words.
_TEXT_HEADROOM = 4.0
# Values read at a time, so that a float64 copy of the whole sample is never made.
_TILE_VALUES = 1 << 20


class Scaling(NamedTuple):
    scale: np.ndarray
    centre: np.ndarray | None = None
    norm_weights: np.ndarray | None = None


def derived(sample: Matrix, weights: np.ndarray) -> Scaling:
    """Unit rows for text-like data, standardised columns for the rest. Rows of weight 0 are not read."""
    if not weights.all():
        sample, weights = sample[weights > 0], weights[weights > 0]
    if not len(weights):
        raise InputError(
            "There is no row of positive weight to take the input scale from. Pass at least one."
        )
    per_row = np.asarray((sample != 0).sum(axis=1))
    density = np.average(per_row, weights=weights) / sample.shape[1]
    if sample.shape[1] >= _TEXT_WIDTH and 0 < density <= _TEXT_DENSITY:
        return _unit_rows(sample)
    return _standardised(sample, weights / weights.sum())


def _unit_rows(sample: Matrix) -> Scaling:
    largest = _dense(abs(sample).max(axis=0)).ravel().astype(np.float64)
    ceiling = _TEXT_HEADROOM * np.median(largest[largest > 0])
    scale = ceiling / np.maximum(largest, ceiling)
    return Scaling(scale, norm_weights=scale)


def _standardised(sample: Matrix, shares: np.ndarray) -> Scaling:
    step = max(1, _TILE_VALUES // sample.shape[1])
    tiles = [slice(start, start + step) for start in range(0, len(shares), step)]
    # Measured from the first row, a constant column has a spread of exactly 0, whatever its value.
    origin = _dense(sample[:1])[0].astype(np.float64)
    centre = origin + sum(shares[tile] @ (_dense(sample[tile]) - origin) for tile in tiles)
    spread = np.sqrt(sum(shares[tile] @ (_dense(sample[tile]) - centre) ** 2 for tile in tiles))
    # Such a column may vary later, and its size is the only hint of its units.
    spread = np.where(varies(sample, spread, centre), spread, np.maximum(np.abs(centre), 1))
    return Scaling(1 / (spread * np.sqrt(sample.shape[1])), centre=centre)


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
