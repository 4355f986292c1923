"""A threshold for each label: its own best one, drawn towards the shared one as far as chance could explain.

The constants were chosen by nested cross-validation on the training splits of nine public data sets.
"""

from __future__ import annotations

import numpy as np

from jaxml.data.checks import as_observations
from jaxml.metrics.blocks import ratio
from jaxml.selection.sweep import Descent, best_global, best_labels, marked

# A label with this many positives goes half way from the shared threshold to its own. More is steadier,
# but slower to follow a real difference. Macro F1 depends on rare labels, so they must be free to move.
_HALF_WAY_POSITIVES = 40.0
_HALF_WAY_POSITIVES_MACRO = 1.0
# The pull may cost a label about this many standard errors of its objective. Without the limit,
# labels whose scores are on different scales would be dragged to a value that suits none of them.
_AFFORDABLE_ERRORS = 0.5


def label_thresholds(
    signs: np.ndarray, scores: np.ndarray, weights: np.ndarray, metric: str, min_labels: int
) -> np.ndarray:
    """One threshold per label, each chosen with the other labels held at the best shared one."""
    shared = best_global(signs, scores, weights, metric, min_labels)
    weights = as_observations(weights)
    predicted = scores >= shared.threshold
    short_without = predicted.sum(axis=1, keepdims=True) - predicted < min_labels
    scores = marked(signs, scores, weights, best_labels(scores, min_labels) & short_without)
    # A prediction pays when it is right more often than this: half of the best F1, or a half for errors.
    price = 0.5 if metric == "hamming_loss" else shared.value / 2
    thresholds = np.empty(scores.shape[1])
    for label, (y, own) in enumerate(zip(signs.T.copy(), scores.T.copy(), strict=True)):
        descent = Descent.of(own)
        hits, count = descent.total(weights * (y > 0)), descent.total(weights * (y != 0))
        if hits[-1] == 0:
            thresholds[label] = descent.threshold(descent.best(-count), shared.threshold)
        elif metric == "macro_f1":
            thresholds[label] = _for_own_f1(descent, hits, count, shared.threshold)
        else:
            thresholds[label] = _for_pooled_metric(descent, hits - price * count, hits[-1], shared.threshold)
    return thresholds


def _for_pooled_metric(descent: Descent, profit: np.ndarray, positives: float, shared: float) -> float:
    own = descent.threshold(descent.best(profit), shared)
    threshold = shared + (own - shared) * positives / (positives + _HALF_WAY_POSITIVES)
    return _affordable(threshold, descent, profit, error=np.sqrt(positives))


def _for_own_f1(descent: Descent, hits: np.ndarray, count: np.ndarray, shared: float) -> float:
    positives = hits[-1]
    f1 = ratio(2 * hits, count + positives)
    # The peak of F1 hangs on a few rows. Predicting the label at its true rate is far steadier.
    peak, matched = (
        descent.threshold(descent.best(merit), shared) for merit in (f1, -abs(count - positives))
    )
    moved = shared + (peak / 2 + matched / 2 - shared) * positives / (positives + _HALF_WAY_POSITIVES_MACRO)
    return _affordable(moved, descent, f1, error=1 / np.sqrt(positives))


def _affordable(threshold: float, descent: Descent, merit: np.ndarray, error: float) -> float:
    """Return `threshold`, kept within the range of thresholds whose merit is nearly the best."""
    enough = merit[descent.best(merit)] - _AFFORDABLE_ERRORS * error
    near = np.flatnonzero(descent.possible & (merit >= enough))
    if threshold > float(descent.interval(near[0])[1]):
        return descent.threshold(near[0], threshold)
    if threshold <= float(descent.interval(near[-1])[0]):
        return descent.threshold(near[-1], threshold)
    return threshold
