"""Why a model gave one row its score for one label."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxml.data.checks import Matrix, require_concrete
from jaxml.data.table import Table
from jaxml.datasets import Dataset
from jaxml.engines import Tiled
from jaxml.errors import InputError, several
from jaxml.matrices import scoring
from jaxml.model.ensemble import Ensemble
from jaxml.model.expansion import Expansion
from jaxml.model.model import Model, as_model
from jaxml.model.prediction import decision_function
from jaxml.model.scorer import Scorer
from jaxml.review import omissions
from jaxml.runtime.warning import muted

# The step in a base model's score from which its weight in the stack is taken.
_NUDGE = 0.01
# The vectors that are compared with a file, and the share of their largest value by which they may differ.
_COMPARED_ROWS, _ROUNDING = 16, 1e-3


@dataclass(frozen=True, eq=False)
class Explanation:
    """The result of `explain`. Effects are on the scale of `score`, the strongest support first.

    Attributes
    ----------
    label : str
    score : float
        As from `decision_function`.
    probability : float or None
    features : DataFrame
        Each word's or column's `name`, and its `effect`: how much lower the score is without it.
    rows : DataFrame
        Each training `row`, as a position, and its `effect`: its term in the score. The ELM keeps no
        rows, and a model of `fit` only with `keep_rows=True`.
    """

    label: str
    score: float
    probability: float | None
    features: pd.DataFrame
    rows: pd.DataFrame


def explain(model: Any, x: Any, label: str | int) -> Explanation:
    """Return the words, columns and training rows that pushed one row's score for a label up and down.

    Parameters
    ----------
    model : a model of any learner
    x : one row, as `jaxml.predict` takes rows; also a vector, one string or one dict
    label : a label's name, or its position

    Examples
    --------
    >>> review.explain(model, pd.read_csv("new.csv").head(1), "cat").features
    """
    require_concrete(model=model, x=x)
    model = as_model(model, "explain")
    at, row = _position(label, model._names), omissions.of(model, x)
    scores = decision_function(model, row.table)
    with muted():  # the row has had its warnings, and variants may be blank
        lacking = [
            decision_function(model, variants)[:, at].copy() for variants in row.variants(model.n_labels)
        ]
        terms = list(_terms(model, row.table, at))
    effects = np.float64(scores[0, at]) - np.concatenate([np.zeros(0), *lacking])
    features = pd.DataFrame({"name": [omission.name for omission in row.omissions], "effect": effects})
    rows = pd.concat([pd.Series(np.zeros(0), np.zeros(0, np.int64)), *terms]).groupby(level=0).sum()
    rows = rows[(rows != 0) & (rows.index >= 0)].rename_axis("row").reset_index(name="effect")
    return Explanation(
        model._names[at],
        float(scores[0, at]),
        None if model.calibration is None else float(model._rule.probabilities(scores)[0, at]),
        *(
            part.sort_values("effect", ascending=False, kind="stable", ignore_index=True)
            for part in (features, rows)
        ),
    )


def was_trained_on(model: Model, data: Dataset) -> bool:
    """Return whether some of the vectors that the model keeps are the rows of `data` that they came from."""
    for i, scorer in enumerate(_base_scorers(model)):
        if not isinstance(scorer, Expansion):
            continue
        rows = scorer.training_rows
        if rows.max(initial=-1) >= len(data):
            return False
        if not len(own := np.flatnonzero(rows >= 0)[:: 1 + len(rows) // _COMPARED_ROWS]):
            continue
        X = _inputs(model, model._table(data.take(rows[own]), scorer.dtype))[i]
        found, kept = scorer.centring.rows(scorer.kernel, X).dense(), scorer.rows.take(own).dense()
        if np.abs(found - kept).max() > _ROUNDING * np.abs(kept).max():
            return False
    return True


def _position(label: Any, names: tuple[str, ...]) -> int:
    if isinstance(label, str) and label in names:
        return names.index(label)
    if isinstance(label, numbers.Integral) and not isinstance(label, bool) and 0 <= int(label) < len(names):
        return int(label)
    raise InputError(f"The model has no label {label!r}. Pass one of {several(names)}.")


def _base_scorers(model: Model) -> tuple[Scorer, ...]:
    return model._scorer.scorers if isinstance(model._scorer, Ensemble) else (model._scorer,)


def _inputs(model: Model, table: Table) -> list[Matrix]:
    return [table.numbers] if model._features is None else model._features.transform(table)[0]


def _terms(model: Model, row: Table, label: int) -> Iterator[pd.Series]:
    """Yield what each training row adds to the score, for each kernel expansion."""
    inputs, backend = _inputs(model, row), Tiled.of(1, None, None).backend
    slopes = _slopes(model._scorer, inputs, label) if isinstance(model._scorer, Ensemble) else [1]
    for scorer, x, slope in zip(_base_scorers(model), inputs, slopes, strict=True):
        if isinstance(scorer, Expansion) and (coef := scorer.label_coef(label)).any():
            yield pd.Series(slope * scoring.kernel_row(scorer, x, backend) * coef, scorer.training_rows)


def _slopes(ensemble: Ensemble, inputs: list[Matrix], label: int) -> Any:
    """Return the slope of the stack's logit along each base model's score."""
    # The first row has the base models' own scores, and each further one nudges one of them.
    nudged = [np.repeat(scores, len(inputs) + 1, axis=0) for scores in ensemble.base_scores(*inputs)]
    for i, rows in enumerate(nudged):
        rows[i + 1, label] += _NUDGE
    logits = ensemble.stack.logits(nudged)[:, label]
    return (logits[1:] - logits[0]) / _NUDGE
