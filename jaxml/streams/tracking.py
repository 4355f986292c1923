"""Following a stream's scores: the threshold, the running metrics and the count of rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np

from jaxml.model.rule import decide
from jaxml.model.stream import Settings
from jaxml.runtime.arrays import namespace
from jaxml.streams import monitor, threshold
from jaxml.streams.counters import as_counter, count_up

if TYPE_CHECKING:
    from jaxtyping import Array


def untracked(first_threshold: Any, window: int, dtype: Any) -> dict[str, Any]:
    """Return the fields that `track` replaces, before the first row."""
    return {
        "threshold": namespace(first_threshold).asarray(first_threshold, dtype),
        "histogram": np.zeros((2, 2, threshold.BINS), dtype),
        "totals": np.zeros((2, len(monitor.TOTALS)), dtype),
        "recent": np.zeros((window, len(monitor.ROW_FIELDS)), dtype),
        "rows_seen": as_counter(0),
    }


def track(
    before: Any,
    scores: Array,
    signs: Array,
    weights: Array,
    count: Array,
    settings: Settings,
    unroll: int = 1,
) -> dict[str, Array]:
    """Return those fields after the first `count` rows, which had these scores before they were learnt."""
    histogram, latest, by_row = before.histogram, before.threshold, before.threshold[None]
    if settings.rule is not None:
        histogram, latest, by_row = threshold.follow(
            histogram,
            latest,
            scores,
            signs,
            weights,
            seen=before.rows_seen[0],
            count=count,
            rule=settings.rule,
            forgetting=settings.forgetting,
            unroll=unroll,
        )
    predicted = decide(jnp.where(signs != 0, scores, -jnp.inf), by_row[:, None], settings.min_labels)
    totals, recent = monitor.record(before.totals, before.recent, predicted, signs, weights, count)
    rows_seen = count_up(before.rows_seen, count)
    return {
        "threshold": latest,
        "histogram": histogram,
        "totals": totals,
        "recent": recent,
        "rows_seen": rows_seen,
    }
