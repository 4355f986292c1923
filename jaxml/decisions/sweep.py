"""One cut for all labels, found exactly by lowering it past every score in turn.

Signs are +1 relevant, -1 irrelevant and 0 not known. Scores are finite floats.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxml.decisions.rule import decide
from jaxml.metrics.sets import ratio

METRICS = ("micro_f1", "macro_f1", "example_f1", "hamming_loss")


class Cut(NamedTuple):
    threshold: float
    value: float  # the metric, as `metrics.evaluate` gives it
    merit: float  # the value, negated for a loss, so that higher is always better


class Descent(NamedTuple):
    """Cells from the highest score down. Position k stands for giving the first k of them."""

    order: np.ndarray
    scores: np.ndarray
    possible: np.ndarray  # by position: whether some threshold gives exactly those cells

    @classmethod
    def of(cls, scores: np.ndarray) -> Descent:
        """From a vector in which +inf marks a cell that is always given, and -inf one that does not count."""
        order = np.argsort(-scores)
        ranked = scores[order]
        return cls(order, ranked, np.r_[np.inf, ranked] > np.r_[ranked, -np.inf])

    def total(self, amounts: np.ndarray) -> np.ndarray:
        """By position, the sum over the cells given."""
        return np.r_[0.0, amounts[self.order].cumsum()]

    def best(self, merit: np.ndarray) -> int:
        return int(np.argmax(np.where(self.possible, merit, -np.inf)))

    def gap(self, position: int) -> tuple[np.floating, np.floating]:
        """The highest score left out and the lowest given, infinite where there is none."""
        infinity = self.scores.dtype.type(np.inf)
        below = self.scores[position] if position < len(self.scores) else -infinity
        return below, self.scores[position - 1] if position else infinity

    def threshold(self, position: int, default: float) -> float:
        """The middle of the gap. If that is open-ended, its point nearest to `default`."""
        below, above = self.gap(position)
        # Prediction compares in the scores' own precision. XLA reads a subnormal as 0.
        lowest = np.nextafter(below, above) if below else np.finfo(self.scores.dtype).tiny
        middle = below / 2 + above / 2 if np.isfinite(below) and np.isfinite(above) else default
        return float(min(max(float(middle), float(lowest)), float(above)))


def best_cut(
    signs: np.ndarray, scores: np.ndarray, weights: np.ndarray, metric: str, min_labels: int = 0
) -> Cut:
    """The global cut with the best value of `metric`; of equally good ones, the highest."""
    true, known = cell_weights(signs, weights)
    scores = marked(scores, known, best_labels(scores, min_labels))
    descent = Descent.of(scores.ravel())
    if metric == "micro_f1":
        merit = ratio(2 * descent.total(true.ravel()), descent.total(known.ravel()) + true.sum())
    elif metric == "hamming_loss":
        merit = (descent.total((2 * true - known).ravel()) - true.sum()) / known.sum()
    elif metric == "macro_f1":
        merit = descent.total(_f1_gains(true.T, known.T, scores.T).T.ravel()) / known.any(axis=0).sum()
    else:
        shares = weights / (weights @ known.any(axis=1))
        merit = descent.total((_f1_gains(true, known, scores) * shares[:, None]).ravel())
    position = descent.best(merit)
    return Cut(descent.threshold(position, 0.0), abs(float(merit[position])), float(merit[position]))


def cardinality_cut(signs: np.ndarray, scores: np.ndarray, weights: np.ndarray, min_labels: int) -> float:
    """The global cut that comes closest to giving as many known cells as are relevant."""
    true, known = cell_weights(signs, weights)
    descent = Descent.of(marked(scores, known, best_labels(scores, min_labels)).ravel())
    return descent.threshold(descent.best(-np.abs(descent.total(known.ravel()) - true.sum())), 0.0)


def cell_weights(signs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's weight as a relevant cell, and as a known one."""
    return (signs > 0) * weights[:, None], (signs != 0) * weights[:, None]


def best_labels(scores: np.ndarray, min_labels: int) -> np.ndarray:
    """The cells that `min_labels` gives under any global cut. Unknown cells compete, as in prediction."""
    return decide(scores, np.inf, min_labels) > 0


def marked(scores: np.ndarray, known: np.ndarray, always: np.ndarray) -> np.ndarray:
    """Scores with the infinities that `Descent` reads."""
    return np.where(known > 0, np.where(always, np.inf, scores), -np.inf)


def _f1_gains(true: np.ndarray, known: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """What each cell adds to the F1 of its row of these arrays when the cut passes it."""
    order = np.argsort(-scores, axis=1)
    hits, given = (np.take_along_axis(cells, order, 1).cumsum(axis=1) for cells in (true, known))
    gains = np.empty_like(true)
    np.put_along_axis(gains, order, np.diff(ratio(2 * hits, given + hits[:, -1:]), axis=1, prepend=0), 1)
    return gains
