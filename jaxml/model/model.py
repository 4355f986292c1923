"""The one type of trained model."""

from __future__ import annotations

from dataclasses import KW_ONLY
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from jaxml.data.checks import Matrix, as_features
from jaxml.data.conform import conform, conform_matrix
from jaxml.data.schema import Schema, positions
from jaxml.data.table import Table
from jaxml.errors import InputError
from jaxml.features.pipeline import Features
from jaxml.model import printing
from jaxml.model.rule import Rule
from jaxml.model.scorer import Scorer
from jaxml.model.targets import Target
from jaxml.runtime.fields import require
from jaxml.runtime.pytrees import exposed, is_traced, pytree, static

# The call that does the work of each method that a scikit-learn user may expect a model to have.
_FUNCTIONS = {
    name: f"jaxml.{name}(model, X)"
    for name in ("predict", "predict_proba", "predict_tags", "decision_function", "top_labels")
} | {"save": "jaxml.save(model, path)", "score": "jaxml.metrics.evaluate(Y, jaxml.predict(model, X))"}


class TakesRows:
    """The input side of a model or a stream state. Without `_features`, X is the feature matrix itself."""

    _schema: Schema
    _features: Features | None

    @property
    def n_features(self) -> int:
        """The number of features, counted after any preparation."""
        return self._schema.n_features if self._features is None else self._features.width

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The column names of the matrix that it was trained on, unless it prepares its own features."""
        return self._schema.feature_names if self._features is None else None

    @property
    def label_names(self) -> tuple[str, ...] | None:
        """The labels' names, or None if training had none."""
        return self._schema.label_names or None

    @property
    def _model(self) -> Model:
        raise NotImplementedError

    def __str__(self) -> str:
        is_one = not is_traced(self) and not self._is_batch
        return printing.summary(self, *self._described()) if is_one else repr(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Show the summary in a notebook."""
        printer.text(str(self))

    @property
    def _is_batch(self) -> bool:
        """Whether this is several models along a first axis, as from `vmap`."""
        return np.ndim(self._model._rule.thresholds) > 1

    def _described(self) -> tuple[str, dict[str, Any]]:
        """Return a title for the summary, and the learner's own lines."""
        return "Model", {}

    @property
    def _to_save(self) -> TakesRows:
        return self

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            if name not in _FUNCTIONS:
                return object.__getattribute__(self, name)
            raise AttributeError(
                f"A model has no method {name}. Call {_FUNCTIONS[name]}, or train an estimator such as "
                "jaxml.AutoClassifier, which has scikit-learn's methods."
            )

    def _table(self, X: Any, dtype: np.dtype) -> Table:
        """Match the caller's X to the training columns."""
        return conform_matrix(X, self._schema, dtype) if self._features is None else conform(X, self._schema)

    def _matrix(self, X: Any, dtype: np.dtype) -> Matrix:
        """Return the checked features of all of X, for a learner that goes on training."""
        table = self._table(X, dtype)
        return as_features(table.numbers if self._features is None else self._features.matrix(table), dtype)

    def _validate_inputs(self, widths: tuple[int, ...], n_labels: int) -> None:
        require(
            n_labels and len(self._schema.label_names) in (0, n_labels), "label_names has the wrong length"
        )
        if self._features is None:
            require(widths == (self._schema.n_numbers,) == (self.n_features,), "its schema has another width")
            return
        self._features.require_columns(self._schema)
        require(
            widths == tuple(step.width for step in self._features.outputs), "its features have another width"
        )


@pytree
class Model(TakesRows):
    """Rows go through `_schema` and `_features` to `_scorer`, and `_rule` turns its scores into labels."""

    _: KW_ONLY
    _schema: Schema = static()
    _features: Features | None = static(default=None)
    _scorer: Scorer
    _rule: Rule
    # Whether the caller's `threshold=` is a probability, and not a score.
    _threshold_is_probability: ClassVar[bool] = False

    @property
    def n_labels(self) -> int:
        return self._scorer.n_labels

    @property
    def thresholds(self) -> np.ndarray:
        """The score from which `predict` predicts each label."""
        self._require_rule()
        return exposed(self._model._rule.thresholds)

    @property
    def min_labels(self) -> int:
        """The fewest labels that `predict` predicts for a row."""
        return self._model._rule.fewest_labels

    @property
    def calibration(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each label's slope and intercept: its probability is `sigmoid(slope * score + intercept)`."""
        if (calibration := self._model._rule.calibration) is None:
            return None
        slope, intercept = exposed(calibration)
        return slope, intercept

    @property
    def metric(self) -> str | None:
        """The metric that the thresholds were chosen for, if they were."""
        return self._rule.metric

    @property
    def target(self) -> Target | None:
        """The threshold that `jaxml.with_target` chose, with its held-out precision and recall."""
        return None if self._rule.target is None else Target.at(self._rule.target)

    @property
    def _model(self) -> Model:
        return self

    @property
    def _to_save(self) -> Model:
        return self._model

    def _require_rule(self) -> None:
        """Raise if the thresholds and the calibration have not been chosen yet."""

    @property
    def _holds_rows(self) -> bool:
        """Whether training rows can be read from the model, and so from its file."""
        return self._scorer.holds_rows

    @cached_property
    def _names(self) -> tuple[str, ...]:
        """The labels' names. A label without one is called by its position."""
        return self.label_names or positions(self.n_labels)

    def _validate(self) -> None:
        self._validate_inputs(self._scorer.widths, self.n_labels)


def as_model(model: Any, function: str) -> Model:
    """Return the model itself, or the `Model` that a stream state stands for."""
    if isinstance(model, TakesRows):
        return model._model
    remedy = "Pass a trained model first, and then X."
    remedy = f"Call its own {function} method." if hasattr(model, function) else remedy
    raise InputError(f"model is a {type(model).__name__}. {remedy}")
