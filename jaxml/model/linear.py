"""The scorer of a linear model."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.model.scorer import Engine, Scorer
from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.fields import array, require, require_shape
from jaxml.runtime.pytrees import pytree


@pytree
class Linear(Scorer):
    """X @ weights + bias, with sparse weights."""

    weights: Any = array("model", "features labels", sparse=True)
    bias: Any = array("model", "labels")

    @property
    def n_labels(self) -> int:
        return len(self.bias)

    @property
    def widths(self) -> tuple[int, ...]:
        return (len(self.weights.indptr) - 1,)

    @property
    def dtype(self) -> np.dtype:
        return self.bias.dtype

    @property
    def numpy_rows(self) -> float:
        return math.inf

    def scores(self, *inputs: Any, engine: Engine | None = None) -> np.ndarray:
        (X,) = inputs
        return (sparse.csr_array(X, dtype=self.dtype) @ self._matrix).toarray() + np.asarray(self.bias)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        return self.weights.matrix(self.n_labels)

    def _validate(self) -> None:
        require(isinstance(self.weights, SparseParts) and len(self.weights.indptr), "weights is not sparse")
        require_shape("weights", self.weights, self.widths[0], self.n_labels)
