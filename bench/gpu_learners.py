"""What `make gpu-check` runs for each learner. Another learner is another entry."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxml import elm, kernels, linear, ridge, svm

TOL, GAMMA = 1e-3, 1 / 16
_SVM = {"kernel": kernels.RBF(gamma=GAMMA), "tol": TOL}
_RIDGE = {"kernel": kernels.RBF(gamma=GAMMA), "alpha": 0.3}


class Learner(NamedTuple):
    train: Callable[..., Any]  # (X, Y, devices=)
    score: Callable[..., Any]  # (model, X, devices=)
    limit: float  # on the difference from the CPU's scores; TF32 products would exceed it
    seconds: int  # the stage's time limit


def _elm_scores(state: elm.State, X: Any, devices: Any) -> Any:
    """A state is scored on the device that holds it."""
    return elm.decision_function(state, X)


# Two solutions that each meet TOL differ by a few times that. A reduction's ties may fall either way on
# another device, so it is polished to the exact model.
LEARNERS = {
    "svm": Learner(functools.partial(svm.train, **_SVM), svm.decision_function, 5 * TOL, 55),
    "reduction": Learner(
        functools.partial(svm.train, reduction=svm.ExtremePoints(keep=0.1, polish=True), **_SVM),
        svm.decision_function,
        5 * TOL,
        40,
    ),
    "tuning": Learner(
        functools.partial(svm.tune, C=1.0, class_weight=None, **_SVM), svm.decision_function, 5 * TOL, 40
    ),
    "ridge": Learner(
        functools.partial(ridge.train, landmarks=None, **_RIDGE), svm.decision_function, 1e-3, 20
    ),
    "landmarks": Learner(
        functools.partial(ridge.train, landmarks=2048, **_RIDGE), svm.decision_function, 2e-3, 20
    ),
    "linear": Learner(
        functools.partial(linear.train, C=0.1, tol=TOL, tree=False), svm.decision_function, 10 * TOL, 30
    ),
    "elm": Learner(functools.partial(elm.train, n_hidden=200), _elm_scores, 1e-3, 30),
}
