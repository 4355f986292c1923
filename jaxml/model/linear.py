"""The scorer of a linear model, and the result of `linear.train`."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.errors import InputError
from jaxml.model.label_tree import LabelTree
from jaxml.model.model import Model
from jaxml.model.scorer import Engine, Scorer
from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.fields import array, require, require_shape
from jaxml.runtime.pytrees import exposed_number, is_traced, pytree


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
        if is_traced(self, X):
            return engine.sparse_products(X, self.weights, self.n_labels) + self.bias  # type: ignore[union-attr]
        return (sparse.csr_array(X, dtype=self.dtype) @ self._matrix).toarray() + np.asarray(self.bias)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        return self.weights.matrix(self.n_labels)

    def _validate(self) -> None:
        require(isinstance(self.weights, SparseParts) and len(self.weights.indptr), "weights is not sparse")
        require_shape("weights", self.weights, self.widths[0], self.n_labels)


@pytree
class LinearModel(Model):
    """The result of `linear.train`."""

    _: KW_ONLY
    _scorer: Scorer
    _C: Any = array("float64")

    @property
    def C(self) -> float:
        """The cost of an error."""
        return exposed_number(self._C)

    @property
    def tree(self) -> tuple[int, ...] | None:
        """How many children a node has at each depth of the label tree, or None if there is no tree."""
        return self._scorer.fanouts if isinstance(self._scorer, LabelTree) else None

    @property
    def coef(self) -> sparse.csr_array:
        """The sparse (features, labels) weights. Without a tree, the scores are `X @ coef + bias`."""
        return self._flat._matrix.copy()

    @property
    def bias(self) -> np.ndarray:
        """Each label's intercept."""
        return np.array(self._flat.bias)

    @property
    def _flat(self) -> Linear:
        if not isinstance(self._scorer, Linear):
            raise InputError(
                "A label tree has weights for each node, and none for a label alone. Pass tree=False."
            )
        return self._scorer

    def _described(self) -> tuple[str, dict[str, Any]]:
        tree = {"children": " x ".join(map(str, self.tree))} if self.tree else {}
        return "Label tree" if tree else "Linear SVM", {"settings": f"C={self.C:g}"} | tree

    def __repr__(self) -> str:
        return f"Model({'label tree' if self.tree else 'one-vs-rest'}, C={self._C}, {self.n_labels} labels)"

    def _validate(self) -> None:
        super()._validate()
        require(isinstance(self._scorer, Linear | LabelTree) and self._C > 0, "its scorer or C is not valid")
