"""Thresholds and probabilities from a fit's held-out scores, at a cost that grows little with the labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from jaxml.data.labels import Labels
from jaxml.data.schema import Schema
from jaxml.matrices.matrix import KernelMatrix
from jaxml.model.expansion import Expansion
from jaxml.model.ridge import RidgeModel
from jaxml.model.rule import CONSTANT_SCORE, Rule
from jaxml.ridge.examples import mixed
from jaxml.ridge.fitting import RidgeFit
from jaxml.runtime import threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.warning import warn
from jaxml.selection import calibration
from jaxml.selection.heldout import BYTES_PER_CELL, Goal, HeldOut

# Thresholds are tuned on at most this many cells, which takes about half a second.
_MOST_CELLS = 2**21
# Sigmoids are fitted for this many labels at once: enough for their typical slope, in about 200 MiB.
_LABELS_AT_ONCE = 4096
# Halfway between the targets, for a label that the held-out rows say nothing about.
_MIDDLE = 0.5


def constant_labels(fit: RidgeFit) -> np.ndarray:
    return fit.class_weights.min(axis=0) == 0


def with_constant_scores(fit: RidgeFit) -> Expansion:
    """With constant labels last or first. At 0 or 1 they would not be, since fitted scores go beyond both."""
    bias, extreme = fit.expansion.bias, np.where(fit.class_weights[1] > 0, CONSTANT_SCORE, -CONSTANT_SCORE)
    return replace(fit.expansion, bias=np.where(constant_labels(fit), extreme, bias).astype(bias.dtype))


def tuning_rows(fit: RidgeFit, budget: int) -> HeldOut:
    """Return as many of the held-out rows as there is room to choose thresholds on."""
    counted, n_labels = np.flatnonzero(fit.held_targets.weights), fit.held_targets.n_labels
    count = max(1, min(_MOST_CELLS, budget // 2 // BYTES_PER_CELL) // n_labels)
    rows = np.sort(counted[np.argsort(mixed(fit.held_rows[counted]))[:count]])
    targets = fit.held_targets.take(rows)
    return HeldOut(targets.signs, fit.held_out[rows], targets.weights)


def thresholds_for(
    fit: RidgeFit, held: HeldOut, metric: str, min_labels: int | None
) -> tuple[np.ndarray, int]:
    """Return the thresholds, and the better of 0 and 1 for a `min_labels` of None."""
    chosen, least = np.full(fit.held_targets.n_labels, _MIDDLE), min_labels or 0
    # All labels' scores estimate probabilities, so one threshold is best unless each label has its own F1.
    method = "per_label" if metric == "macro_f1" else "global"
    if (held.signs > 0).any():
        rules = (held.rule(Goal(metric, method, n)) for n in ((0, 1) if min_labels is None else (least,)))
        chosen, least = max(rules, key=lambda rule: rule.merit)[:2]
    return np.where(constant_labels(fit), _MIDDLE, chosen).astype(fit.held_out.dtype), least


def sigmoids(fit: RidgeFit) -> np.ndarray:
    """Slopes and intercepts, (2, labels), for the scores of `with_constant_scores`."""
    count = fit.held_targets.n_labels
    batches = np.array_split(np.arange(count), -(-count // _LABELS_AT_ONCE))
    slope, intercept = np.hstack(
        [_sigmoids(fit.held_targets.select(b), fit.held_out[:, b], *fit.class_weights[:, b]) for b in batches]
    )
    # A constant label keeps the probability of its 0 or 1, under a slope too small to let its score count.
    flat = [np.full(count, CONSTANT_SCORE**-2), intercept + slope * (fit.class_weights[1] > 0)]
    return np.where(constant_labels(fit), flat, [slope, intercept])


def _sigmoids(
    targets: Labels, held_out: np.ndarray, negatives: np.ndarray, positives: np.ndarray
) -> np.ndarray:
    signs, scores, weights = calibration.binned(targets.signs, held_out, targets.weights)
    slope, intercept = calibration.fit(signs, scores, weights)
    # A sample may miss all of a rare label's positives. Its frequency is known all the same.
    missed: Any = (positives > 0) & ~(weights * (signs.T > 0)).any(axis=1) & weights.any(axis=1)
    chances = expit(slope[missed] * scores[:, missed] + intercept[missed]).T
    expected = (chances * weights[missed]).sum(axis=1) / weights[missed].sum(axis=1)
    frequency = positives[missed] / (positives + negatives)[missed]
    intercept[missed] += np.minimum(logit(frequency) - logit(expected), 0)
    return np.stack([slope, intercept])


def model_of(
    fit: RidgeFit, schema: Schema, backend: Backend, metric: Any, min_labels: int | None
) -> RidgeModel:
    """Return the model of a fit, with its rule. It warns of constant labels and of rounding."""
    if len(constant := np.flatnonzero(constant_labels(fit))):
        warn(
            f"Only one class has weight in training for {'label' if len(constant) == 1 else 'labels'} "
            f"{schema.describe_labels(constant)}, so the scores there are constant. Add rows of the other "
            "class, or drop such labels."
        )
    expansion = fit.expansion
    matrix = KernelMatrix.over(expansion, backend)
    matrix.warn_of_rounding(np.asarray(expansion.coef))
    processes = backend.processes
    held = tuning_rows(fit, processes.least(backend.budget)[0])
    thresholds, least = thresholds_for(fit, held, metric, min_labels)
    with threads.scope(backend.workers[0]):
        lines = sigmoids(fit)
    return RidgeModel(
        _schema=schema,
        _scorer=with_constant_scores(fit),
        _rule=Rule(thresholds, least, metric, calibration=lines, curve=held.curve(lines)),
        _alpha=np.array(fit.alpha),
        _exact=fit.landmarks is None,
        _chose_min_labels=min_labels is None,
        _update=None if fit.state is None else fit.state.to_arrays(),
        _held_out=fit.held_out,
        _held_out_rows=fit.held_rows,
    )
