"""The labels that calibrated probabilities expect to do best, for each metric."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

from jaxml.metrics.sets import ratio
from jaxml.runtime.pytrees import pytree, static
from jaxml.selection.stacking import Labelled

METRICS = ("micro_f1", "macro_f1", "example_f1", "hamming_loss", "exact_match")
# A threshold that no logit reaches.
_NEVER = 1e6
# Exact match chooses among this many of the commonest label sets, and tunes itself on this many rows.
_MOST_SETS, _TUNING_ROWS = 2048, 3000
# How far a set's frequency may count beside its labels' own probabilities.
_TRUSTS = np.linspace(0, 1, 11)
# How far macro F1 lowers the logit of the rarest cut. It was chosen by nested cross-validation.
_RARE_LABEL_SHIFT = 0.5
_BLOCK_ROWS = 1024


@pytree
class Rule:
    """From logits to labels.

    Example F1 gives each row its best k. Exact match gives the row of `sets` for which the sum of the
    logits and its entry of `bonuses` is largest. The other metrics cut at `thresholds`.
    """

    metric: str = static()
    thresholds: np.ndarray
    sets: np.ndarray | None = None
    bonuses: np.ndarray | None = None

    def labels(self, logits: np.ndarray) -> np.ndarray:
        """Booleans, (rows, labels)."""
        if self.metric not in ("example_f1", "exact_match"):
            return logits >= self.thresholds
        given = np.empty(logits.shape, bool)
        for start in range(0, len(logits), _BLOCK_ROWS):
            given[start : start + _BLOCK_ROWS] = self._whole_rows(logits[start : start + _BLOCK_ROWS])
        return given

    def cut_at(self, logit: float) -> Rule:
        """One cut for all labels but the constant ones."""
        cuts = np.asarray(self.thresholds)
        return Rule("micro_f1", np.where(np.abs(cuts) >= _NEVER, cuts, logit).astype(cuts.dtype))

    def _whole_rows(self, logits: np.ndarray) -> np.ndarray:
        if self.sets is not None:
            return self.sets[np.argmax(logits @ self.sets.T.astype(logits.dtype) + self.bonuses, axis=1)] > 0
        falling = -np.sort(-logits, axis=1)
        hits = expit(falling).cumsum(axis=1)
        last = np.argmax(hits / (np.arange(1, hits.shape[1] + 1, dtype=hits.dtype) + hits[:, -1:]), axis=1)
        return (logits >= falling[np.arange(len(logits)), last, None]) & (self.thresholds < _NEVER)


def fit(logits: np.ndarray, known: Labelled, metric: str) -> Rule:
    """From held-out logits. A label that was only ever relevant, or never, stays so."""
    relevant, irrelevant = known.counts()
    cuts = np.zeros(1) if metric in ("hamming_loss", "exact_match") else _f1_cuts(logits, known, metric)
    if metric == "macro_f1":
        # If new rows lack a rare label its F1 is 0 anyway, so giving it costs less than it seems to.
        cuts = cuts - _RARE_LABEL_SHIFT / np.sqrt(relevant + 1)
    cuts = np.where(relevant == 0, _NEVER, np.where(irrelevant == 0, -_NEVER, cuts)).astype(logits.dtype)
    complete = known.signs.all(axis=1)
    if metric != "exact_match":
        return Rule(metric, cuts)
    if 2 * complete.sum() <= known.signs.any(axis=1).sum():  # too few whole sets were seen to choose among
        return Rule("hamming_loss", cuts)
    return Rule(metric, cuts, *_label_sets(logits[complete], known.take(complete)))


def value(given: np.ndarray, known: Labelled, metric: str) -> float:
    """The metric of boolean labels, as `metrics.evaluate` gives it, without checking or copying them."""
    true, seen, weights = known.signs > 0, known.signs != 0, known.weights
    parts = true & given, true, given & seen
    if metric in ("example_f1", "exact_match"):
        hits, relevant, chosen = (part.sum(axis=1) for part in parts)
        rows = ratio(2 * hits, relevant + chosen) if metric == "example_f1" else 2 * hits == relevant + chosen
        counted = weights * seen.any(axis=1)
        return float(ratio(counted @ rows, counted.sum()))
    hits, relevant, chosen = (np.einsum("i,ij->j", weights, part) for part in parts)
    if metric == "macro_f1":
        return float(ratio(ratio(2 * hits, relevant + chosen).sum(), seen.any(axis=0).sum()))
    if metric == "micro_f1":
        return float(ratio(2 * hits.sum(), relevant.sum() + chosen.sum()))
    return float(ratio((relevant + chosen - 2 * hits).sum(), weights @ seen.sum(axis=1)))


def _f1_cuts(logits: np.ndarray, known: Labelled, metric: str) -> np.ndarray:
    """Half of the best F1 that the probabilities expect. It counts no positives, so it suits rare labels.

    Cutting at half of the F1 that the last cut expects only ever raises it (Dinkelbach's iteration), so the
    search starts from giving every cell.
    """
    chance = 1 / (1 + np.exp(-np.maximum(logits, -80)))
    problem = np.arange(logits.shape[1]) * (metric == "macro_f1")
    positives = np.bincount(problem, np.einsum("i,ij->j", known.weights, chance))
    cuts = ratio(positives, positives + np.bincount(problem) * known.weights.sum())
    rows, labels = np.nonzero(chance >= cuts[problem].astype(chance.dtype))
    values, weights, owner = chance[rows, labels], known.weights[rows], problem[labels]
    while True:
        hits, given = (np.bincount(owner, part, len(cuts)) for part in (weights * values, weights))
        cuts = np.maximum(cuts, ratio(hits, given + positives))
        if (kept := values >= cuts[owner]).all():
            return logit(np.clip(cuts, 1e-12, 0.5))[problem]
        values, weights, owner = values[kept], weights[kept], owner[kept]


def _label_sets(logits: np.ndarray, known: Labelled) -> tuple[np.ndarray, np.ndarray]:
    """The sets seen in training, each with a bonus for being commoner than its labels' odds suggest."""
    true = known.signs > 0
    packed = np.ascontiguousarray(np.packbits(true, axis=1))
    _, first, own = np.unique(
        packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    # A group counts once for a set, so that a row can leave its whole group out by subtracting 1.
    counts = np.bincount(np.unique(np.column_stack([own, known.groups]), axis=0)[:, 0])
    common = np.argsort(-counts, kind="stable")[:_MOST_SETS]
    sets, counts = true[first[common]], counts[common]
    rows = np.linspace(0, len(own) - 1, min(len(own), _TUNING_ROWS)).astype(int)
    is_own = own[rows, None] == common
    others, expected = (counts - is_own).astype(np.float32), sets @ known.odds()
    sums = np.where(others > 0, logits[rows] @ sets.T.astype(logits.dtype), -np.inf)
    surprise = np.log(np.maximum(others, 1)) - expected.astype(np.float32)
    right = [
        known.weights[rows] @ is_own[np.arange(len(rows)), np.argmax(sums + float(trust) * surprise, axis=1)]
        for trust in _TRUSTS
    ]
    # The count of right rows is noisy, and its trend is a parabola.
    trust = _TRUSTS[np.argmax(np.polyval(np.polyfit(_TRUSTS, right, 2), _TRUSTS))]
    return sets.astype(np.uint8), (trust * (np.log(counts) - expected)).astype(logits.dtype)
