"""The input scale that brings rows to a norm near 1. It is fixed when the hidden layer is drawn."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data.checks import Matrix, varies
from jaxml.errors import InputError
from jaxml.runtime.arrays import dense

# Data this wide, with at most this share of non-zero values, is treated as text. The choice rests on the
# values, so that a matrix gives the same model whether it is stored dense or sparse.
_TEXT_WIDTH, _TEXT_DENSITY = 32, 0.25
# A text column may reach this multiple of the typical column's largest value before it is scaled down.
# A higher one keeps more of the caller's term weights, and lets one column of prices drown more words.
_TEXT_HEADROOM = 4.0
# Values read at a time, so that a float64 copy of the whole sample is never made.
_TILE_VALUES = 1 << 20


class Scaling(NamedTuple):
    scale: Any
    centre: Any = None
    norm_weights: Any = None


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


def derived_traced(sample: Any, weights: Any) -> Scaling:
    """`derived` for traced rows or weights. The way that does not apply is switched off by zeros."""
    sample, counted, width = jnp.asarray(sample), (weights > 0)[:, None], sample.shape[1]
    shares = (weights / weights.sum())[:, None]
    density = jnp.sum(shares * (sample != 0)) / width
    is_text = (width >= _TEXT_WIDTH) & (density > 0) & (density <= _TEXT_DENSITY)

    largest = jnp.max(jnp.abs(sample) * counted, axis=0)
    used, rising = (largest > 0).sum(), jnp.sort(largest)
    middle = (rising[width - 1 - used // 2] + rising[width - 1 - (used - 1) // 2]) / 2
    ceiling = _TEXT_HEADROOM * jnp.where(is_text, middle, 1)
    text_scale = ceiling / jnp.maximum(largest, ceiling)

    origin = jax.lax.stop_gradient(sample[counted.argmax()])
    centre = origin + jnp.sum(shares * (sample - origin), axis=0)
    variance = jnp.sum(shares * (sample - centre) ** 2, axis=0)
    varying = variance > (jnp.finfo(sample.dtype).eps * centre) ** 2
    spread = jnp.sqrt(jnp.where(varying, variance, jnp.maximum(centre**2, 1)))
    scale = jnp.where(is_text, text_scale, 1 / (spread * width**0.5))
    return Scaling(scale, jnp.where(is_text, 0, centre), jnp.where(is_text, text_scale, 0))


def _unit_rows(sample: Matrix) -> Scaling:
    largest = dense(abs(sample).max(axis=0)).ravel().astype(np.float64)
    ceiling = _TEXT_HEADROOM * np.median(largest[largest > 0])
    scale = ceiling / np.maximum(largest, ceiling)
    return Scaling(scale, norm_weights=scale)


def _standardised(sample: Matrix, shares: np.ndarray) -> Scaling:
    step = max(1, _TILE_VALUES // sample.shape[1])
    tiles = [slice(start, start + step) for start in range(0, len(shares), step)]
    # Measured from the first row, a constant column has a spread of exactly 0, whatever its value.
    origin = dense(sample[:1])[0].astype(np.float64)
    centre = origin + sum(shares[tile] @ (dense(sample[tile]) - origin) for tile in tiles)
    spread = np.sqrt(sum(shares[tile] @ (dense(sample[tile]) - centre) ** 2 for tile in tiles))
    # Such a column may vary later, and its size is the only hint of its units.
    spread = np.where(varies(sample, spread, centre), spread, np.maximum(np.abs(centre), 1))
    return Scaling(1 / (spread * np.sqrt(sample.shape[1])), centre=centre)
