"""Running test-then-train metrics, over the whole stream and over its latest rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data.checks import require_concrete
from jaxml.errors import InputError
from jaxml.model.stream import StreamState
from jaxml.streams.counters import accumulate, read_sum

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

# What is kept of each row in the window, and what is summed over rows.
ROW_FIELDS = ("weight", "cells", "true_positives", "false_positives", "false_negatives")
ROW_MEANS = ("example_accuracy", "example_precision", "example_recall", "example_f1", "exact_match")
TOTALS = ("rows", *ROW_FIELDS, *ROW_MEANS)


@jax.named_scope("stream_metrics")
def record(
    totals: Float[Array, "2 totals"],
    recent: Float[Array, "window fields"],
    given: Int[Array, "rows labels"],
    signs: Float[Array, "rows labels"],
    weights: Float[Array, " rows"],
    count: Int[Array, ""],
) -> tuple[Array, Array]:
    """The totals and the window after the first `count` rows, which were given these labels."""
    said, relevant, irrelevant = given > 0, signs > 0, signs < 0
    cells = jnp.stack([signs != 0, said & relevant, said & irrelevant, ~said & relevant], axis=1)
    rows = jnp.concatenate([weights[:, None], cells.sum(axis=2, dtype=weights.dtype)], axis=1)
    window = jax.lax.dynamic_slice_in_dim(jnp.concatenate([recent, rows]), count, len(recent))
    return accumulate(totals, sum_rows(jnp, rows)), window


def sum_rows(xp: Any, rows: Any) -> Any:
    """The `TOTALS` of rows that hold `ROW_FIELDS`. A row of weight zero counts for nothing."""
    weight, cells, hits, extra, missed = rows.T
    wholes = hits + extra + missed, hits + extra, hits + missed, hits + (extra + missed) / 2
    shares = [hits / xp.where(whole > 0, whole, 1) for whole in wholes]
    weighted = [weight * value for value in (cells, hits, extra, missed, *shares, extra + missed == 0)]
    return xp.stack([xp.sign(weight), weight, *weighted]).sum(axis=1)


def summarise(totals: np.ndarray) -> dict[str, float]:
    """Metrics under the names and conventions of `metrics.evaluate`, with the counts behind them."""
    total = dict(zip(TOTALS, totals.tolist(), strict=True))
    counts = {name: total[name] for name in ROW_FIELDS[2:]}
    if not total["rows"]:
        return dict.fromkeys(("hamming_loss", "micro_f1", *ROW_MEANS), np.nan) | {"rows": 0} | counts
    hits, errors = total["true_positives"], total["false_positives"] + total["false_negatives"]
    return {
        "hamming_loss": errors / total["cells"],
        "micro_f1": 2 * hits / (2 * hits + errors) if hits else 0.0,
        **{name: total[name] / total["weight"] for name in ROW_MEANS},
        "rows": round(total["rows"]),
        **counts,
    }


def running_metrics(state: StreamState, *, recent: bool = False) -> dict[str, float]:
    """Return the metrics of the labels that `predict` chose for each row just before it was learnt.

    Parameters
    ----------
    state : elm.State or linear.State
    recent : bool
        Cover only the latest `window` rows, in place of the whole stream.

    Returns
    -------
    dict
        `hamming_loss`, `micro_f1`, `exact_match` and the four `example_` metrics of `metrics.evaluate`,
        which are NaN before the first row; `rows`, the number of rows of positive weight; and the weighted
        `true_positives`, `false_positives` and `false_negatives`.

    Examples
    --------
    >>> elm.running_metrics(elm.train(X, Y), recent=True)["micro_f1"]
    """
    if not isinstance(state, StreamState):
        raise InputError(f"state is a {type(state).__name__}. Pass the result of init or update.")
    require_concrete(state=state)
    if recent:
        return summarise(sum_rows(np, np.asarray(state._learnt.recent).astype(np.float64)))
    return summarise(read_sum(state._learnt.totals))
