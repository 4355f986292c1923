"""The held-out curve of precision and recall, from which `jaxml.with_target` chooses a threshold."""

from __future__ import annotations

import numpy as np

# A curve keeps this many thresholds, evenly spread in recall.
_POINTS = 500
# A threshold that predicted fewer held-out tags than this says too little about its precision.
_LEAST_PREDICTED = 10
# A precision is stated with a confidence of 95%.
_DEVIATIONS = 1.645


def curve(signs: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (3, points) from held-out logits: decreasing thresholds, and each one's precision and recall."""
    if not len(relevant := np.sort(logits[(signs > 0) & (weights > 0)[:, None]])):
        return np.zeros((3, 0))
    thresholds = np.unique(relevant[np.linspace(0, len(relevant) - 1, _POINTS).round().astype(int)])
    hits, predicted, cells = np.zeros((3, len(thresholds)))
    step = max(1, 2**20 // logits.shape[1])
    for start in range(0, len(logits), step):
        block = slice(start, start + step)
        rows, labels = np.nonzero((logits[block] >= thresholds[0]) & (signs[block] != 0))
        last, own = (
            np.searchsorted(thresholds, logits[block][rows, labels], "right") - 1,
            weights[block][rows],
        )
        hits += np.bincount(last, own * (signs[block][rows, labels] > 0), len(thresholds))
        predicted += np.bincount(last, own, len(thresholds))
        cells += np.bincount(last, own > 0, len(thresholds))
    hits, predicted, cells = (part[::-1].cumsum() for part in (hits, predicted, cells))
    points = np.stack([thresholds[::-1], _assured(hits / predicted, cells), hits / hits[-1]])
    return points[:, cells >= min(_LEAST_PREDICTED, cells[-1])]


def _assured(share: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Return Wilson's lower bound. A threshold that only just reaches a precision misses it half the time."""
    doubt = _DEVIATIONS**2 / count
    spread = np.sqrt(doubt * np.maximum(share * (1 - share), 0) + doubt**2 / 4)
    return (share + doubt / 2 - spread) / (1 + doubt)
