"""The stream learner as a river multi-label classifier. The module imports without river."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxml import elm
from jaxml.data.checks import as_count, as_number
from jaxml.elm.revision import add_features
from jaxml.errors import InputError

try:
    from river.base import MultiLabelClassifier
except ImportError:

    class MultiLabelClassifier:  # type: ignore[no-redef]
        def __new__(cls, *args: Any, **options: Any) -> Any:
            raise ImportError(f'{cls.__name__} needs river. In a jaxml checkout: pip install ".[river]"')


# Rows wider than this are passed as sparse, which costs a fixed overhead and then follows the non-zeros.
_DENSE_WIDTH = 2048


class RiverELMClassifier(MultiLabelClassifier):
    """OSML-ELM with river's `learn_one` and `predict_one`.

    Features and labels may first appear at any time. An absent feature is 0 and an absent label is
    irrelevant. A feature of None is absent. A row with a label of None or NaN is not learnt.

    Parameters
    ----------
    n_hidden, ridge, activation, forgetting, threshold, min_labels, dtype
        As in `elm.init`.
    input_scale : float, optional
        Multiplies the features; rows should then have a norm near 1. The default suits the output of
        river's `StandardScaler`. Pass 1 after its `TFIDF`.
    seed : int
        Draws the hidden layer.

    Attributes
    ----------
    state : elm.State or None
        None before the first row with a label.

    Examples
    --------
    >>> learner = jaxml.RiverELMClassifier()
    >>> learner.learn_one({"size": 0.3}, {"cat": True, "dog": False})
    """

    def __init__(
        self,
        *,
        n_hidden: int = 1000,
        ridge: float = 0.5,
        activation: str = "relu",
        input_scale: float | None = None,
        forgetting: float = 1.0,
        threshold: str | float = "micro_f1",
        min_labels: int = 0,
        dtype: str = "float32",
        seed: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.ridge = ridge
        self.activation = activation
        self.input_scale = input_scale
        self.forgetting = forgetting
        self.threshold = threshold
        self.min_labels = min_labels
        self.dtype = dtype
        self.seed = seed
        self._state: elm.State | None = None
        self._scale = 1.0
        self._columns: dict[Hashable, int] = {}
        self._labels: list[Hashable] = []

    @property
    def state(self) -> elm.State | None:
        """The `elm.State` of all the rows so far."""
        return self._state if self._labels else None

    def learn_one(self, x: Mapping[Hashable, Any], y: Mapping[Hashable, Any], w: float = 1.0) -> None:
        """Learn one row, of weight `w`. A refused row changes nothing."""
        x = _numeric(x)
        # Sorted, so that the order of a dictionary's keys does not matter.
        new_features = sorted(x.keys() - self._columns.keys(), key=repr)
        new_columns = {name: len(self._columns) + i for i, name in enumerate(new_features)}
        labels = self._labels + sorted(y.keys() - self._labels, key=repr)
        state, scale = (self._state, self._scale) if self._state else self._start(max(len(x), 1))
        width = len(self._columns) + len(new_columns)
        if width > state.n_features:
            # Twice the room that is needed, since each new width costs a compilation.
            shape = (2 * width - state.n_features, state.n_hidden)
            state = add_features(state, scale * np.random.default_rng([self.seed, width]).normal(size=shape))
        if len(labels) > state.n_labels:
            state = elm.add_labels(state, len(labels) - state.n_labels)
        # Until a label has been named, the state's one column stands for whichever comes first.
        truth = [y.get(label, False) for label in labels] or [False]
        values = {self._columns.get(name, new_columns.get(name)): value for name, value in x.items()}
        Y = [[np.nan if value is None else 0 if value == -1 else value for value in truth]]
        self._state = elm.update(state, _row(values, state.n_features), Y, sample_weight=w)
        self._scale, self._labels = scale, labels
        self._columns |= new_columns

    def predict_one(self, x: Mapping[Hashable, Any], **options: Any) -> dict[Hashable, bool]:
        """Whether each known label applies. `options` are those of `elm.predict`."""
        if self.state is None:
            return {}
        given = elm.predict(self.state, self._known(x, self.state), **options)[0]
        return dict(zip(self._labels, given.astype(bool).tolist(), strict=True))

    def predict_proba_one(
        self, x: Mapping[Hashable, Any], **ignored: Any
    ) -> dict[Hashable, dict[bool, float]]:
        """Each label's probability by least squares: `(score + 1) / 2`, clipped and uncalibrated."""
        if self.state is None:
            return {}
        scores = elm.decision_function(self.state, self._known(x, self.state))[0]
        chances = np.clip((scores + 1) / 2, 0, 1).tolist()
        return {label: {False: 1 - p, True: p} for label, p in zip(self._labels, chances, strict=True)}

    def _known(self, x: Mapping[Hashable, Any], state: elm.State) -> Any:
        known = _numeric({name: value for name, value in x.items() if name in self._columns})
        return _row({self._columns[name]: value for name, value in known.items()}, state.n_features)

    def _start(self, n_features: int) -> tuple[elm.State, float]:
        given = 1 / math.sqrt(n_features) if self.input_scale is None else self.input_scale
        scale, key = as_number(given, "input_scale", above=0), jax.random.key(as_count(self.seed, "seed"))
        shared = ("n_hidden", "ridge", "activation", "forgetting", "threshold", "min_labels", "dtype")
        settings = {name: getattr(self, name) for name in shared}
        return elm.init(key, n_features, 1, input_scale=scale, unknown="skip", **settings), scale


def _numeric(x: Mapping[Hashable, Any]) -> dict[Hashable, float]:
    features = {}
    for name, value in x.items():
        if value is not None:
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                features[name] = math.nan if isinstance(value, str | bytes) else float(value)
            if not math.isfinite(features.get(name, math.nan)):
                raise InputError(
                    f"The feature {name!r} is {value!r}, not a finite number. Encode it as numbers first, "
                    "as river's OneHotEncoder does, or pass None."
                )
    return features


def _row(values: dict[Any, Any], width: int) -> Any:
    numbers, columns = np.array(list(values.values()), np.float64), np.fromiter(values, np.int64, len(values))
    if width > _DENSE_WIDTH:
        return sparse.csr_array((numbers, columns, [0, len(columns)]), (1, width))
    row = np.zeros((1, width))
    row[0, columns] = numbers
    return row
