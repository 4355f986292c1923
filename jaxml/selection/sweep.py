"""One threshold for all labels, found exactly by lowering it past every score in turn.

Signs are +1 relevant, -1 irrelevant and 0 not known. Scores are finite floats.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxml.metrics.blocks import ratio
from jaxml.model.rule import decide

METRICS = ("micro_f1", "macro_f1", "example_f1", "hamming_loss")


class Choice(NamedTuple):
    threshold: float
    value: float  # the metric, as `metrics.evaluate` gives it
    merit: float  # the value, negated for a loss, so that higher is always better


class Descent(NamedTuple):
    """Cells from the highest score down. Position k stands for predicting the first k of them."""

    order: np.ndarray
    scores: np.ndarray
    possible: np.ndarray  # by position: whether some threshold gives exactly those cells

    @classmethod
    def of(cls, scores: np.ndarray) -> Descent:
        """From a vector in which +inf marks a cell that is always predicted, and -inf one to ignore."""
        order = np.argsort(-scores)
        ranked = scores[order]
        return cls(order, ranked, np.append(np.inf, ranked) > np.append(ranked, -np.inf))

    def total(self, amounts: np.ndarray) -> np.ndarray:
        """By position, the sum over the cells predicted."""
        return np.cumulative_sum(amounts.take(self.order), include_initial=True)

    def best(self, merit: np.ndarray) -> int:
        return int(np.argmax(np.where(self.possible, merit, -np.inf)))

    def interval(self, position: int) -> tuple[np.floating, np.floating]:
        """The highest score left out and the lowest predicted, infinite where there is none."""
        infinity = self.scores.dtype.type(np.inf)
        below = self.scores[position] if position < len(self.scores) else -infinity
        return below, self.scores[position - 1] if position else infinity

    def threshold(self, position: int, default: float) -> float:
        """Return the middle of the interval, or if that is open-ended its point nearest to `default`."""
        below, above = self.interval(position)
        # Prediction compares in the scores' own precision. XLA reads a subnormal as 0.
        lowest = np.nextafter(below, above) if below else np.finfo(self.scores.dtype).tiny
        middle = below / 2 + above / 2 if np.isfinite(below) and np.isfinite(above) else default
        return float(min(max(float(middle), float(lowest)), float(above)))


def best_global(
    signs: np.ndarray, scores: np.ndarray, weights: np.ndarray, metric: str, min_labels: int = 0
) -> Choice:
    """Return the shared threshold with the best value of `metric`; of equally good ones, the highest."""
    scores = marked(signs, scores, weights, best_labels(scores, min_labels))
    if metric == "micro_f1":
        return _best_for_micro_f1(signs, scores, weights)
    true, known = _cell_weights(signs, weights)
    descent = Descent.of(scores.ravel())
    if metric == "hamming_loss":
        merit = (descent.total((2 * true - known).ravel()) - true.sum()) / known.sum()
    elif metric == "macro_f1":
        merit = descent.total(_f1_gains(true.T, known.T, scores.T).T.ravel()) / known.any(axis=0).sum()
    else:
        shares = weights / (weights @ known.any(axis=1))
        merit = descent.total((_f1_gains(true, known, scores) * shares[:, None]).ravel())
    position = descent.best(merit)
    return Choice(descent.threshold(position, 0.0), abs(float(merit[position])), float(merit[position]))


def _best_for_micro_f1(signs: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Choice:
    """Only the highest scores are sorted: so many that predicting more would lose even with every hit."""
    relevant = (signs > 0).sum(axis=1)
    count, positives, scores = int(relevant.sum()) + 1, weights @ relevant, scores.ravel()
    while True:
        count = min(4 * count, len(scores))
        cells = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        descent, sign, weight = (
            Descent.of(scores[cells]),
            signs.ravel()[cells],
            weights[cells // signs.shape[1]],
        )
        predicted = descent.total(weight * (sign != 0))
        merit = ratio(2 * descent.total(weight * (sign > 0)), predicted + positives)
        best = float(merit[position := descent.best(merit)])
        if len(cells) == len(scores) or (
            position < len(cells) and best * (predicted[-1] + positives) > 2 * positives
        ):
            return Choice(descent.threshold(position, 0.0), best, best)


def matching_cardinality(
    signs: np.ndarray, scores: np.ndarray, weights: np.ndarray, min_labels: int
) -> float:
    """Return the shared threshold that comes closest to predicting as many cells as are positive."""
    true, known = _cell_weights(signs, weights)
    descent = Descent.of(marked(signs, scores, weights, best_labels(scores, min_labels)).ravel())
    return descent.threshold(descent.best(-np.abs(descent.total(known.ravel()) - true.sum())), 0.0)


def _cell_weights(signs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's weight as a relevant cell, and as a known one."""
    return (signs > 0) * weights[:, None], (signs != 0) * weights[:, None]


def best_labels(scores: np.ndarray, min_labels: int) -> np.ndarray:
    """Return the cells that `min_labels` predicts at any threshold. Unknown cells compete for that too."""
    return decide(scores, np.inf, min_labels) > 0


def marked(signs: np.ndarray, scores: np.ndarray, weights: np.ndarray, always: np.ndarray) -> np.ndarray:
    """Scores with the infinities that `Descent` reads."""
    return np.where((signs != 0) & (weights > 0)[:, None], np.where(always, np.inf, scores), -np.inf)


def _f1_gains(true: np.ndarray, known: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return what each cell adds to the F1 of its row of these arrays when the threshold passes it."""
    order = np.argsort(-scores, axis=1)
    hits, predicted = (np.take_along_axis(cells, order, 1).cumsum(axis=1) for cells in (true, known))
    gains = np.empty_like(true)
    np.put_along_axis(gains, order, np.diff(ratio(2 * hits, predicted + hits[:, -1:]), axis=1, prepend=0), 1)
    return gains
