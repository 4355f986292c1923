"""The stream learner as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from jaxml import elm
from jaxml.data.checks import as_weights
from jaxml.errors import InputError
from jaxml.estimators.classifier import Classifier, as_seed
from jaxml.estimators.targets import Targets


class OnlineELMClassifier(Classifier):
    """OSML-ELM: a random hidden layer, and output weights that are the ridge solution for all rows so far.

    Parameters
    ----------
    n_hidden, ridge, activation, layer, forgetting, threshold, min_labels, unknown, dtype, devices
        As in `elm.init`.
    input_scale : float or array of shape (features,), optional
        Multiplies the features. By default it comes from the rows of `fit` or of the first `partial_fit`.
    random_state : int, RandomState or None
        Decides the hidden layer.

    Attributes
    ----------
    state_ : elm.State
    classes_, label_names_, n_features_in_, feature_names_in_
        As in `MultiLabelSVC`.

    Examples
    --------
    >>> estimator = jaxml.OnlineELMClassifier(n_hidden=200).fit(X, Y).partial_fit(X_new, Y_new)
    """

    def __init__(
        self,
        *,
        n_hidden: int = 1000,
        ridge: float = 0.5,
        activation: str = "relu",
        layer: str = "normal",
        input_scale: Any = None,
        forgetting: float = 1.0,
        threshold: str | float = "micro_f1",
        min_labels: int = 0,
        unknown: str = "refuse",
        random_state: Any = 0,
        dtype: Any = "float32",
        devices: Any = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.ridge = ridge
        self.activation = activation
        self.layer = layer
        self.input_scale = input_scale
        self.forgetting = forgetting
        self.threshold = threshold
        self.min_labels = min_labels
        self.unknown = unknown
        self.random_state = random_state
        self.dtype = dtype
        self.devices = devices

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Starts afresh. `y` is an indicator matrix (rows, labels) or a vector of classes."""
        return self._start(X, y, None, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learns more rows. A DataFrame `y` may bring new labels as new columns.

        With a vector of classes, the first call needs `classes`, which lists all that will occur. Of the
        parameters only `ridge` can change between calls, and it then applies to all rows so far.
        """
        if not hasattr(self, "state_"):
            if classes is None and y is not None and np.ndim(y) == 1:
                raise InputError("The first partial_fit on a vector of classes needs classes. List them all.")
            return self._start(X, y, classes, sample_weight)
        known = self._targets.classes
        if classes is not None and known is not None and not np.array_equal(np.unique(classes), known):
            raise InputError(f"classes is {classes!r}, but was {known.tolist()} at first. Leave it out.")
        X, state = self._features(X), self._with_new_settings()
        state = elm.update(state, X, self._targets.indicators(y), sample_weight=sample_weight)
        self._keep(state, self._targets)
        return self

    def _with_new_settings(self) -> elm.State:
        """Return the state with what `set_params` has changed since it last learnt, if that is possible."""
        before = getattr(self, "_learnt_with", {})
        changed = {name for name, value in before.items() if not np.array_equal(value, getattr(self, name))}
        if fixed := sorted(changed - {"ridge"}):
            raise InputError(
                f"{fixed[0]} cannot change between calls of partial_fit. Set it back to "
                f"{before[fixed[0]]!r}, or call fit to start afresh."
            )
        return elm.with_ridge(self.state_, self.ridge) if changed else self.state_

    def _start(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        settings = {name: getattr(self, name) for name in OnlineELMClassifier._get_param_names()}
        seed = as_seed(settings.pop("random_state"))
        with self._fitting(X) as X:
            targets, y = Targets.of(y, classes)
            if sample_weight is not None and not as_weights(sample_weight, X.shape[0]).any():
                raise InputError("Every sample_weight is zero. Give at least one row a weight above zero.")
            state = elm.train(X, targets.indicators(y), seed=seed, sample_weight=sample_weight, **settings)
            self._keep(state, targets)
        return self

    def _keep(self, state: elm.State, targets: Targets) -> None:
        self.state_, self._learnt_with = state, self.get_params()
        del self._learnt_with["random_state"], self._learnt_with["devices"]  # they only start a learner
        self._remember(targets, state.n_labels, state.label_names)

    def _margins(self, X: Any) -> np.ndarray:
        return elm.decision_function(self.state_, X) - self.state_.threshold

    def _labels(self, X: Any) -> np.ndarray:
        return elm.predict(self.state_, X)
