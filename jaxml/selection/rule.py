"""The one rule that turns scores into labels, for every model."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.data.checks import as_count, as_floats
from jaxml.errors import InputError

# The size of a constant label's score: finite, and beyond any fitted score, so that it ranks first or last.
CONSTANT_SCORE = 1e9


def decide(
    scores: Any,
    stored_thresholds: Any,
    stored_min_labels: int,
    *,
    threshold: Any = None,
    min_labels: int | None = None,
    top_k: int | None = None,
) -> Any:
    """0/1 labels as int32 (rows, labels), from a model's stored rule and the caller's overrides.

    A label is given when its score reaches its threshold; then the best of the others are added up to
    `min_labels`. `top_k` gives exactly the best k instead. Ties go to the earlier label.
    NumPy scores give NumPy labels, with nothing to compile; JAX scores give JAX labels.
    """
    xp = jnp if isinstance(scores, jax.Array) else np
    if top_k is not None:
        if threshold is not None or min_labels is not None:
            raise InputError("top_k replaces threshold and min_labels. Pass either top_k or those.")
        return _among_best(xp, scores, as_count(top_k, "top_k", at_least=1)).astype(np.int32)
    cuts = stored_thresholds if threshold is None else _as_thresholds(threshold, scores.shape[-1])
    least = stored_min_labels if min_labels is None else as_count(min_labels, "min_labels")
    given = scores >= xp.asarray(cuts, dtype=scores.dtype)
    if least:
        # With per-label thresholds the best raw score may be a label that is not given yet.
        given = given | _among_best(xp, xp.where(given, np.inf, scores), least)
    return given.astype(np.int32)


def _among_best(xp: Any, scores: Any, count: int) -> Any:
    if count == 1:
        return xp.arange(scores.shape[-1]) == xp.argmax(scores, axis=-1, keepdims=True)
    count = min(count, scores.shape[-1])
    last = -xp.partition(-scores, count - 1, axis=-1)[
        ..., count - 1 : count
    ]  # a sort would cost ten times more
    above, tied = scores > last, scores == last
    return above | (
        tied & (xp.cumsum(tied, axis=-1, dtype=np.int32) <= count - above.sum(axis=-1, keepdims=True))
    )


def _as_thresholds(threshold: Any, n_labels: int) -> Any:
    traced = isinstance(threshold, jax.core.Tracer)
    cuts = threshold if traced else as_floats(threshold, "threshold")
    if cuts.shape not in ((), (n_labels,)):
        raise InputError(f"threshold has shape {cuts.shape}. Pass one number, or {n_labels}: one per label.")
    if not traced and np.isnan(cuts).any():
        raise InputError("threshold is NaN. Pass a number.")
    return cuts
