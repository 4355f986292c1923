"""Calibration and a rule from the held-out scores of only each row's best labels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxml.data.labels import Labels
from jaxml.metrics.blocks import Truth
from jaxml.metrics.sets import set_metrics
from jaxml.model import tree_ensemble
from jaxml.model.hierarchy import Hierarchy
from jaxml.model.rule import CONSTANT_SCORE, RANKING_METRIC, Rule
from jaxml.model.scores import Scores
from jaxml.selection import logistic, targets
from jaxml.selection.expected import is_loss

# The logits that are tried as the threshold. The metric is flat near its best.
_THRESHOLDS = np.linspace(-4, 1, 26)
# The vote's logarithm, the vote and its square, whose weights may not be negative.
_RISING = 3


def calibration(votes: Scores, rarity: np.ndarray, known: Labels) -> np.ndarray:
    """Return the weights of a `TreeEnsemble`."""
    signs = Truth(known.as_matrix(), None).signs_at(votes.labels)
    rows, places = np.nonzero((signs != 0) & (votes.values >= 0))
    inputs = tree_ensemble.calibration_inputs(votes, rarity)
    cells = logistic.Cells(rows, votes.labels[rows, places], signs[rows, places] > 0, known.weights[rows])
    columns = [np.broadcast_to(part, signs.shape)[rows, places] for part in inputs]
    return logistic.shared_weights(columns, cells, _RISING, np.eye(len(columns))[0])


def rule(
    logits: Scores, known: Labels, metric: str, possible: np.ndarray, hierarchy: Hierarchy, *, one_label: bool
) -> tuple[Rule, float]:
    """Return the best single threshold as a rule, with its value. That of a ranking metric is micro F1's.

    Only the labels that are `possible` reach it. With `one_label`, each row gets just its best one.
    """
    key = (
        "micro_f1" if RANKING_METRIC.fullmatch(metric) else "exact_match" if metric == "accuracy" else metric
    )
    truth, identity = (
        Truth(known.as_matrix(), known.weights),
        np.repeat([[1.0], [0.0]], known.n_labels, axis=1),
    )

    def judged(threshold: float, min_labels: int) -> tuple[Rule, float]:
        thresholds = np.where(possible, threshold, CONSTANT_SCORE).astype(logits.values.dtype)
        tried = Rule(thresholds, min_labels, metric, hierarchy=hierarchy, calibration=identity)
        predicted = hierarchy.closed(logits.as_sparse(tried.labels_of(logits), known.n_labels))
        return tried, set_metrics(truth, predicted, mulan=False)[key]

    choices = [(CONSTANT_SCORE, 1)] if one_label else [(t, n) for t in _THRESHOLDS for n in (0, 1)]
    best, value = (min if is_loss(key) else max)((judged(*one) for one in choices), key=lambda pair: pair[1])
    signs = truth.signs_at(logits.labels) * np.isfinite(logits.values)
    curve = targets.curve(signs, logits.values, known.weights)
    curve[2] *= known.weights @ (signs > 0).sum(axis=1) / (known.weights @ truth.sizes()[0] or 1)
    curve[2] = np.minimum(curve[2], 1)
    return replace(best, curve=curve), value
