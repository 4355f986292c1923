"""What every feature step shares, and the steps that only rearrange or rescale a matrix.

A step is a frozen dataclass that names the steps that it reads. Steps compare by content, so one that
several base models need runs once.
"""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.data.schema import Schema
from jaxml.runtime.arrays import dense
from jaxml.runtime.fields import array, require, require_positions

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(array,))
def step(cls: type[T]) -> type[T]:
    return dataclass(frozen=True, eq=False, repr=False)(cls)


class ByContent:
    """Equality of frozen dataclasses that hold arrays. It is cached, since `jit` compares on every call."""

    def _values(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self))  # type: ignore[arg-type]

    @cached_property
    def _content(self) -> tuple[int, tuple[Any, ...]]:
        content = tuple(
            (value.shape, hashlib.sha256(value.tobytes()).digest())
            if isinstance(value, np.ndarray)
            else value
            for value in self._values()
        )
        return hash(content), content

    def __eq__(self, other: Any) -> bool:
        return self is other or (type(self) is type(other) and self._content == other._content)

    def __hash__(self) -> int:
        return self._content[0]

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out what is cached, such as an embedder's weights."""
        return type(self), self._values()


class Step(ByContent):
    @property
    def inputs(self) -> Iterator[Step]:
        for value in self._values():
            if isinstance(value, Step):
                yield value

    def compute(self, run: Computation) -> Any:
        """Return this step's result for `run.table`, without changing the results of its inputs."""
        raise NotImplementedError

    def suits(self, schema: Schema) -> bool:
        """Return whether the schema has the columns that this step reads."""
        return True


class MatrixStep(Step):
    """A step whose result is a dense or CSR matrix with a line for each row."""

    @property
    def width(self) -> int:
        raise NotImplementedError


class FeatureBlock(MatrixStep):
    """A feature block: the numeric columns together, or one encoding of one other column."""

    @property
    def kind(self) -> str:
        """The kind of its column, "numbers", "missing", "embedding" or the name of a text analyser."""
        raise NotImplementedError

    @property
    def of_column(self) -> str | None:
        return getattr(self, "column", None)

    def names(self, schema: Schema) -> Iterator[str]:
        """Yield a name for each feature."""
        raise NotImplementedError

    def describe(self) -> list[str]:
        """Return sentences that say what the block does."""
        raise NotImplementedError


class Computation:
    """The results of steps on one table. Those of the steps in `shared` are kept for their next reader."""

    def __init__(
        self, table: Any, shared: Collection[Step] = (), known: Mapping[Any, Any] | None = None
    ) -> None:
        self.table, self._shared, self._known = table, shared, dict(known or {})

    def __call__(self, step: Step) -> Any:
        if (result := self._known.get(step)) is None:
            result = step.compute(self)
            if step in self._shared:
                self._known[step] = result
        return result


@step
class Concatenate(MatrixStep):
    """Puts matrices side by side."""

    sources: tuple[MatrixStep, ...]
    is_sparse: bool

    @property
    def inputs(self) -> Iterator[Step]:
        return iter(self.sources)

    @cached_property
    def width(self) -> int:
        return sum(source.width for source in self.sources)

    def compute(self, run: Computation) -> Matrix:
        parts = [sparse.csr_array(run(s)) if self.is_sparse else dense(run(s)) for s in self.sources]
        if len(parts) == 1:
            return parts[0]
        return sparse.hstack(parts, format="csr") if self.is_sparse else np.hstack(parts)

    def _validate(self) -> None:
        require(self.sources and self.width < 2**31, "a concatenation has no parts or too many")


@step
class Select(MatrixStep):
    """Keeps some columns, and multiplies each by its scale."""

    source: MatrixStep
    columns: Any = array("index", "columns")
    scales: Any = array("float64", "columns")

    @property
    def width(self) -> int:
        return len(self.columns)

    def compute(self, run: Computation) -> Matrix:
        X = run(self.source)
        X = X if self.width == X.shape[1] else X[:, self.columns]
        return X * self.scales if isinstance(X, np.ndarray) else with_data(X, X.data * self.scales[X.indices])

    def _validate(self) -> None:
        require(self.width, "columns is empty")
        require_positions("columns", self.columns, self.source.width)


@step
class UnitRows(MatrixStep):
    """Brings each row to unit length. An empty row stays empty."""

    source: MatrixStep

    @cached_property
    def width(self) -> int:
        return self.source.width

    def compute(self, run: Computation) -> Matrix:
        return unit_rows(run(self.source))


def unit_rows(X: Matrix) -> Matrix:
    if not isinstance(X, np.ndarray):
        return with_data(X, unit_values(X.data, X.indptr))
    lengths = np.sqrt(squared_lengths(X))
    return X / np.where(lengths > 0, lengths, 1)[:, None]


def unit_values(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the values of sparse rows that are brought to unit length."""
    sizes = np.diff(starts)
    lengths = np.sqrt(np.add.reduceat(np.square(values, dtype=np.float64), starts[:-1][sizes > 0]))
    return values / np.repeat(np.where(lengths > 0, lengths, 1), sizes[sizes > 0])


def squared_lengths(X: Matrix) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    return with_data(X, np.square(X.data)) @ np.ones(X.shape[1])


def with_data(X: sparse.csr_array, data: np.ndarray) -> sparse.csr_array:
    """Return a matrix with other values in the same cells."""
    return sparse.csr_array((data, X.indices, X.indptr), X.shape)
