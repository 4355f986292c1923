"""A result's metrics on the test split, and the notes that go with its row."""

from typing import Any

import numpy as np

from bench.data import Split
from bench.svm.trial import Result


def metrics_of(result: Result, split: Split, labels: np.ndarray | None = None) -> dict[str, Any]:
    """Over `labels`, or else over all of them. A label with one class gets the score that jaxml gives it."""
    from jaxml import metrics
    from jaxml.model.rule import CONSTANT_SCORE, decide

    if result.scores is None or (labels is None and result.figures["sampled"]):
        return {}
    constants = np.where(split.Y_train.all(axis=0), CONSTANT_SCORE, -CONSTANT_SCORE)
    scores = np.tile(constants, (len(split.Y_test), 1))
    scores[:, result.labels] = result.scores
    columns = slice(None) if labels is None else np.sort(labels)
    truth, scores = split.Y_test[:, columns], scores[:, columns]
    # A row's best label among a few need not be its best, so a sample gets no fallback to one label.
    given = decide(scores, 0.0, 1 if labels is None else 0)
    per_label = metrics.per_label(truth, given, scores)["average_precision"][truth.any(axis=0)]
    mean = per_label.mean() if len(per_label) else None
    return metrics.evaluate(truth, given, scores) | {"label_average_precision": mean}


def notes_of(result: Result, split: Split) -> str:
    figures, notes = result.figures, []
    if figures["sampled"]:
        notes.append(f"times estimated from {len(result.labels)} of {split.Y_train.shape[1]} labels")
    if figures.get("unconverged"):
        notes.append(f"{figures['unconverged']} labels short of tol")
    if figures.get("capped"):
        notes.append(f"{figures['capped']} labels stopped at the time cap, so training takes longer")
    if figures.get("float32_short"):
        notes.append(f"float32 left {figures['float32_short']} labels short of tol")
    return "; ".join([figures["setup"], *notes])
