"""Why a model gave one row its score for one label."""

from __future__ import annotations

import functools
import numbers
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxml import prediction
from jaxml.auto import model as auto
from jaxml.auto.features import parts_of
from jaxml.auto.views import View
from jaxml.data.checks import Matrix
from jaxml.datasets import Dataset
from jaxml.errors import InputError, several
from jaxml.matrices.expansion import Expansion
from jaxml.models.model import KernelModel, scoring_backend
from jaxml.review import omissions
from jaxml.runtime.backend import Backend
from jaxml.selection.calibration import probabilities

# The step in a member's score from which its weight in the second stage is taken.
_NUDGE = 0.01
# The vectors that are compared with a file, and the share of their largest value by which they may differ.
_COMPARED_ROWS, _ROUNDING = 16, 1e-3


@dataclass(frozen=True, eq=False)
class Explanation:
    """Made by `explain`. Effects are on the scale of `score`, and the strongest support comes first.

    Attributes
    ----------
    label : str
    score : float
        As from `decision_function`.
    probability : float or None
    features : DataFrame
        Each word's or column's `name`, and its `effect`: how much lower the score is without it.
    rows : DataFrame
        Each training `row`, as a position, and its `effect`: its term in the score. The ELM and linear
        members keep no rows.
    """

    label: str
    score: float
    probability: float | None
    features: pd.DataFrame
    rows: pd.DataFrame


def explain(model: Any, x: Any, label: str | int) -> Explanation:
    """The words or columns that pushed a label up and down for one row, and the training rows that did.

    Parameters
    ----------
    model : a model of any learner
    x : one row, as `jaxml.predict` takes rows; also a vector, one string or one dict
    label : a label's name, or its position
    """
    names = prediction.label_names(model)
    at, row = _position(label, names), omissions.of(model, x)
    scores = prediction.decision_function(model, row.whole)
    with warnings.catch_warnings(action="ignore"):  # the row has had its warnings, and copies may be blank
        lacking = [prediction.decision_function(model, copies)[:, at] for copies in row.copies()]
        terms = list(_terms(model, row.whole, at))
    effects = np.float64(scores[0, at]) - np.concatenate([np.zeros(0), *lacking])
    features = pd.DataFrame({"name": [omission.name for omission in row.omissions], "effect": effects})
    rows = pd.concat([pd.Series(np.zeros(0), np.zeros(0, np.int64)), *terms]).groupby(level=0).sum()
    rows = rows[(rows != 0) & (rows.index >= 0)].rename_axis("row").reset_index(name="effect")
    sigmoids = getattr(model, "calibration", None)
    return Explanation(
        names[at],
        float(scores[0, at]),
        None if sigmoids is None else float(probabilities(scores, *sigmoids)[0, at]),
        *(
            part.sort_values("effect", ascending=False, kind="stable", ignore_index=True)
            for part in (features, rows)
        ),
    )


def was_trained_on(model: Any, data: Dataset) -> bool:
    """Whether some of the vectors that the model keeps are the rows of `data` that they came from."""
    for _, expansion, features in _expansions(model):
        rows, frame = np.asarray(expansion.training_rows), expansion.frame
        if rows.max(initial=-1) >= len(data):
            return False
        if not len(own := np.flatnonzero(rows >= 0)[:: 1 + len(rows) // _COMPARED_ROWS]):
            continue
        X, kept = features(data.take(rows[own]).X), expansion.rows.take(own).dense()
        if np.abs(frame.rows(expansion.kernel, X).dense() - kept).max() > _ROUNDING * np.abs(kept).max():
            return False
    return True


def _position(label: Any, names: tuple[str, ...]) -> int:
    if isinstance(label, str) and label in names:
        return names.index(label)
    if isinstance(label, numbers.Integral) and not isinstance(label, bool) and 0 <= int(label) < len(names):
        return int(label)
    raise InputError(f"The model has no label {label!r}. Pass one of {several(names)}.")


def _expansions(model: Any) -> Iterator[tuple[int, Expansion, Callable[[Any], Matrix]]]:
    """Each kernel expansion, with its member's position and the function from raw rows to its features."""

    def viewed(view: View, X: Any) -> Matrix:
        return view.features(parts_of(model._preparation, X))

    if isinstance(model, KernelModel):
        dtype = np.dtype(model._expansion.frame.dtype)
        yield 0, model._expansion, functools.partial(model._schema.features, dtype=dtype)
    elif isinstance(model, auto.Model):
        for i, member in enumerate(model._members):
            if isinstance(member.scorer, Expansion):
                yield i, member.scorer, functools.partial(viewed, member.view)


def _terms(model: Any, x: Any, label: int) -> Iterator[pd.Series]:
    """For each kernel expansion, its terms by training row."""
    backend = scoring_backend(1, None, None)
    slopes = _member_slopes(model, x, label, backend) if isinstance(model, auto.Model) else [1]
    for i, expansion, features in _expansions(model):
        yield pd.Series(slopes[i] * expansion.terms(features(x), label, backend), expansion.training_rows)


def _member_slopes(model: auto.Model, x: Any, label: int, backend: Backend) -> np.ndarray:
    """The slope of the second stage's logit along each member's score."""
    parts, count = parts_of(model._preparation, x), len(model._members)
    # The first row is the members' own, and each further one nudges one member.
    nudged = [np.repeat(member.scores(parts, backend), count + 1, axis=0) for member in model._members]
    for i, rows in enumerate(nudged):
        rows[i + 1, label] += _NUDGE
    logits = model._stack.logits(nudged)[:, label]
    return (logits[1:] - logits[0]) / _NUDGE
