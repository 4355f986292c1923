"""A model whose cuts serve a wanted precision or recall."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from jaxml.auto import model as auto
from jaxml.data.checks import as_number
from jaxml.errors import InputError, Option
from jaxml.selection import targets

Model = TypeVar("Model")


def with_target(model: Model, *, precision: float | None = None, recall: float | None = None) -> Model:
    """The model with one cut on all labels' probabilities, chosen on its held-out rows.

    Parameters
    ----------
    model : the result of `jaxml.fit`, `ridge.train` or `svm.tune`, loaded or not
    precision : float, optional
        The share of given tags that must be right. As many tags as that allows are given.
    recall : float, optional
        The share of true tags that must be caught. With both, both must hold.

    Returns
    -------
    Model
        It may give a row no label. Its `target` has the cut's `probability`, `precision` and `recall`.

    Raises
    ------
    ValueError
        If no cut meets the target. The message says what can be met.
    """
    given: Any = model
    if precision is None and recall is None:
        raise InputError("There is no target. Pass ", Option("precision"), " or ", Option("recall"), ".")
    if getattr(model, "_curve", None) is None:
        raise InputError(
            "This model has no held-out probabilities to choose a cut from. Train it with fit or kernel "
            "ridge, or tune the SVM. An SVM that was saved in format 1 has to be tuned again. Of an "
            "estimator, pass the model_."
        )
    check_shares(precision=precision, recall=recall)
    point = targets.choose(given._curve, precision, recall)
    if isinstance(model, auto.Model):
        return replace(given, _rule=model._rule.cut_at(point[0]), _target=point)
    slope, intercept = given.calibration
    cuts = np.clip((point[0] - intercept) / slope, -1e30, 1e30).astype(given.thresholds.dtype)
    return replace(given, _thresholds=cuts, _target=point)


def check_shares(**shares: Any) -> None:
    for name, value in shares.items():
        if value is not None and as_number(value, name, above=0) > 1:
            raise InputError(Option(name), f" is {value:g}. Pass a share of at most 1, such as 0.9 for 90%.")
