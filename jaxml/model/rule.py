"""The one way from scores to probabilities and labels."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from jaxml.model.hierarchy import Hierarchy
from jaxml.model.scores import Scores, among_best
from jaxml.runtime.arrays import namespace, sigmoid
from jaxml.runtime.fields import array, require
from jaxml.runtime.pytrees import pytree, static

METRICS = ("micro_f1", "macro_f1", "example_f1", "hamming_loss", "exact_match", "accuracy")
# For these metrics of the ranking, which only `fit` takes, the threshold is the one for micro F1.
RANKING_METRIC = re.compile(r"ranking_loss|(precision|ndcg)@([1-9][0-9]{0,2})")
# A label with one class in training has plus or minus this as its score or as its threshold. It is finite,
# exact in float32, and beyond any fitted score.
CONSTANT_SCORE = 1e9
# Whole rows are decoded this many at a time, which bounds their table of label sets.
_ROWS_AT_ONCE = 1024


@pytree
class Rule:
    """Calibration, thresholds and constraints on a row's labels.

    The decoder "threshold" predicts each label whose score reaches its threshold. The others take logits:
    "example_f1" predicts the number of best labels that has the highest expected F1, "exact_match" the row
    of `sets` for which the sum of its labels' logits and its bonus is largest, and "one_class" the class with
    the largest `slope * probability - cost`.
    """

    thresholds: Any = array("model", "labels")
    min_labels: int = static(default=0)
    metric: str | None = static(default=None)  # what the rule was chosen for
    decoder: Literal["threshold", "example_f1", "exact_match", "one_class"] = static(default="threshold")
    hierarchy: Hierarchy = static(default=Hierarchy())
    calibration: Any = array("float64", "2 labels", default=None)  # slopes, then intercepts
    sets: Any = array("uint8", "sets labels", default=None)
    bonuses: Any = array("model", "sets", default=None)
    # Slopes, then costs. A label with a slope of 0 is no class: it is a parent, or no training row had it.
    gains: Any = array("float64", "2 labels", default=None)
    curve: Any = array("float64", "3 points", default=None)  # logits, and their held-out precision and recall
    target: Any = array("float64", "3", default=None)  # the point of `curve` that set the thresholds
    wanted: Any = array("float64", "2", default=None)  # the precision and recall asked for, or 0 for any

    @property
    def fewest_labels(self) -> int:
        """`min_labels`, unless there is a target, whose precision an added label would break."""
        return self.min_labels if self.target is None else 0

    def probabilities(self, scores: Any) -> Any:
        """Return calibrated probabilities, in the precision of the scores."""
        slope, intercept = namespace(scores).asarray(self.calibration, dtype=scores.dtype)
        return sigmoid(scores * slope + intercept)

    def probabilities_of(self, scores: Scores) -> Any:
        return self._at(scores.labels).probabilities(scores.values)

    def labels_of(self, scores: Scores, **options: Any) -> Any:
        """`labels`, also for the scores of only some labels. Their parents are then not added."""
        options |= {name: _at(options.get(name), scores.labels) for name in ("threshold", "probability")}
        return self._at(scores.labels).labels(scores.values, **options)

    def _at(self, labels: np.ndarray | None) -> Rule:
        if labels is None:
            return self
        thresholds, calibration = (_at(part, labels) for part in (self.thresholds, self.calibration))
        return replace(self, thresholds=thresholds, calibration=calibration, hierarchy=Hierarchy())

    def class_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return the float64 probability that each label is the row's one class. They add up to 1."""
        own = self.hierarchy.exclusive(expit(logits, dtype=np.float64))
        own = np.maximum(own, np.finfo(np.float64).tiny) * (self._gains[0] > 0)
        return own / own.sum(axis=1, keepdims=True)

    def one_class(self, logits: np.ndarray) -> np.ndarray:
        """Return a mask of each row's class, without its parents."""
        slopes, costs = self._gains
        return among_best(np.where(slopes > 0, slopes * self.class_probabilities(logits) - costs, -np.inf), 1)

    @property
    def _gains(self) -> np.ndarray:
        """`gains`, or those that choose the likeliest label."""
        plain = np.ones(len(self.thresholds)), np.zeros(len(self.thresholds))
        return np.asarray(plain if self.gains is None else self.gains)

    def labels(
        self,
        scores: Any,
        *,
        threshold: Any = None,
        probability: Any = None,
        min_labels: int | None = None,
        top_k: int | None = None,
    ) -> Any:
        """Return 0/1 labels as int32. The options override the rule, and have been checked.

        `threshold` applies to the scores, and `probability` is a threshold on their probabilities.
        """
        fewest = self.fewest_labels if min_labels is None else min_labels
        if top_k is not None:
            labels = among_best(scores, top_k).astype(np.int32)
        elif probability is not None:
            labels = _at_least(_reached(self.probabilities(scores), probability), scores, fewest)
        elif threshold is not None or self.decoder == "threshold":
            labels = decide(scores, self.thresholds if threshold is None else threshold, fewest)
        else:
            labels = _at_least(self._decoded(scores), scores, fewest)
        return self.hierarchy.labels(labels)

    def with_target(self, point: np.ndarray, wanted: np.ndarray) -> Rule:
        """Return the rule that has one threshold on all probabilities, at this point of the curve."""
        (slope, intercept), earlier = np.asarray(self.calibration), np.asarray(self.thresholds)
        shared = np.clip((point[0] - intercept) / slope, -1e30, 1e30)
        thresholds = np.where(np.abs(earlier) == CONSTANT_SCORE, earlier, shared).astype(earlier.dtype)
        plain = replace(self, decoder="threshold", sets=None, bonuses=None, gains=None)
        return replace(plain, thresholds=thresholds, target=point, wanted=wanted)

    def _decoded(self, logits: np.ndarray) -> np.ndarray:
        decode = {
            "exact_match": self._likeliest_set,
            "example_f1": self._best_expected_f1,
            "one_class": self.one_class,
        }[self.decoder]
        return np.concatenate([*map(decode, np.array_split(logits, 1 + len(logits) // _ROWS_AT_ONCE))])

    def _likeliest_set(self, logits: np.ndarray) -> np.ndarray:
        sets, bonuses = np.asarray(self.sets), np.asarray(self.bonuses)
        return sets[np.argmax(logits @ sets.T.astype(logits.dtype) + bonuses, axis=1)] > 0

    def _best_expected_f1(self, logits: np.ndarray) -> np.ndarray:
        ranked = -np.sort(-logits, axis=1)
        hits = expit(ranked).cumsum(axis=1)
        last = np.argmax(hits / (np.arange(1, hits.shape[1] + 1, dtype=hits.dtype) + hits[:, -1:]), axis=1)
        possible = np.asarray(self.thresholds) < CONSTANT_SCORE
        return (logits >= ranked[np.arange(len(logits)), last, None]) & possible

    def _validate(self) -> None:
        curve, has_sets = self.curve, self.decoder == "exact_match"
        require(self.calibration is not None or curve is None, "it has a curve but no calibration")
        require(curve is None or not curve.size or 0 < curve[2].max() <= 1, "curve's recall is out of range")
        require(
            self.metric in (None, *METRICS) or RANKING_METRIC.fullmatch(self.metric or ""),
            "metric is not known",
        )
        require(
            (self.sets is not None) == (self.bonuses is not None) == has_sets, "sets do not match its rule"
        )
        require(not has_sets or (len(self.sets) and self.sets.max() <= 1), "sets is not a matrix of 0 and 1")
        require((self.gains is not None) == (self.decoder == "one_class"), "gains do not match its rule")
        require(self.gains is None or (self.gains[0] > 0).any(), "gains has no class")
        require(
            self.wanted is None or ((self.wanted >= 0) & (self.wanted <= 1)).all(), "wanted is out of range"
        )
        require(
            max(map(max, self.hierarchy.pairs), default=-1) < len(self.thresholds),
            "hierarchy is out of range",
        )


def decide(scores: Any, thresholds: Any, min_labels: int) -> Any:
    """Return 0/1 labels as int32: those that reach their threshold, and the next best up to `min_labels`."""
    return _at_least(_reached(scores, thresholds), scores, min_labels)


def _at(values: Any, labels: np.ndarray | None) -> Any:
    return values if labels is None or not np.ndim(values) else np.asarray(values)[..., labels]


def _reached(values: Any, thresholds: Any) -> Any:
    return values >= namespace(values).asarray(thresholds, dtype=values.dtype)


def _at_least(predicted: Any, scores: Any, count: int) -> Any:
    if count:
        # With a threshold for each label, the best score may belong to a label that is not predicted yet.
        predicted = predicted | among_best(namespace(scores).where(predicted, np.inf, scores), count)
    return predicted.astype(np.int32)
