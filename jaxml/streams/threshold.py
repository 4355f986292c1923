"""The threshold, learnt from a histogram of the scores that rows got before they were learnt."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from jaxml.streams.counters import accumulate

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int


# The threshold moves at fixed row counts, so that it does not depend on how the stream is cut into blocks.
# A shorter interval follows the stream more closely and searches the histogram more often.
REFRESH_ROWS = 32
# Candidates run from -1.25 to 1.25, past both targets. A power of two keeps the binning exact.
_BINS_PER_UNIT = 128
_REACH = 160
BINS = 2 * _REACH + 2


def best_threshold(histogram: Float[Array, "*batch 2 bins"], rule: str) -> Float[Array, " *batch"]:
    """The best candidate for a histogram of irrelevant and relevant scores; of equals, the nearest to 0."""
    above = jax.lax.cumsum(histogram, axis=histogram.ndim - 1, reverse=True)
    negatives, positives = above[..., 0, :1], above[..., 1, :1]
    false, true = above[..., 0, 1:], above[..., 1, 1:]
    if rule == "micro_f1":
        merit = _ratio(true, true + false + positives)
    elif rule == "hamming":
        merit = true - false
    else:
        merit = _ratio(true, positives) - _ratio(false, negatives)
    # Candidates with an empty bin between them are equal, even if their sums were rounded differently.
    best = merit >= merit.max(axis=-1, keepdims=True) - 4 * jnp.finfo(merit.dtype).eps * jnp.abs(merit)
    candidates = jnp.arange(-_REACH, _REACH + 1, dtype=histogram.dtype) / _BINS_PER_UNIT
    below = jnp.max(jnp.where(best & (candidates < 0), candidates, -jnp.inf), axis=-1)
    beyond = jnp.min(jnp.where(best & (candidates >= 0), candidates, jnp.inf), axis=-1)
    return jnp.where(-below < beyond, below, beyond)


def _ratio(part: Array, whole: Array) -> Array:
    return part / jnp.where(whole > 0, whole, 1)


@jax.named_scope("stream_threshold")
def follow(
    histogram: Float[Array, "2 2 bins"],
    threshold: Float[Array, ""],
    scores: Float[Array, "rows labels"],
    signs: Float[Array, "rows labels"],
    weights: Float[Array, " rows"],
    *,
    seen: Array,
    count: Int[Array, ""],
    rule: str,
    forgetting: float,
    unroll: int = 1,
) -> tuple[Array, Array, Float[Array, " rows"]]:
    """Record the first `count` rows: the new histogram, the new threshold, and the one that each row met."""
    phase = (seen % REFRESH_ROWS).astype(jnp.int32)
    interval = (phase + jnp.arange(len(scores), dtype=jnp.int32)) // REFRESH_ROWS
    n_intervals = (len(scores) + REFRESH_ROWS - 2) // REFRESH_ROWS + 1
    finished = (phase + count) // REFRESH_ROWS

    bins = jnp.clip(jnp.floor(scores * _BINS_PER_UNIT) + _REACH + 1, 0, BINS - 1).astype(jnp.int32)
    slots = (2 * interval[:, None] + (signs > 0)) * BINS + bins
    added = jnp.zeros(n_intervals * 2 * BINS, scores.dtype)
    added = added.at[slots.ravel()].add((weights[:, None] * (signs != 0)).ravel(), mode="promise_in_bounds")

    def record(total: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        amount, ends = step
        total = accumulate(total, amount)
        return jnp.where(ends, total * forgetting**REFRESH_ROWS, total), total[0]

    steps = added.reshape(n_intervals, 2, BINS), jnp.arange(n_intervals) < finished
    histogram, at_ends = jax.lax.scan(record, histogram, steps, unroll=unroll)
    search = functools.partial(best_threshold, rule=rule)
    if len(scores) == 1:  # most rows end no interval
        later = jax.lax.cond(finished > 0, search, lambda _: threshold[None], at_ends)
    else:
        later = search(at_ends)
    thresholds = jnp.concatenate([threshold[None], later])
    return histogram, thresholds[finished], thresholds[interval]
