"""A trained kernel ridge model."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from jaxml.kernels.base import Kernel
from jaxml.model.expansion import Expansion
from jaxml.model.model import Model
from jaxml.runtime import words
from jaxml.runtime.arrays import SparseParts, namespace
from jaxml.runtime.fields import ArraySpec, array, arrays, require, require_shape, unsaved
from jaxml.runtime.pytrees import exposed, exposed_number, pytree, static

# What `ridge.update` needs of some rows: all those of an exact model, or else the held-out sample.
_ROWS = {
    "counts": ArraySpec("int64", "2"),  # the rows learnt, and the seed
    "X": ArraySpec("float", "rows features", sparse=True),
    "positive": ArraySpec("bool", "rows labels", sparse=True),
    "unknown": ArraySpec("bool", "rows labels", sparse=True),
    "weights": ArraySpec("float64", "rows"),
    "position": ArraySpec("int64", "rows"),
    "key": ArraySpec("uint64", "rows"),
    "group": ArraySpec("uint64", "rows"),
}
# With landmarks it also needs sums over all rows, in the tiles of `solvers/cholesky.py`.
_SUMS = {
    "factor": ArraySpec("model", "triangle side side", optional=True),
    "pattern": ArraySpec("index", "labels", optional=True),
    "gram": ArraySpec("float64", "patterns triangle side side", optional=True),
    "total": ArraySpec("float64", "tiles patterns side", optional=True),
    "cross": ArraySpec("float64", "tiles labels side", optional=True),
    "class_weights": ArraySpec("float64", "2 labels", optional=True),
    "weight": ArraySpec("float64", optional=True),
}
_SIDES = (128, 512, 2048)


@pytree
class RidgeModel(Model):
    """The result of `ridge.train`. Its scores estimate 0 and 1."""

    _: KW_ONLY
    _scorer: Expansion
    _alpha: Any = array("float64")
    _exact: bool = static()
    _chose_min_labels: bool = static()  # so an update chooses it again
    _update: Any = arrays(_ROWS | _SUMS, default=None)
    _held_out: Any = unsaved(default=None)
    _held_out_rows: Any = unsaved(default=None)

    def __post_init__(self) -> None:
        if isinstance(self._update, dict):
            object.__setattr__(self, "_update", {name: words.split(a) for name, a in self._update.items()})

    @property
    def kernel(self) -> Kernel:
        """The kernel, with the value of gamma that was used."""
        return self._scorer.kernel

    @property
    def alpha(self) -> float:
        """The regularisation strength."""
        return exposed_number(self._alpha)

    @property
    def solved(self) -> Any:
        """Whether training succeeded. Only a traced fit, which cannot raise an error, can make this False."""
        coef = exposed(self._scorer.coef)
        return namespace(coef).isfinite(coef).all(axis=(-2, -1))

    @property
    def landmarks(self) -> int | None:
        """How many landmarks the model has, or None if it is exact."""
        return None if self._exact else self._scorer.coef.shape[-2]

    @property
    def held_out(self) -> np.ndarray | None:
        """(rows, labels): scores from fits without the row, its duplicates and its group. They are not saved.

        Each label's mean stays that of all rows. Past 8,192 rows, or 2^25 cells, they cover a sample.
        """
        return None if self._held_out is None else exposed(self._held_out)

    @property
    def held_out_rows(self) -> np.ndarray | None:
        """Which training rows `held_out` covers, in increasing order. An update's rows come last."""
        return None if self._held_out_rows is None else exposed(self._held_out_rows)

    @property
    def updatable(self) -> bool:
        """Whether `ridge.update` takes the model."""
        return self._update is not None

    @property
    def _model(self) -> RidgeModel:
        return self

    @property
    def _holds_rows(self) -> bool:
        return self.updatable or self._scorer.holds_rows

    def _described(self) -> tuple[str, dict[str, Any]]:
        vectors = f"{len(self._scorer.coef):,} {'training rows' if self._exact else 'landmarks'}"
        return "Kernel ridge", {"settings": f"{self.kernel}, alpha={self.alpha:g}", "vectors": vectors}

    def __repr__(self) -> str:
        size = "exact" if self._exact else f"{self.landmarks} landmarks"
        return f"Model({self.kernel}, alpha={self._alpha}, {size}, {self.n_labels} labels)"

    def _validate(self) -> None:
        super()._validate()
        require(self._alpha > 0, "alpha is not positive")
        require(self.calibration is not None and self.metric, "its probabilities or metric are missing")
        if self._update is not None:
            kept = {name: words.whole(part) for name, part in self._update.items()}
            self._validate_rows(kept)
            require(
                self._update.keys() == (_ROWS if self._exact else _ROWS | _SUMS).keys(),
                "update's sums differ",
            )
            if not self._exact:
                self._validate_sums(kept)

    def _validate_rows(self, kept: dict[str, Any]) -> None:
        weights, position, (rows, seed) = kept["weights"], kept["position"], kept["counts"]
        require(
            len(weights) and seed >= 0 and (weights >= 0).all(), "update.weights or counts is out of range"
        )
        require(((position >= 0) & (position < rows)).all(), "update.position is out of range")
        require(not self._exact or (len(weights) == rows and weights.any()), "update lacks some of the rows")
        require_shape("update.X", kept["X"], len(weights), *self._scorer.widths)
        for name in "positive", "unknown":
            require(isinstance(kept[name], SparseParts), f"update.{name} is not sparse")
            require_shape(f"update.{name}", kept[name], len(weights), self.n_labels)

    def _validate_sums(self, kept: dict[str, Any]) -> None:
        (triangle, side, _), (tiles, patterns, _) = kept["factor"].shape, kept["total"].shape
        matches = side in _SIDES and tiles == -(-len(self._scorer.coef) // side)
        require(matches and 2 * triangle == tiles * (tiles + 1), "update.factor does not match the landmarks")
        pattern = kept["pattern"]
        require(pattern.min() >= 0 and pattern.max() + 1 == patterns, "update.pattern is out of range")
