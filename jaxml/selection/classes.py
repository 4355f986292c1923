"""Single-label data: recognising it, and weighting its classes for macro F1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxml.data.labels import Labels
from jaxml.metrics.blocks import ratio
from jaxml.model.hierarchy import Hierarchy

# The search for macro F1 takes this many steps, each of this share of the way. Whole steps oscillate.
_STEPS, _STEP_SIZE = 20, 0.3


class Classes(NamedTuple):
    """The labels of which every row has exactly one, not counting the parents that it implies."""

    mask: np.ndarray  # (labels,) bool
    hierarchy: Hierarchy

    @classmethod
    def of(cls, known: Labels, hierarchy: Hierarchy) -> Classes | None:
        """Return the classes, or None if the data is not single-label. `known` has the implied parents."""
        own = hierarchy.most_specific(known.signs > 0)
        counts, unknown = own.sum(axis=1), np.diff(known.unknown.indptr)
        if known.n_labels < 2 or (counts > 1).any() or ((counts == 0) & (unknown == 0)).any():
            return None
        # One positive among cells that are mostly unknown does not show that the others are negative.
        evident = (counts == 1) & (2 * unknown < known.n_labels)
        return cls(own.sum(axis=0) > 0, hierarchy) if 2 * evident.sum() > known.labelled.sum() else None


def macro_f1_gains(probabilities: np.ndarray, weights: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the `Rule.gains` with the best expected macro F1 that a search from `gains` finds.

    Giving a row to a class raises that class's F1 in proportion to `(p - F1 / 2) / (true + predicted)`, so
    the best gains are a fixed point of that formula.
    """
    (rows, width), true = probabilities.shape, weights @ probabilities
    best, best_f1, possible = gains, -1.0, gains[0] > 0
    for _ in range(_STEPS):
        chosen = np.where(possible, gains[0] * probabilities - gains[1], -np.inf).argmax(axis=1)
        sizes = true + np.bincount(chosen, weights, width)
        f1 = ratio(2 * np.bincount(chosen, weights * probabilities[np.arange(rows), chosen], width), sizes)
        if f1.sum() > best_f1:
            best, best_f1 = gains, f1.sum()
        slopes = possible / np.maximum(sizes, 1)
        gains = gains + _STEP_SIZE * (np.stack([slopes, slopes * f1 / 2]) / slopes[possible].min() - gains)
    return best
