"""The state of the stream learner: everything that is needed to predict and to go on learning."""

from __future__ import annotations

from dataclasses import KW_ONLY
from functools import cached_property
from typing import Any, Literal

import numpy as np

from jaxml.data.schema import Schema
from jaxml.features.pipeline import Features
from jaxml.model.model import Model, TakesRows
from jaxml.model.random_layer import Layer, RandomLayer, Regression
from jaxml.model.rule import Rule
from jaxml.runtime.arrays import dot
from jaxml.runtime.fields import array, require
from jaxml.runtime.pytrees import exposed, is_traced, pytree, static

# The ways in which the threshold can follow the stream.
RULES = ("micro_f1", "hamming", "separation")
# Label columns come in multiples of this, so that most new labels need no compilation.
_COLUMN_MULTIPLE = 16


def columns_for(n_labels: int) -> int:
    """Return room for the labels and at least one spare, all-negative column, which starts a new label."""
    return (n_labels // _COLUMN_MULTIPLE + 1) * _COLUMN_MULTIPLE


def read_counter(counter: Any) -> Any:
    """Return a count that is held as its low and high 32 bits. A traced one stops at the largest low part."""
    if is_traced(counter):
        return counter[0] | -(counter[1] > 0).astype(np.uint32)
    low, high = np.moveaxis(np.asarray(counter).astype(np.int64), -1, 0)
    return low + high * 2**32 if np.ndim(low) else int(low + high * 2**32)


@pytree
class Settings:
    """The choices that the compiled step depends on. `rule` is None for a fixed threshold."""

    _: KW_ONLY
    forgetting: float = static()
    restore_every: int | None = static(default=None)
    rule: str | None = static(default=None)
    min_labels: int = static()

    def _validate(self) -> None:
        period = self.restore_every
        require(self.rule in (None, *RULES), "rule is not known")
        require(0 < self.forgetting <= 1, "forgetting is out of range")
        valid = self.forgetting == 1 if period is None else self.forgetting < 1 and period.bit_count() == 1
        require(valid and (period or 0) < 2**31, "restore_every is not valid")


@pytree
class Learnt:
    """The part of a state that an update replaces. A leading axis of 2 holds a sum and its rounding error."""

    regression: Regression
    threshold: Any = array("model")
    histogram: Any = array("model", "2 2 322")
    totals: Any = array("model", "2 11")
    recent: Any = array("model", "window 5")
    rows_seen: Any = array("uint32", "2")
    skipped_blocks: Any = array("uint32", "2")
    ridge_floor: Any = array("model")  # the smallest ridge that the regression is accurate enough to take

    def _validate(self) -> None:
        require(len(self.recent), "recent is empty")


class StreamState(TakesRows):
    """What the states of both stream learners have."""

    _learnt: Any
    _settings: Settings
    _n_labels: int

    @property
    def n_labels(self) -> int:
        """The number of labels."""
        return self._n_labels

    @property
    def rows_seen(self) -> int:
        """How many rows the state has been given."""
        return read_counter(self._learnt.rows_seen)

    @property
    def _is_batch(self) -> bool:
        return np.ndim(self._learnt.threshold) > 0


@pytree
class State(StreamState):
    """A stream learner at one moment. `elm.init` or `elm.train` makes one, and it never changes.

    It is a pytree, so it passes through `jit`, `vmap` and `scan`, and it can be pickled.
    """

    _: KW_ONLY
    _layer: Layer
    _ridge: Any = array("model")
    _learnt: Learnt
    _settings: Settings
    _schema: Schema = static()
    _features: Features | None = static(default=None)
    _n_labels: int = static()
    _dtype: Literal["float32", "float64"] = static()
    _skips_unknown: bool = static()

    @property
    def n_hidden(self) -> int:
        """The number of hidden units."""
        return self._layer.bias.shape[-1]

    @property
    def coef(self) -> np.ndarray:
        """The output weights (n_hidden, n_labels): scores are `hidden(state, X) @ coef`."""
        fit = self._learnt.regression
        coef, gains, errors, carry = map(exposed, (fit.coef, fit.gains, fit.errors, fit.carry))
        return (coef + (dot(gains.mT, errors) + carry))[..., : self._n_labels]

    @property
    def ridge(self) -> float:
        """The regularisation strength."""
        return as_written(self._ridge)

    @property
    def threshold(self) -> float:
        """The score from which `predict` predicts a label."""
        return as_written(self._learnt.threshold)

    @property
    def restore_every(self) -> int | None:
        """With forgetting, the ridge has its full value whenever `rows_seen` is a multiple of this."""
        return self._settings.restore_every

    @property
    def skipped_blocks(self) -> int:
        """Calls under `jit` that were ignored, where they would have raised an error outside it."""
        return read_counter(self._learnt.skipped_blocks)

    @cached_property
    def _model(self) -> Model:
        """The model that predicts as the state does now."""
        return Model(
            _schema=self._schema,
            _features=self._features,
            _scorer=RandomLayer(self._layer, self._learnt.regression, self._n_labels, self._dtype),
            _rule=Rule(self._learnt.threshold, self._settings.min_labels),
        )

    def _having(self, learnt: Learnt) -> State:
        """Return the state after an update. `dataclasses.replace` would take a tenth of one row's time."""
        after = object.__new__(State)
        vars(after).update(vars(self), _learnt=learnt)
        vars(after).pop("_model", None)
        return after

    def _described(self) -> tuple[str, dict[str, Any]]:
        return f"Stream state of an ELM with {self.n_hidden:,} hidden units", {
            "rows seen": f"{self.rows_seen:,}"
        }

    def __repr__(self) -> str:
        return f"State({self.n_features} features, {self._n_labels} labels, {self._dtype})"

    def _validate(self) -> None:
        self._validate_inputs(self._layer.weights.shape[:1], self._n_labels)
        shape = self.n_hidden, columns_for(self._n_labels)
        require(self._learnt.regression.coef.shape == shape, "coef has the wrong shape")
        require(self._ridge > 0, "ridge is not positive")
        require(self._ridge.dtype == self._dtype, "its arrays have another dtype")


def as_written(scalar: Any) -> Any:
    """Return a float32 0.001 as 0.001, not as 0.0010000000475."""
    return exposed(scalar) if is_traced(scalar) or np.ndim(scalar) else float(str(np.asarray(scalar)[()]))
