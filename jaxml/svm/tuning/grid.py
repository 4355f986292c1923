"""The settings to try, in the order in which each makes a good start for the next."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxml.data.checks import as_number, require_concrete
from jaxml.errors import InputError, Option
from jaxml.kernels.base import Kernel
from jaxml.matrices.training import TrainingData
from jaxml.svm.costs import DEC, ClassWeight, as_class_weight
from jaxml.svm.fitters import Setting

# The default grid. Gamma is a factor on its typical value, the likeliest first so that others can be
# dropped against it. C is in units of one over the kernel's variance. More points cost time in proportion.
# The values were chosen by cross-validation on the training splits of five public data sets.
_GAMMA_FACTORS = (1.0, 0.25, 2.0)
_C_FACTORS = (3.0, 1.0, 1 / 3)
_CLASS_WEIGHTS = (None, DEC(alpha=1.0))
# The sample behind gamma's unit. The grid is coarse, so that need be right to only about a tenth.
_SAMPLED_PAIRS = 512


class Grid(NamedTuple):
    """The kernels, values of C and class weights to search."""

    kernels: list[Kernel]
    Cs: list[float] | None  # None for values that suit each kernel
    class_weights: list[ClassWeight]

    @classmethod
    def check(cls, data: TrainingData, kernel: Kernel, gamma: Any, C: Any, class_weight: Any) -> Grid:
        numbers = [getattr(entry, "alpha", entry) for entry in candidates(class_weight)]
        require_concrete(kernel=kernel, gamma=gamma, class_weight=numbers)
        Cs = None if C is None else [as_number(value, "C", above=0) for value in _listed(C, "C")]
        names = data.schema.label_names or None
        weights = [as_class_weight(entry, len(data.signs), names) for entry in candidates(class_weight)]
        return cls(_kernels(data, kernel, gamma), Cs and sorted(set(Cs))[::-1], weights)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.kernels), len(self.class_weights), len(self.Cs or _C_FACTORS)

    def paths(self, variance: float) -> list[list[Setting]]:
        """Return one kernel's settings, with C falling along each path, which gives better warm starts."""
        Cs = self.Cs or [_rounded(factor / variance) for factor in _C_FACTORS]
        return [[Setting(C, class_weight) for C in Cs] for class_weight in self.class_weights]


def _kernels(data: TrainingData, kernel: Any, gamma: Any) -> list[Kernel]:
    own = getattr(kernel, "gamma", None)
    if gamma is None and not isinstance(own, str):
        return [kernel]
    if own is None:
        raise InputError(f"The {type(kernel).__name__} kernel has no gamma. Leave gamma out.")
    if gamma is None:
        typical = _typical_gamma(data, kernel)
        gamma = [_rounded(factor * typical) for factor in _GAMMA_FACTORS]
    made = (dataclasses.replace(kernel, gamma=value)._fitted(data.X) for value in _listed(gamma, "gamma"))
    return list(dict.fromkeys(made))


def _typical_gamma(data: TrainingData, kernel: Any) -> float:
    """Return two over the mean distance between rows: "scale" on centred features, but blind to offsets."""
    if kernel.norm is not None:
        left, right = np.random.default_rng(0).choice(data.kept, (2, _SAMPLED_PAIRS))
        (p, q), total = kernel.norm, 0.0
        for part in np.split(np.arange(_SAMPLED_PAIRS), 8):  # wide rows would take much room all at once
            with np.errstate(over="ignore"):
                powers = abs(data.X[left[part]].astype(np.float64) - data.X[right[part]]) ** p
                total += (powers.sum(axis=1) ** (q / p)).sum()
        if 0 < total < np.inf:
            return 2 * _SAMPLED_PAIRS / total
    return kernel._fitted(data.X).gamma


def candidates(class_weight: Any) -> list[Any]:
    """Return each `class_weight` to try. A list of numbers is a single one: a cost for each label."""
    if isinstance(class_weight, str) and class_weight == "search":
        class_weight = _CLASS_WEIGHTS
    several = isinstance(class_weight, list | tuple) and any(
        entry is None or isinstance(entry, DEC | str) for entry in class_weight
    )
    if several and not all(entry is None or isinstance(entry, DEC) for entry in class_weight):
        raise InputError(
            f"class_weight is {class_weight!r}, but only None and svm.DEC(alpha) can be searched. "
            "Pass a list of those, or one class_weight as in svm.train."
        )
    return list(dict.fromkeys(class_weight)) if several else [class_weight]


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes) or not np.iterable(values):
        return [values]
    if not (listed := list(values)):
        raise InputError(
            Option(name), " is empty. Pass at least one value, or leave it out for the default grid."
        )
    return listed


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
