"""Data whose rows mostly repeat, as a table of a few categories does, so that new rows will be copies too.

Held-out scores never see a copy of their row. They would teach the second stage to distrust members that
have learnt each row's labels.
"""

from __future__ import annotations

import numpy as np

from jaxml.auto.committee import Trained
from jaxml.auto.task import Task
from jaxml.runtime.warning import warn
from jaxml.selection.stacking import Labelled

# So many copies of the average row are no accident. Fewer count only if unseen rows cannot be told anyway,
# which means a log loss of at least this share of that of the labels' frequencies.
_MANY_COPIES, _HOPELESS = 10, 0.97


def dominate(known: Labelled, logits: np.ndarray) -> bool:
    """Whether new rows will be copies too, from groups of equal rows and held-out logits. It warns if so."""
    sizes, signs = np.bincount(known.groups), known.signs

    def loss(values: np.ndarray) -> float:
        return float(np.logaddexp(0, -signs * values).sum(where=signs != 0))

    if 2 * sizes[sizes > 1].sum() <= len(signs):
        return False
    if sizes.mean() < _MANY_COPIES and loss(logits) < _HOPELESS * loss(known.odds()):
        return False
    warn(
        f"The {len(signs):,} rows are copies of only {len(sizes):,}, so the model is made for more copies. "
        "Its estimate and its held-out probabilities are for rows unlike any of these."
    )
    return True


def scores_beside_copies(trained: Trained, task: Task) -> np.ndarray:
    """Near enough, a row's scores from a fit on its copies but not on itself: its share is taken out."""
    member, known = trained.member, task.known
    fitted = member.scores(task.store.parts(member.recipe.sources), task.backend)
    others = (np.bincount(known.groups)[known.groups, None] - 1).astype(fitted.dtype)
    own_share = ((known.signs > 0) - fitted) * (known.signs != 0) / np.maximum(others, 1)
    return np.where(others > 0, fitted - own_share, trained.held_out)
