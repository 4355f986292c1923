"""One threshold on all labels' probabilities, chosen to reach a precision or a recall."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit

from jaxml.data.checks import as_number
from jaxml.errors import InputError, Option

M = TypeVar("M")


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
    >>> strict = jaxml.with_target(model, precision=0.9)
    """
    if precision is None and recall is None:
        raise InputError("There is no target. Pass ", Option("precision"), " or ", Option("recall"), ".")
    rule = getattr(model, "_rule", None)
    if rule is None or rule.curve is None:
        raise InputError(
            "This model has no held-out probabilities to choose a threshold from. Train it with fit or "
            "kernel ridge, or tune the SVM. An SVM that was saved in format 1 has to be tuned again. Of an "
            "estimator, pass the model_."
        )
    check_shares(precision=precision, recall=recall)
    return replace(model, _rule=rule.with_target(choose(rule.curve, precision, recall)))  # type: ignore[type-var]


def check_shares(**shares: Any) -> None:
    for name, value in shares.items():
        if value is not None and as_number(value, name, above=0) > 1:
            raise InputError(Option(name), f" is {value:g}. Pass a share of at most 1, such as 0.9 for 90%.")


def choose(curve: Any, precision: float | None, recall: float | None) -> np.ndarray:
    """Return the point of the curve that meets the target and is best in the other figure."""
    points = np.asarray(curve, np.float64)
    if not points.size:
        raise InputError(
            "No held-out row had a label, so no threshold can be judged. Train on more tagged rows."
        )
    precise, complete = points[1] >= (precision or 0), points[2] >= (recall or 0)
    if (both := np.flatnonzero(precise & complete)).size:
        return points[:, both[-1] if precision else both[points[1, both].argmax()]]
    _, best, share = points[:, np.flatnonzero(complete)[points[1, complete].argmax()]]
    wanted = f"a precision of {precision:g}" + (f" at a recall of {recall:g}" if recall else "")
    raise InputError(
        f"No threshold reaches {wanted} on held-out rows. The best is a precision of {_down(best)} at a "
        f"recall of {_down(share)}. Ask for that or less, or train on more rows."
    )


def _down(share: float) -> str:
    """Round down, so that the figure can be asked for."""
    return f"{np.floor(1000 * share) / 1000:g}"
