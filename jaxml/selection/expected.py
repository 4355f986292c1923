"""For each metric, the rule with the best expected value under calibrated probabilities."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from jaxml.data.labels import Labels
from jaxml.metrics import rankings, top_k
from jaxml.metrics.blocks import Truth, ratio
from jaxml.model.rule import CONSTANT_SCORE, RANKING_METRIC, Rule
from jaxml.selection.classes import Classes, macro_f1_gains

# As in scikit-learn, accuracy is the share of rows that are wholly right.
_WHOLE_ROWS = ("exact_match", "accuracy")
# Exact match chooses among this many of the commonest label sets, and tunes itself on this many rows.
_MOST_SETS, _TUNING_ROWS = 2048, 3000
# How far a set's frequency may count beside its labels' own probabilities.
_TRUSTS = np.linspace(0, 1, 11)
# How far macro F1 lowers the rarest label's threshold. It was chosen by nested cross-validation.
_RARE_LABEL_SHIFT = 0.5


def fit(logits: np.ndarray, known: Labels, metric: Any, classes: Classes | None = None) -> Rule:
    """Return the rule for a metric, from held-out logits. A label with only one class keeps that class.

    With `classes`, which come from all training rows, the rule predicts exactly one of them.
    """
    negatives, positives = known.class_weights()
    tuned = classes is None and (metric.endswith("_f1") or RANKING_METRIC.fullmatch(metric))
    chosen = _f1_thresholds(logits, known, metric) if tuned else np.zeros(1)
    if tuned and metric == "macro_f1":
        # If new rows lack a rare label its F1 is 0 anyway, so predicting it costs less than it seems to.
        chosen = chosen - _RARE_LABEL_SHIFT / np.sqrt(positives + 1)
    chosen = np.where(positives == 0, CONSTANT_SCORE, np.where(negatives == 0, -CONSTANT_SCORE, chosen))
    identity = np.repeat([[1.0], [0.0]], known.n_labels, axis=1)
    rule = Rule(chosen.astype(logits.dtype), metric=metric, calibration=identity)
    if classes is not None:
        gains = np.stack([classes.mask, np.zeros(known.n_labels)])
        rule = replace(rule, decoder="one_class", gains=gains, hierarchy=classes.hierarchy)
        if metric != "macro_f1":
            return rule
        return replace(rule, gains=macro_f1_gains(rule.class_probabilities(logits), known.weights, gains))
    if metric == "example_f1":
        return replace(rule, decoder="example_f1")
    complete = known.signs.all(axis=1)
    # Exact match needs enough rows whose whole set is known to choose among.
    if metric not in _WHOLE_ROWS or 2 * complete.sum() <= known.labelled.sum():
        return rule
    sets, bonuses = _label_sets(logits[complete], known.take(complete))
    return replace(rule, decoder="exact_match", sets=sets, bonuses=bonuses)


def ranking_value(scores: Any, known: Labels, metric: str) -> float:
    """Return a metric of the ranking, from the scores of all labels or from the pair of `top_labels`."""
    truth, (name, _, k) = Truth(known.as_matrix(), known.weights), metric.partition("@")
    return (
        top_k.at_k(truth, name, scores, int(k)) if k else rankings.ranking_metrics(truth, scores, False)[name]
    )


def is_loss(metric: str) -> bool:
    return metric.endswith("_loss")


def value(logits: np.ndarray, predicted: np.ndarray, known: Labels, metric: str) -> float:
    """Return the metric as `jaxml.metrics` gives it. 0/1 labels are neither checked nor copied."""
    if RANKING_METRIC.fullmatch(metric):
        return ranking_value(logits, known, metric)
    true, seen, weights, predicted = known.signs > 0, known.signs != 0, known.weights, predicted > 0
    parts = true & predicted, true, predicted & seen
    if metric in ("example_f1", *_WHOLE_ROWS):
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


def _f1_thresholds(logits: np.ndarray, known: Labels, metric: str) -> np.ndarray:
    """Return the logit of half the best expected F1. It counts no positives, so it suits rare labels.

    Moving the threshold to half of its own expected F1 only ever raises it (Dinkelbach's iteration), so the
    search starts from predicting every cell.
    """
    chance = 1 / (1 + np.exp(-np.maximum(logits, -80)))
    problem = np.arange(logits.shape[1]) * (metric == "macro_f1")
    positives = np.bincount(problem, np.einsum("i,ij->j", known.weights, chance))
    thresholds = ratio(positives, positives + np.bincount(problem) * known.weights.sum())
    rows, labels = np.nonzero(chance >= thresholds[problem].astype(chance.dtype))
    values, weights, owner = chance[rows, labels], known.weights[rows], problem[labels]
    while True:
        hits, count = (np.bincount(owner, part, len(thresholds)) for part in (weights * values, weights))
        thresholds = np.maximum(thresholds, ratio(hits, count + positives))
        if (kept := values >= thresholds[owner]).all():
            return logit(np.clip(thresholds, 1e-12, 0.5))[problem]
        values, weights, owner = values[kept], weights[kept], owner[kept]


def _label_sets(logits: np.ndarray, known: Labels) -> tuple[np.ndarray, np.ndarray]:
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
    others, expected = (counts - is_own).astype(np.float32), sets @ known.log_odds()
    sums = np.where(others > 0, logits[rows] @ sets.T.astype(logits.dtype), -np.inf)
    surprise = np.log(np.maximum(others, 1)) - expected.astype(np.float32)
    right = [
        known.weights[rows] @ is_own[np.arange(len(rows)), np.argmax(sums + float(trust) * surprise, axis=1)]
        for trust in _TRUSTS
    ]
    # The count of right rows is noisy, and its trend is a parabola.
    trust = _TRUSTS[np.argmax(np.polyval(np.polyfit(_TRUSTS, right, 2), _TRUSTS))]
    return sets.astype(np.uint8), (trust * (np.log(counts) - expected)).astype(logits.dtype)
