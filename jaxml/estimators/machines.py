"""What the kernel estimators share: scikit-learn's words for kernels and class weights, and scoring."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import Tags

from jaxml import kernels, svm
from jaxml.data.checks import as_number
from jaxml.errors import InputError, listing
from jaxml.estimators.classifier import Classifier, placement
from jaxml.estimators.targets import Targets

_KERNELS: dict[str, Any] = {
    "rbf": kernels.RBF,
    "linear": kernels.Linear,
    "poly": kernels.Polynomial,
    "sigmoid": kernels.Sigmoid,
    "exponential": kernels.Exponential,
    "laplacian": kernels.Laplacian,
    "chi2": kernels.ChiSquared,
    "precomputed": kernels.Precomputed,
}
_KERNEL_DEFAULTS = {"gamma": "scale", "degree": 3, "coef0": 0.0}
_PASSED_ON = ("tol", "reduction", "dtype", "memory_budget", "max_steps", "devices", "progress")


class Machine(Classifier):
    kernel: Any
    degree: int
    coef0: float
    class_weight: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed" or isinstance(
            self.kernel, kernels.Precomputed
        )
        tags.input_tags.positive_only = self.kernel == "chi2" or isinstance(self.kernel, kernels.ChiSquared)
        return tags

    def _margins(self, X: Any) -> np.ndarray:
        return self._scores(X) - self.model_.thresholds

    def _scores(self, X: Any) -> np.ndarray:
        """In float64, so that what follows from distinct scores stays distinct."""
        return svm.decision_function(self.model_, X, **placement(self)).astype(np.float64)

    def _labels(self, X: Any) -> np.ndarray:
        return svm.predict(self.model_, X, **placement(self))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PASSED_ON}

    def _keep(self, model: svm.Model, targets: Targets) -> None:
        self.model_, self.support_ = model, model.support
        self._remember(targets, model.n_labels, model.label_names)

    def _kernel(self, gamma: Any = "scale") -> Any:
        settings = {"gamma": gamma, "degree": self.degree, "coef0": self.coef0}
        if not isinstance(self.kernel, str):
            if changed := [name for name, value in settings.items() if value != _KERNEL_DEFAULTS[name]]:
                raise InputError(
                    f"{changed[0]} has no effect on a kernel object or function. Set it on the kernel, or "
                    'pass the kernel by name, such as "rbf".'
                )
            return self.kernel
        if self.kernel not in _KERNELS:
            raise InputError(
                f"kernel is {self.kernel!r}. Pass one of {', '.join(map(repr, _KERNELS))}, or an object."
            )
        kind = _KERNELS[self.kernel]
        return kind(**{field.name: settings[field.name] for field in dataclasses.fields(kind)})

    def _costs(self, targets: Targets) -> tuple[Any, float]:
        """`class_weight` for the functions, and a factor on C. A dict's keys may be classes."""
        if targets.classes is None or not isinstance(self.class_weight, Mapping):
            return self.class_weight, 1.0
        classes = targets.classes.tolist()
        unknown = [repr(key) for key in self.class_weight if key not in classes]
        # A fold may lack a class that has a weight, which is harmless if no other goes without.
        if unknown and not all(name in self.class_weight for name in classes):
            raise InputError(f"class_weight has keys that are not in y: {listing(unknown)}. Use y's classes.")
        costs = np.array(
            [
                as_number(self.class_weight.get(name, 1.0), f"class_weight[{name!r}]", above=0)
                for name in classes
            ]
        )
        return (costs[1:] / costs[0], float(costs[0])) if targets.binary else (costs, 1.0)


class CalibratedMachine(Machine):
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each label's probability, or each class's. `predict` follows the tuned thresholds, not 0.5."""
        scores = self._scores(self._features(X))
        return self._targets.probabilities(self.model_._rule.probabilities(scores))
