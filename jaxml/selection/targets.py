"""One cut on all labels' probabilities, for a wanted precision or recall."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxml.errors import InputError

# A curve keeps this many cuts, evenly spread in recall.
_CUTS = 500
# A cut that gave fewer held-out tags than this says too little about its precision.
_LEAST_GIVEN = 10
# A precision is stated with a confidence of 95%.
_DEVIATIONS = 1.645


class Target(NamedTuple):
    """A cut, the precision that held-out rows assure for it, and the share of true tags that it catches."""

    probability: float
    precision: float
    recall: float


def curve(signs: np.ndarray, logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(3, cuts) from held-out logits: falling cuts, with the precision and the recall of each."""
    if not len(relevant := np.sort(logits[(signs > 0) & (weights > 0)[:, None]])):
        return np.zeros((3, 0))
    cuts = np.unique(relevant[np.linspace(0, len(relevant) - 1, _CUTS).round().astype(int)])
    hits, given, cells = np.zeros((3, len(cuts)))
    step = max(1, 2**20 // logits.shape[1])
    for start in range(0, len(logits), step):
        block = slice(start, start + step)
        rows, labels = np.nonzero((logits[block] >= cuts[0]) & (signs[block] != 0))
        last, own = np.searchsorted(cuts, logits[block][rows, labels], "right") - 1, weights[block][rows]
        hits += np.bincount(last, own * (signs[block][rows, labels] > 0), len(cuts))
        given += np.bincount(last, own, len(cuts))
        cells += np.bincount(last, own > 0, len(cuts))
    hits, given, cells = (part[::-1].cumsum() for part in (hits, given, cells))
    points = np.stack([cuts[::-1], _assured(hits / given, cells), hits / hits[-1]])
    return points[:, cells >= min(_LEAST_GIVEN, cells[-1])]


def _assured(share: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Wilson's lower bound. A cut that just reaches a precision on held-out rows misses it half the time."""
    doubt = _DEVIATIONS**2 / count
    spread = np.sqrt(doubt * np.maximum(share * (1 - share), 0) + doubt**2 / 4)
    return (share + doubt / 2 - spread) / (1 + doubt)


def choose(points: Any, precision: float | None, recall: float | None) -> np.ndarray:
    """The point that meets what is wanted and is best in the other figure, or a refusal with the best."""
    points = np.asarray(points, np.float64)
    if not points.size:
        raise InputError("No held-out row had a label, so no cut can be judged. Train on more tagged rows.")
    exact, caught = points[1] >= (precision or 0), points[2] >= (recall or 0)
    if (both := np.flatnonzero(exact & caught)).size:
        return points[:, both[-1] if precision else both[points[1, both].argmax()]]
    _, best, share = points[:, np.flatnonzero(caught)[points[1, caught].argmax()]]
    wanted = f"a precision of {precision:g}" + (f" at a recall of {recall:g}" if recall else "")
    raise InputError(
        f"No cut reaches {wanted} on held-out rows. The best is a precision of {_down(best)} at a recall of "
        f"{_down(share)}. Ask for that or less, or train on more rows."
    )


def target_of(point: Any) -> Target | None:
    if point is None:
        return None
    cut, precision, recall = np.asarray(point).tolist()
    return Target(float(np.exp(-np.logaddexp(0, -cut))), precision, recall)


def _down(share: float) -> str:
    """Rounded so that it can be asked for."""
    return f"{np.floor(1000 * share) / 1000:g}"
