"""Thresholds and probabilities from a fit's held-out scores, at a cost that grows little with the labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from jaxml.matrices.expansion import Expansion
from jaxml.ridge.examples import Targets, mixed
from jaxml.ridge.fitting import Fit
from jaxml.selection import calibration
from jaxml.selection.heldout import BYTES_PER_CELL, Goal, HeldOut
from jaxml.selection.rule import CONSTANT_SCORE

# Thresholds are tuned on at most this many cells, which takes about half a second.
_MOST_CELLS = 2**21
# Sigmoids are fitted for this many labels at once: enough for their typical slope, in about 200 MiB.
_LABELS_AT_ONCE = 4096
# Halfway between the targets, for a label that the held-out rows say nothing about.
_MIDDLE = 0.5


def constant_labels(fit: Fit) -> np.ndarray:
    return fit.class_weights.min(axis=0) == 0


def with_constant_scores(fit: Fit) -> Expansion:
    """With constant labels last or first. At 0 or 1 they would not be, since fitted scores go beyond both."""
    bias, extreme = fit.expansion.bias, np.where(fit.class_weights[1] > 0, CONSTANT_SCORE, -CONSTANT_SCORE)
    return replace(fit.expansion, bias=np.where(constant_labels(fit), extreme, bias).astype(bias.dtype))


def tuning_rows(fit: Fit, budget: int) -> HeldOut:
    """As many of the held-out rows as cuts are chosen on."""
    counted, n_labels = np.flatnonzero(fit.held_targets.weights), fit.held_targets.n_labels
    count = max(1, min(_MOST_CELLS, budget // 2 // BYTES_PER_CELL) // n_labels)
    rows = np.sort(counted[np.argsort(mixed(fit.held_rows[counted]))[:count]])
    targets = fit.held_targets.take(rows)
    return HeldOut(targets.signs(), fit.held_out[rows], targets.weights)


def thresholds(fit: Fit, held: HeldOut, metric: str, min_labels: int | None) -> tuple[np.ndarray, int]:
    """The cuts, and the better of 0 and 1 for a `min_labels` of None."""
    cuts, least = np.full(fit.held_targets.n_labels, _MIDDLE), min_labels or 0
    # All labels' scores estimate probabilities, so one cut is best unless each label has its own F1.
    method = "per_label" if metric == "macro_f1" else "global"
    if (held.signs > 0).any():
        rules = (held.rule(Goal(metric, method, n)) for n in ((0, 1) if min_labels is None else (least,)))
        cuts, least = max(rules, key=lambda rule: rule.merit)[:2]
    return np.where(constant_labels(fit), _MIDDLE, cuts).astype(fit.held_out.dtype), least


def sigmoids(fit: Fit) -> np.ndarray:
    """Slopes and intercepts, (2, labels), for the scores of `with_constant_scores`."""
    count = fit.held_targets.n_labels
    batches = np.array_split(np.arange(count), -(-count // _LABELS_AT_ONCE))
    slope, intercept = np.hstack(
        [_sigmoids(fit.held_targets.only(b), fit.held_out[:, b], *fit.class_weights[:, b]) for b in batches]
    )
    # A constant label keeps the probability of its 0 or 1, under a slope too small to let its score count.
    flat = [np.full(count, CONSTANT_SCORE**-2), intercept + slope * (fit.class_weights[1] > 0)]
    return np.where(constant_labels(fit), flat, [slope, intercept])


def _sigmoids(
    targets: Targets, held_out: np.ndarray, negatives: np.ndarray, positives: np.ndarray
) -> np.ndarray:
    signs, scores, weights = calibration.binned(targets.signs(), held_out, targets.weights)
    slope, intercept = calibration.fit(signs, scores, weights)
    # A sample may miss all of a rare label's positives. Its frequency is known all the same.
    missed: Any = (positives > 0) & ~(weights * (signs.T > 0)).any(axis=1) & weights.any(axis=1)
    chances = expit(slope[missed] * scores[:, missed] + intercept[missed]).T
    expected = (chances * weights[missed]).sum(axis=1) / weights[missed].sum(axis=1)
    frequency = positives[missed] / (positives + negatives)[missed]
    intercept[missed] += np.minimum(logit(frequency) - logit(expected), 0)
    return np.stack([slope, intercept])
