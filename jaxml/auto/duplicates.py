"""Data whose rows mostly repeat, as in a table of a few categories, so that new rows will be duplicates too.

Held-out scores never see a duplicate of their row. They would teach the stacking to distrust base models
that have learnt each row's labels.
"""

from __future__ import annotations

import numpy as np

from jaxml.auto.learners.learner import BaseModel
from jaxml.auto.task import Task
from jaxml.data.labels import Labels
from jaxml.matrices.scoring import KernelTiles
from jaxml.runtime.warning import warn

# So many duplicates of the average row are no accident. Fewer count only if unseen rows cannot be predicted
# anyway, which means a log loss of at least this share of that of the labels' frequencies.
_MANY_DUPLICATES, _HOPELESS = 10, 0.97


def dominate(labels: Labels, logits: np.ndarray) -> bool:
    """Return whether new rows will be duplicates too, judged by held-out logits, and warn if so."""
    sizes, signs = np.bincount(labels.groups), labels.signs

    def loss(values: np.ndarray) -> float:
        return float(np.logaddexp(0, -signs * values).sum(where=signs != 0))

    if 2 * sizes[sizes > 1].sum() <= len(signs):
        return False
    if sizes.mean() < _MANY_DUPLICATES and loss(logits) < _HOPELESS * loss(labels.log_odds()):
        return False
    warn(
        f"The {len(signs):,} rows are duplicates of only {len(sizes):,}, so the model expects more. "
        "Its estimate and its held-out probabilities are for rows unlike any of these."
    )
    return True


def leave_one_out_scores(model: BaseModel, task: Task) -> np.ndarray:
    """Approximate leave-one-out scores for duplicated rows, by taking each row's share out of its fit."""
    fitted, labels = (
        model.scorer.scores(model.transform.matrix(), engine=KernelTiles(task.backend)),
        task.labels,
    )
    others = (np.bincount(labels.groups)[labels.groups, None] - 1).astype(fitted.dtype)
    own_share = ((labels.signs > 0) - fitted) * (labels.signs != 0) / np.maximum(others, 1)
    return np.where(others > 0, fitted - own_share, model.held_out)
