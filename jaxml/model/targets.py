"""One threshold on all labels' probabilities, chosen to reach a precision or a recall."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit

from jaxml.data.checks import as_number, require_concrete
from jaxml.errors import InputError, Option
from jaxml.runtime.warning import warn

if TYPE_CHECKING:
    from jaxml.model.model import Model

M = TypeVar("M", bound="Model")

_NO_CURVE = "No held-out row had a label, so no threshold can be judged. Train on more tagged rows."


class Target(NamedTuple):
    """A threshold on probabilities, the precision that held-out rows assure for it, and its recall."""

    probability: float
    precision: float
    recall: float

    @classmethod
    def at(cls, point: Any) -> Target:
        logit, precision, recall = np.asarray(point).tolist()
        return cls(float(expit(logit)), precision, recall)


def with_target(model: M, *, precision: float | None = None, recall: float | None = None) -> M:
    """Return the model with one threshold on all labels' probabilities, chosen on its held-out rows.

    Parameters
    ----------
    model : the result of `jaxml.fit`, `ridge.train` or `svm.tune`, loaded or not
    precision : float, optional
        The share of predicted tags that must be right. As many tags as that allows are predicted.
    recall : float, optional
        The share of true tags that must be predicted. With both, both must hold.

    Returns
    -------
    Model
        It may predict no label for a row. Its `target` has the threshold as a `probability`, with its
        `precision` and `recall`.

    Raises
    ------
    ValueError
        If no threshold meets the target. The message says what can be met.

    Examples
    --------
    >>> strict = jaxml.with_target(jaxml.fit(X, Y), precision=0.9)
    """
    if precision is None and recall is None:
        raise InputError("There is no target. Pass ", Option("precision"), " or ", Option("recall"), ".")
    require_concrete(model=model)
    model = model._model if hasattr(model, "_rule") else model  # type: ignore[assignment]
    rule: Any = getattr(model, "_rule", None)
    if rule is None or rule.curve is None:
        raise InputError(
            "This model has no held-out probabilities to choose a threshold from. Train it with fit or "
            "kernel ridge, or tune the SVM. An SVM that was saved in format 1 has to be tuned again. Of an "
            "estimator, pass the model_."
        )
    check_shares(precision=precision, recall=recall)
    wanted = np.array([precision or 0, recall or 0], np.float64)
    point, shortfall = _choose(rule.curve, *wanted)
    if shortfall:
        raise InputError(f"{shortfall} Ask for that or less, or train on more rows.")
    return replace(model, _rule=rule.with_target(point, wanted))


def with_target_of(earlier: Model | None, model: M) -> M:
    """Return the refitted model with the earlier one's target, chosen on its own held-out rows.

    A target that is now out of reach gives the nearest threshold, and is tried again by the next refit.
    """
    if earlier is None or (target := earlier.target) is None:
        return model
    if not np.size(model._rule.curve):
        warn(f"The earlier model's target is dropped. {_NO_CURVE}")
        return model
    if (wanted := earlier._rule.wanted) is None:
        wanted = [target.precision, 0]
        warn(
            "The earlier model was saved without the target that was asked for, so its precision of "
            f"{_down(target.precision)} is kept. Set the target again if it was a recall."
        )
    wanted = np.asarray(wanted, np.float64)
    point, shortfall = _choose(model._rule.curve, *wanted)
    if shortfall:
        warn(f"The earlier model's target is missed. {shortfall} The new model has that threshold.")
    return replace(model, _rule=model._rule.with_target(point, wanted))


def check_shares(**shares: Any) -> None:
    for name, value in shares.items():
        if value is not None and as_number(value, name, above=0) > 1:
            raise InputError(Option(name), f" is {value:g}. Pass a share of at most 1, such as 0.9 for 90%.")


def _choose(curve: Any, precision: float, recall: float) -> tuple[np.ndarray, str]:
    """Return the point of the curve that meets the target and is best in the other figure.

    If there is none, return the most precise one that has the recall, with sentences that say so.
    """
    points = np.asarray(curve, np.float64)
    if not points.size:
        raise InputError(_NO_CURVE)
    precise, complete = points[1] >= precision, points[2] >= min(recall, points[2].max())
    if recall > points[2].max():  # a search through a label tree does not reach every label
        precise = np.zeros_like(precise)
    if (both := np.flatnonzero(precise & complete)).size:
        return points[:, both[-1] if precision else both[points[1, both].argmax()]], ""
    nearest = points[:, np.flatnonzero(complete)[points[1, complete].argmax()]]
    wanted = f"a precision of {precision:g}" + (f" at a recall of {recall:g}" if recall else "")
    return nearest, (
        f"No threshold reaches {wanted} on held-out rows. The best is a precision of {_down(nearest[1])} at "
        f"a recall of {_down(nearest[2])}."
    )


def _down(share: float) -> str:
    """Round down, so that the figure can be asked for."""
    return f"{np.floor(1000 * share) / 1000:g}"
