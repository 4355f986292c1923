"""The steps for numeric columns: imputation, scaling and the quantile transform."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, as_features, varies
from jaxml.data.schema import Schema, positions
from jaxml.errors import InputError, counted
from jaxml.features.steps import Computation, FeatureBlock, MatrixStep, step
from jaxml.runtime.arrays import dense
from jaxml.runtime.fields import array, require

SCALES = ("auto", "standard", "range", "none")
# A model stores at most this many quantiles of a column, and one for so many rows, lest they list its values.
_QUANTILES, _ROWS_PER_QUANTILE = 129, 8


@step
class Numbers(FeatureBlock):
    """Imputes each missing number with `fill`, or with 0, and then returns `(X - offset) / divisor`."""

    count: int
    scale: str  # the choice that `offset` and `divisor` came from
    fill: Any = array("float64", "count", default=None)
    offset: Any = array("float64", "count", default=None)
    divisor: Any = array("float64", "count", default=None)

    @classmethod
    def fit(cls, X: Matrix, scale: str) -> Numbers:
        with np.errstate(over="ignore", invalid="ignore"):
            fitted = _fit_dense(X, scale) if isinstance(X, np.ndarray) else _fit_sparse(X, scale)
        if not all(np.isfinite(values).all() for values in fitted.values()):
            raise InputError(
                "The features hold numbers too large to average. Divide them by a constant first."
            )
        return cls(X.shape[1], scale, **fitted)

    @property
    def kind(self) -> str:
        return "numbers"

    @property
    def width(self) -> int:
        return self.count

    def compute(self, run: Computation) -> Matrix:
        """Return a copy, which is sparse if the input is and needs no shift."""
        X, fill, offset, divisor = run.table.numbers, self.fill, self.offset, self.divisor
        if sparse.issparse(X) and offset is None:
            data = np.where(np.isnan(X.data), 0 if fill is None else fill[X.indices], X.data)
            data = data if divisor is None else data / divisor[X.indices]
            X = sparse.csr_array((data, X.indices.copy(), X.indptr.copy()), shape=X.shape)
        else:
            X = dense(X).astype(np.float64, copy=isinstance(X, np.ndarray))
            np.copyto(X, 0 if fill is None else fill, where=np.isnan(X))
            X -= 0 if offset is None else offset
            X /= 1 if divisor is None else divisor
        return as_features(X, np.dtype(np.float64))

    def suits(self, schema: Schema) -> bool:
        return self.count == schema.n_numbers

    def names(self, schema: Schema) -> Iterator[str]:
        return iter(schema.number_columns or positions(self.count))

    def describe(self) -> list[str]:
        if not self.count:
            return []
        columns = counted(self.count, "numeric column")
        if self.divisor is None:
            scaling = f"Leaves {columns} unscaled."
        elif self.offset is None:
            divisor = "largest size" if self.scale == "range" else "deviation"
            scaling = f"Divides each of {columns} by its {divisor}."
        elif self.scale == "range":
            scaling = f"Scales {columns} to run from 0 to 1."
        else:
            exception = ", except any of 0 and 1" if self.scale == "auto" else ""
            scaling = f"Scales {columns} to mean 0 and deviation 1{exception}."
        return [scaling, f"Fills a missing number with {0 if self.fill is None else 'its training mean'}."]

    def _validate(self) -> None:
        require(self.scale in SCALES, "scale is not valid")
        given = (values for values in (self.fill, self.offset, self.divisor) if values is not None)
        require(all(len(values) == self.count for values in given), "the scaling has the wrong shape")
        require(self.divisor is None or (self.divisor > 0).all(), "divisor is not positive")


@step
class Rank(MatrixStep):
    """Maps each number to its rank from -1/2 to 1/2, by interpolation between the training quantiles."""

    source: MatrixStep
    quantiles: Any = array("float64", "levels columns")

    @classmethod
    def fit(cls, source: MatrixStep, run: Computation) -> Rank:
        X = dense(run(source))
        levels = np.linspace(0, 1, min(max(len(X) // _ROWS_PER_QUANTILE, 2), _QUANTILES))
        return cls(source, np.quantile(X[:: 1 + len(X) // 2**16], levels, axis=0))

    @property
    def width(self) -> int:
        return self.quantiles.shape[1]

    def compute(self, run: Computation) -> np.ndarray:
        X = dense(run(self.source))
        levels, ranks = np.linspace(-0.5, 0.5, len(self.quantiles)), np.empty(X.shape)
        for j, (column, marks) in enumerate(zip(X.T, self.quantiles.T, strict=True)):
            # A value that several quantiles share gets their middle rank.
            first, last = marks.searchsorted(marks), marks.searchsorted(marks, "right") - 1
            ranks[:, j] = np.interp(column, marks, (levels[first] + levels[last]) / 2)
        return ranks

    def _validate(self) -> None:
        require(self.width == self.source.width, "quantiles has the wrong shape")
        require(
            len(self.quantiles) > 1 and (np.diff(self.quantiles, axis=0) >= 0).all(),
            "quantiles does not rise",
        )


def _fit_sparse(X: sparse.csr_array, scale: str) -> dict[str, np.ndarray]:
    X, missing = X.astype(np.float64, copy=False), np.isnan(X.data)
    if scale in ("auto", "none") and not missing.any():
        return {}
    columns, values, width = X.indices[~missing], X.data[~missing].astype(np.float64), X.shape[1]
    known = np.maximum(X.shape[0] - np.bincount(X.indices[missing], minlength=width), 1)
    fitted = {"fill": np.bincount(columns, values, width) / known}
    if scale == "standard":
        mean, zeros = fitted["fill"], known - np.bincount(columns, minlength=width)
        squares = np.bincount(columns, (values - mean[columns]) ** 2, width) + zeros * mean**2
        fitted["divisor"] = _usable(X, np.sqrt(squares / known), mean)
    elif scale == "range":
        largest = np.zeros(width)
        np.maximum.at(largest, columns, np.abs(values))
        fitted["divisor"] = _usable(X, largest, largest)
    return fitted


def _fit_dense(X: np.ndarray, scale: str) -> dict[str, np.ndarray]:
    X = X.astype(np.float64, copy=False)
    known = ~np.isnan(X)
    count = np.maximum(known.sum(axis=0), 1)
    mean = X.sum(axis=0, where=known) / count
    if scale == "none":
        return {"fill": mean}
    if scale == "range":
        low = np.where(known.any(axis=0), X.min(axis=0, where=known, initial=np.inf), 0)
        return {"fill": mean, "offset": low, "divisor": _usable(X, np.fmax.reduce(X, axis=0) - low, mean)}
    offset, divisor = mean, _usable(X, np.sqrt(np.square(X - mean).sum(axis=0, where=known) / count), mean)
    if scale == "auto":  # standardising a rare 0/1 column would let it swamp every distance
        binary = ((X == 0) | (X == 1)).all(axis=0, where=known)
        offset, divisor = np.where(binary, 0.0, offset), np.where(binary, 1.0, divisor)
    return {"fill": mean, "offset": offset, "divisor": divisor}


def _usable(X: Matrix, spread: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A spread that is only rounding error means a constant column, which is not divided."""
    return np.where(varies(X, spread, size), spread, 1.0)
