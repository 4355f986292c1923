"""What an error costs in each class of each label."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from jaxml.data import traced
from jaxml.data.names import by_label
from jaxml.errors import InputError, listing
from jaxml.runtime.arrays import namespace
from jaxml.runtime.pytrees import is_traced


@dataclass(frozen=True)
class DEC:
    """Different error costs: a label's positives cost `max(1, negatives / (positives * alpha))`.

    Parameters
    ----------
    alpha : float
        1 gives both classes the same total weight. Larger values correct less.
    counts : "training" or "representatives"
        Where the classes are counted. "training" sums the sample weights of the rows whose label is
        known. "representatives" counts the rows that a reduction keeps, and without one is "training".

    Examples
    --------
    >>> model = svm.train(X, Y, class_weight=svm.DEC(alpha=2))
    """

    alpha: float = 1.0
    counts: Literal["training", "representatives"] = "training"

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", traced.positive(self.alpha, "alpha")[0])
        if self.counts not in ("training", "representatives"):
            raise InputError(f'counts is {self.counts!r}. Pass "training" or "representatives".')


# Each label's positive-class cost, or a rule that gives both classes' costs from their sizes.
ClassWeight = np.ndarray | DEC | Literal["balanced"]


def as_class_weight(class_weight: Any, n_labels: int, names: tuple[str, ...] | None) -> ClassWeight:
    if isinstance(class_weight, DEC):
        return class_weight
    if isinstance(class_weight, str):
        if class_weight != "balanced":
            raise InputError(
                f'class_weight is {class_weight!r}. Pass "balanced", svm.DEC() or one cost per label.'
            )
        return "balanced"
    if (
        hasattr(class_weight, "iloc")
        and names is not None
        and list(class_weight.index) != list(range(n_labels))
    ):
        class_weight = {str(name): cost for name, cost in class_weight.items()}
    if isinstance(class_weight, Mapping):
        # Numbers as keys would mean classes to a user of scikit-learn and labels to anyone else.
        if unknown := [repr(key) for key in class_weight if key not in (names or ())]:
            raise InputError(
                f"class_weight has keys that are not label names: {listing(unknown)}. Use the column names "
                "of Y, or pass an array with each label's positive-class cost."
            )
        class_weight = [class_weight.get(name, 1.0) for name in names] if names else None
    class_weight = by_label(class_weight, names, n_labels, "class_weight")
    return traced.weights(class_weight, n_labels, "class_weight", per="label")[0]


def is_traced_weight(class_weight: Any) -> bool:
    return is_traced(class_weight.alpha if isinstance(class_weight, DEC) else class_weight)


def class_costs(class_weight: ClassWeight, label: Any, negatives: Any, positives: Any) -> tuple[Any, Any]:
    """Return the factors on C for the negative and positive rows of labels with these class sizes."""
    if not isinstance(class_weight, DEC | str):
        return 1.0, class_weight[label]
    xp, both = namespace(positives), (negatives > 0) & (positives > 0)
    negatives, positives = xp.where(both, negatives, 1), xp.where(both, positives, 1)
    if isinstance(class_weight, DEC):
        return 1.0, xp.where(both, xp.maximum(1, negatives / (positives * class_weight.alpha)), 1)[()]
    half = (negatives + positives) / 2  # scikit-learn's "balanced"
    return half / negatives, half / positives
