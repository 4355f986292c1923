"""A trained kernel ridge model."""

from __future__ import annotations

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from jaxml.errors import InputError
from jaxml.models.model import KernelModel
from jaxml.runtime.pytrees import pytree, static


@pytree
class Model(KernelModel):
    """Made by `ridge.train`, `ridge.train_blocks` or `ridge.update`. Its scores estimate 0 and 1."""

    _: KW_ONLY
    _alpha: Any
    _exact: bool = static()
    _chose_min_labels: bool = static()  # so an update chooses it again
    _state: dict[str, Any] | None = None  # as from `State.to_arrays`
    _held_out: Any = None
    _held_out_rows: Any = None

    @property
    def alpha(self) -> float:
        return float(self._alpha)

    @property
    def landmarks(self) -> int | None:
        """How many landmarks the model has, or None if it is exact."""
        return None if self._exact else self._expansion.coef.shape[-2]

    @property
    def held_out(self) -> np.ndarray | None:
        """(rows, labels): scores from fits without the row, its copies and its group. They are not saved.

        Each label's mean stays that of all rows. Past 8,192 rows, or 2^25 cells, they cover a sample.
        """
        return None if self._held_out is None else np.array(self._held_out)

    @property
    def held_out_rows(self) -> np.ndarray | None:
        """Which training rows `held_out` covers, in rising order. An update's rows come last."""
        return None if self._held_out_rows is None else np.array(self._held_out_rows)

    @property
    def updatable(self) -> bool:
        """Whether `ridge.update` takes the model."""
        return self._state is not None

    def __repr__(self) -> str:
        size = "exact" if self._exact else f"{self.landmarks} landmarks"
        return f"Model({self.kernel}, alpha={self._alpha}, {size}, {self.n_labels} labels)"


def as_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}. Pass the result of ridge.train first.")
    return model


def for_serving(model: Model) -> Model:
    """The model without its held-out scores and what only `update` needs. It predicts the same."""
    return replace(as_model(model), _state=None, _held_out=None, _held_out_rows=None)
