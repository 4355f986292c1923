"""The scorer of the extreme learning machine: a fixed random layer, and ridge regression on its output."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, as_floats
from jaxml.errors import Cell, InputError
from jaxml.model.scorer import FEW_ROWS, Engine, Scorer
from jaxml.runtime.arrays import dense, dot, is_jax_array, namespace, sigmoid
from jaxml.runtime.fields import array, require
from jaxml.runtime.pytrees import pytree, static

# Single rows whose steps are added to the root together. More lose less to rounding and slow each row.
SLOTS = 32


def _relu(z: Any) -> Any:
    return namespace(z).where(z <= 0, 0, z)


ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": _relu,
    "fourier": lambda z: math.sqrt(2) * namespace(z).cos(z),
    "sigmoid": sigmoid,
    "sine": lambda z: namespace(z).sin(z),
    "hard_limit": lambda z: (z >= 0).astype(z.dtype),
    "triangular": lambda z: _relu(1 - abs(z)),
    "radial": lambda z: namespace(z).exp(-z * z),
}


class Projected(NamedTuple):
    """Rows that have already been multiplied by the layer's weights, as sparse ones are."""

    values: Any


@pytree
class Layer:
    """`output_scale * activation((X - centre) @ weights + bias)`, the last unit replaced by any intercept."""

    weights: Any = array("model", "features units")
    bias: Any = array("model", "units")
    activation: str = static()
    output_scale: float = static()
    intercept: float | None = static(default=None)
    # The rounded value and the rest, since an offset can dwarf its feature's spread.
    centre: Any = array("model", "2 features", default=None)
    # If set, each row is first divided by the length of its elementwise product with these.
    norm_weights: Any = array("model", "features", default=None)

    def normalised(self, X: Matrix) -> Matrix:
        """Centre and normalise concrete rows, and cast them. Sparse rows stay sparse unless centred."""
        if self.centre is None and sparse.issparse(X):
            return self._normalised_sparse(sparse.csr_array(X))
        X = X if type(X) is np.ndarray and X.dtype.kind == "f" else as_floats(dense(X), "X")
        # Centring comes before the cast, which would lose the digits of features with a large offset.
        if self.centre is not None:
            rounded, rest = np.asarray(self.centre)
            X = X - rounded - rest
        if self.norm_weights is not None:
            weighted = np.multiply(X, np.asarray(self.norm_weights), dtype=np.float64)
            X = X / _lengths(np.sum(weighted**2, axis=1))[:, None]
        return X.astype(self.weights.dtype, copy=False)

    def _normalised_sparse(self, X: sparse.csr_array) -> sparse.csr_array:
        values, row = X.data, np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        if self.norm_weights is not None:
            weighted = np.multiply(values, np.asarray(self.norm_weights)[X.indices], dtype=np.float64)
            values = values / _lengths(np.bincount(row, weighted**2, minlength=X.shape[0]))[row]
        return sparse.csr_array((values.astype(self.weights.dtype), X.indices, X.indptr), X.shape)

    def activate(self, rows: Any) -> Any:
        """Return the hidden output, (rows, units), for normalised or `Projected` rows."""
        projected = rows.values if isinstance(rows, Projected) else dot(rows, self.weights)
        H = self.output_scale * ACTIVATIONS[self.activation](projected + self.bias)
        if self.intercept is None:
            return H
        xp = namespace(H)
        return xp.where(xp.arange(H.shape[1]) == H.shape[1] - 1, self.intercept, H)

    def _validate(self) -> None:
        require(self.weights.size, "the layer has no units or no features")
        require(self.activation in ACTIVATIONS, "activation is not known")
        require(self.output_scale > 0, "output_scale is not positive")


@pytree
class Regression:
    """The ridge solution for the rows so far, and what recursive least squares needs to continue it.

    Late in a stream one row's whole step is below the last digit of `coef` and of `root`. So the steps of
    `waiting` single rows are held apart, to be added together: the true root is `root - gains' shrinks`, and
    the true coefficients are `coef + gains' errors`, plus the `carry` that rounding left out of `coef`.
    """

    root: Any = array("model", "units units")
    coef: Any = array("model", "units columns")
    carry: Any = array("model", "units columns")
    gains: Any = array("model", f"{SLOTS} units")
    shrinks: Any = array("model", f"{SLOTS} units")
    errors: Any = array("model", f"{SLOTS} columns")
    waiting: Any = array("int32")

    def _validate(self) -> None:
        require(0 <= self.waiting < SLOTS, "waiting is out of range")


def outputs(layer: Layer, regression: Regression | None, rows: Any) -> Any:
    """Return the regression's columns for normalised rows, or the hidden output if there is no regression."""
    H = layer.activate(rows)
    if regression is None:
        return H
    return dot(H, regression.coef) + dot(dot(H, regression.gains.T), regression.errors)


@pytree
class RandomLayer(Scorer):
    """The first `width` columns of `outputs`. The regression's other columns are kept for new labels."""

    layer: Layer
    regression: Regression | None
    width: int = static()
    precision: str = static()

    @property
    def n_labels(self) -> int:
        return self.width

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.layer.weights.shape[-2],)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.precision)

    @property
    def numpy_rows(self) -> float:
        """A state that is on a device, if only since its last update, is scored there."""
        return FEW_ROWS if namespace(self.layer.bias, self.regression and self.regression.coef) is np else -1

    @property
    def holds_rows(self) -> bool:
        """A step that is held apart gives away its row's hidden output and labels."""
        return self.regression is not None and bool(np.asarray(self.regression.gains).any())

    def scores(self, *inputs: Any, engine: Engine | None = None) -> Any:
        (X,) = inputs
        with np.errstate(all="ignore"):  # an overflow shows in the scores
            if engine is None:
                scores = outputs(self.layer, self.regression, self.layer.normalised(X))[:, : self.width]
            else:
                scores = engine.layer_outputs(self, X)
        if not is_jax_array(scores) and not (finite := np.isfinite(scores)).all():
            row = Cell("X", int(finite.all(axis=1).argmin()))
            raise InputError(row, f" overflows {self.dtype} in the hidden layer. Scale it as in training.")
        return scores


def _lengths(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(squares > 0, squares, 1))
