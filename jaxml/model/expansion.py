"""The scorer of every kernel learner."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from jaxml.data.checks import Matrix
from jaxml.kernels import distances
from jaxml.kernels.base import Kernel, ProductKernel
from jaxml.kernels.centring import Centring
from jaxml.kernels.rows import Rows, overflow
from jaxml.model.scorer import FEW_ROWS, Engine, Scorer
from jaxml.runtime.arrays import dense, is_jax_array, namespace
from jaxml.runtime.fields import array, require, require_positions, require_shape
from jaxml.runtime.pytrees import is_traced, pytree

# NumPy holds about this many kernel values, or terms of them, at once. More would leave the cache.
_VALUES_AT_ONCE = 2**19


@pytree
class Expansion(Scorer):
    """kernel(X, vectors) @ coef + bias"""

    kernel: Kernel
    centring: Centring
    vectors: Any = array("model", "vectors width", sparse=True)  # centred
    norms: Any = array("model", "vectors", finite=False)  # their squared lengths
    support: Any = array("index", "vectors")  # which rows of the training X they are
    coef: Any = array("model", "vectors columns")
    bias: Any = array("model", "labels")
    labels: Any = array("index", "columns", default=None)  # those that `coef` has, if it lacks constant ones
    origins: Any = array("index", "vectors", default=None)  # of landmarks: their training rows, or -1

    @property
    def n_labels(self) -> int:
        return self.bias.shape[-1]

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.centring.n_features,)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.centring.dtype)

    @property
    def numpy_rows(self) -> float:
        return FEW_ROWS if self.kernel.broadcasts else -1

    @property
    def training_rows(self) -> np.ndarray:
        return np.asarray(self.support if self.origins is None else self.origins)

    @property
    def holds_rows(self) -> bool:
        return bool((np.asarray(self.training_rows) >= 0).any())

    @cached_property
    def rows(self) -> Rows:
        return self.centring.restored(self.vectors, np.asarray(self.norms), np.asarray(self.support))

    def scores(self, *inputs: Any, engine: Engine | None = None) -> Any:
        (X,) = inputs
        if X.shape[0] == 0 or not len(self.support):
            xp = namespace(self.bias) if is_traced(self) else namespace(X)
            products = xp.zeros((X.shape[0], self.coef.shape[1]), self.bias.dtype)
        else:
            products = self._products(X) if engine is None else engine.kernel_products(self, X)
        scores = self.widened(products) + namespace(products).asarray(self.bias)
        if not is_jax_array(scores) and not np.isfinite(scores).all():
            raise overflow(scores.dtype)
        return scores

    def widened(self, values: Any) -> Any:
        """Turn a column for each of `coef`'s into one for each label."""
        if self.labels is None:
            return values
        wide = namespace(values).zeros((values.shape[0], self.n_labels), values.dtype)
        if is_jax_array(wide):
            return wide.at[:, self.labels].set(values)
        wide[:, np.asarray(self.labels)] = values
        return wide

    def label_coef(self, label: int) -> np.ndarray:
        """Return one label's coefficient for each vector."""
        columns = np.arange(self.n_labels) if self.labels is None else np.asarray(self.labels)
        return np.asarray(self.coef)[:, columns == label].sum(axis=1)

    def _products(self, X: Matrix) -> np.ndarray:
        rows, coef = self.centring.rows(self.kernel, X), np.asarray(self.coef)
        spans = _spans(len(rows), max(FEW_ROWS, _VALUES_AT_ONCE // len(coef)))
        with np.errstate(all="ignore"):  # an overflow shows in the scores
            return np.concatenate([self._kernel_values(rows.values[s], rows.norms[s]) @ coef for s in spans])

    def _kernel_values(self, X: Matrix, norms: np.ndarray) -> np.ndarray:
        kernel, vectors = self._formula, self.rows
        if isinstance(kernel, ProductKernel):
            inner: Any = vectors.products_of(X)
            return np.asarray(kernel.from_products(inner, norms[:, None], vectors.norms), self.dtype)  # type: ignore[arg-type]
        left: Any = dense(X)[:, None]
        spans = _spans(len(vectors), max(1, _VALUES_AT_ONCE // left.size))
        return np.hstack([kernel(left, dense(vectors.values[span])) for span in spans], dtype=self.dtype)  # type: ignore[arg-type]

    @cached_property
    def _formula(self) -> Kernel:
        """The kernel in the form that JAX's tiles also take, with parameters that NumPy can use."""
        parameters, structure = self.kernel.tree_flatten()
        return distances.formula(self.kernel.tree_unflatten(structure, map(float, parameters)), self.rows)

    def _validate(self) -> None:
        centring, count = self.centring, len(self.support)
        require(type(centring) is Centring.kind(self.kernel), "its centring does not suit its kernel")
        require(centring.dtype == self.bias.dtype, "its centring has another dtype")
        require_shape("vectors", self.vectors, count, centring.width)
        require_positions("support", self.support, 2**31 if centring.width else centring.n_features)
        if self.labels is None:
            require_shape("coef", self.coef, count, self.n_labels)
        else:
            require(len(self.labels), "labels is empty")
            require_positions("labels", self.labels, self.n_labels)


def _spans(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
