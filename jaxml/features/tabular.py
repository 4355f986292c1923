"""Further steps for a table's numbers: their range, their missing values, their codes, and trees' inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.data.schema import Schema, positions
from jaxml.errors import counted
from jaxml.features.steps import Computation, FeatureBlock, MatrixStep, step, with_data
from jaxml.runtime.arrays import dense
from jaxml.runtime.fields import array, require, require_positions

# Trees compare float32 values, so their inputs are kept within this size.
_LARGEST = 1e37


@step
class Clip(MatrixStep):
    """Replaces a value outside the training range by the nearest one that training had."""

    source: MatrixStep
    low: Any = array("float64", "columns")
    high: Any = array("float64", "columns")

    @classmethod
    def fit(cls, source: MatrixStep, X: Matrix) -> Clip:
        return cls(source, *(dense(bound).astype(np.float64) for bound in (X.min(axis=0), X.max(axis=0))))

    @property
    def width(self) -> int:
        return len(self.low)

    def compute(self, run: Computation) -> Matrix:
        X = run(self.source)
        if isinstance(X, np.ndarray):
            return np.clip(X, self.low, self.high)
        # A zero that is not stored moves too, in the few columns where training had none.
        moved = np.clip(0, self.low, self.high)
        X = with_data(X, np.clip(X.data, self.low[X.indices], self.high[X.indices]) - moved[X.indices])
        if not moved.any():
            return X
        return X + sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(moved[None])

    def _validate(self) -> None:
        require(self.width == self.source.width and (self.low <= self.high).all(), "its range is not valid")


@step
class IsMissing(FeatureBlock):
    """A 1 where one of these numeric columns has no value."""

    columns: Any = array("index", "columns")

    @classmethod
    def fit(cls, X: Matrix) -> list[IsMissing]:
        """Return the block for the columns that are missing in some rows, if there are any."""
        if isinstance(X, np.ndarray):
            counts = np.isnan(X).sum(axis=0)
        else:
            counts = np.bincount(X.indices[np.isnan(X.data)], minlength=X.shape[1])
        columns = np.flatnonzero((counts > 0) & (counts < X.shape[0]))
        return [cls(columns)] if len(columns) else []

    @property
    def kind(self) -> str:
        return "missing"

    @property
    def width(self) -> int:
        return len(self.columns)

    def compute(self, run: Computation) -> sparse.csr_array:
        X = run.table.numbers[:, self.columns]
        missing = np.isnan(X) if isinstance(X, np.ndarray) else with_data(X, np.isnan(X.data))
        return sparse.csr_array(missing, dtype=np.float64)

    def suits(self, schema: Schema) -> bool:
        return bool((self.columns < schema.n_numbers).all())

    def names(self, schema: Schema) -> Iterator[str]:
        return (f"{_name(schema, j)} is missing" for j in self.columns)

    def describe(self) -> list[str]:
        return [f"Marks the missing values of {counted(self.width, 'numeric column')}."]

    def _validate(self) -> None:
        require_positions("columns", self.columns, 2**31)


@step
class NumericCodes(FeatureBlock):
    """One-hot encodes a numeric column whose values are codes, such as postcodes."""

    position: int  # among the numeric columns
    codes: Any = array("float64", "codes")

    @property
    def kind(self) -> str:
        return "category"

    @property
    def width(self) -> int:
        return len(self.codes)

    def compute(self, run: Computation) -> sparse.csr_array:
        values = _numbers(run, [self.position])[:, 0]
        nearest = np.minimum(self.codes.searchsorted(values), self.width - 1).astype(np.int32)
        known = self.codes[nearest] == values
        starts = np.r_[0, np.cumsum(known)].astype(np.int32)
        return sparse.csr_array((np.ones(starts[-1]), nearest[known], starts), (len(values), self.width))

    def suits(self, schema: Schema) -> bool:
        return self.position < schema.n_numbers

    def names(self, schema: Schema) -> Iterator[str]:
        return (f"{_name(schema, self.position)}={code:.15g}" for code in self.codes)

    def describe(self) -> list[str]:
        return [f"Also takes numeric column {self.position + 1} as {counted(self.width, 'code')}."]

    def _validate(self) -> None:
        require(self.width and (np.diff(self.codes) > 0).all(), "codes does not rise")


@step
class NumericColumns(MatrixStep):
    """Some of the table's numeric columns, in which a missing value stays NaN."""

    columns: Any = array("index", "columns")

    @property
    def width(self) -> int:
        return len(self.columns)

    def compute(self, run: Computation) -> np.ndarray:
        return _numbers(run, self.columns)

    def suits(self, schema: Schema) -> bool:
        return bool((self.columns < schema.n_numbers).all())

    def _validate(self) -> None:
        require_positions("columns", self.columns, 2**31)


@step
class Centre(MatrixStep):
    """Subtracts a typical value, so that float32 keeps the digits that differ."""

    source: MatrixStep
    centre: Any = array("float64", "columns")

    @classmethod
    def fit(cls, source: MatrixStep, X: np.ndarray) -> Centre:
        known = (column[~np.isnan(column)] for column in X[:: 1 + len(X) // 4096].T)
        typical = [np.quantile(values, [0.1, 0.5, 0.9]).mean() if len(values) else 0 for values in known]
        return cls(source, np.array(typical, np.float64))

    @property
    def width(self) -> int:
        return len(self.centre)

    def compute(self, run: Computation) -> np.ndarray:
        return np.clip(dense(run(self.source)) - self.centre, -_LARGEST, _LARGEST)

    def _validate(self) -> None:
        require(self.width == self.source.width, "centre has the wrong shape")


@step
class Ordinal(MatrixStep):
    """Turns one-hot columns into the number of the one that is set, or NaN if none is."""

    source: FeatureBlock

    @property
    def width(self) -> int:
        return 1

    def compute(self, run: Computation) -> np.ndarray:
        X = run(self.source)
        numbers = np.full((X.shape[0], 1), np.nan)
        numbers[np.diff(X.indptr) > 0, 0] = X.indices
        return numbers

    def _validate(self) -> None:
        require(self.source.kind == "category", "its source is not a category")


def _numbers(run: Computation, columns: Any) -> np.ndarray:
    return dense(run.table.numbers[:, columns])


def _name(schema: Schema, position: int) -> str:
    return (schema.number_columns or positions(schema.n_numbers))[position]
