"""Out-of-fold scores, and the thresholds and sigmoids that follow from them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxml.data.checks import as_observations
from jaxml.metrics.blocks import Truth
from jaxml.metrics.sets import set_metrics
from jaxml.model.rule import CONSTANT_SCORE, decide
from jaxml.selection import calibration, targets, thresholds

# Thresholds and calibration take at most this much for each held-out cell, in sorted and summed copies.
BYTES_PER_CELL = 128
# The slope of a constant label: positive, as all slopes are, and too small to let its score count.
_CONSTANT_SLOPE = CONSTANT_SCORE**-2


class Goal(NamedTuple):
    metric: str
    method: str
    min_labels: int


class Thresholds(NamedTuple):
    thresholds: np.ndarray
    min_labels: int
    value: float  # the metric on the scores that the thresholds came from
    merit: float  # the value, negated for a loss


class HeldOut(NamedTuple):
    """Scores that did not see their rows. A row appears once for each fold that holds it out."""

    signs: np.ndarray  # (rows, labels)
    scores: np.ndarray
    weights: np.ndarray

    @property
    def telling(self) -> np.ndarray:
        """The signs, unknown where the fold's model was constant: that says nothing about a fitted one."""
        return self.signs * (np.abs(self.scores) != CONSTANT_SCORE)

    def rule(self, goal: Goal) -> Thresholds:
        """The thresholds for `goal`. Their value counts every known cell, those of constant models too."""
        signs, chosen = self.telling, np.zeros(self.signs.shape[1])
        if signs.any():
            chosen = thresholds.fit(signs, self.scores, self.weights, *goal)
        truth = Truth(np.where(self.signs == 0, np.float32("nan"), self.signs), self.weights)
        value = set_metrics(truth, decide(self.scores, chosen, goal.min_labels), mulan=False)[goal.metric]
        return Thresholds(chosen, goal.min_labels, value, -value if goal.metric == "hamming_loss" else value)

    def positives(self, metric: str) -> float:
        """How many positives the metric rests on. Macro F1 gives the rare labels' few the most say."""
        counts = as_observations(self.weights) @ (self.signs > 0)
        counts = counts[counts > 0]
        return float(
            len(counts) ** 2 / (1 / counts).sum() if metric == "macro_f1" and len(counts) else counts.sum()
        )

    def sigmoids(self, constant: np.ndarray) -> np.ndarray:
        """Slopes and intercepts (2, labels). `constant` marks the labels whose final model is constant."""
        signs = self.telling
        # A label that no fold could fit still has its frequency. Its scores stand at the margin.
        unfitted = ~signs.any(axis=0)
        signs[:, unfitted] = self.signs[:, unfitted]
        scores = np.where(unfitted, np.sign(self.scores), self.scores).astype(np.float64)
        scores[:, constant] = 0
        slope, intercept = calibration.fit(signs, scores, self.weights)
        return np.stack([np.where(constant, _CONSTANT_SLOPE, slope), intercept])

    def curve(self, sigmoids: np.ndarray) -> np.ndarray:
        """Return precision and recall along a threshold on probabilities. Constant scores count as ±1."""
        scores = np.where(np.abs(self.scores) == CONSTANT_SCORE, np.sign(self.scores), self.scores)
        return targets.curve(self.signs, sigmoids[0] * scores + sigmoids[1], self.weights)
