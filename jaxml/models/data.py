"""A training call's data, checked once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxml.inputs import Features, as_dtype, as_features, as_signs, as_weights, check_same_rows
from jaxml.kernels.base import Kernel
from jaxml.kernels.functions import Custom
from jaxml.matrices import gram
from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime.backend import Backend
from jaxml.runtime.pytrees import is_traced
from jaxml.schema import Schema, column_names

# The rows on which a user's kernel is tried both ways round. They fill the smallest tile.
_PROBED_ROWS = 16


@dataclass(frozen=True)
class TrainingRows:
    """All but the labels. Rows of weight 0 are gone from `weights`; `kept` says which rows of X remain."""

    X: Features
    kept: np.ndarray
    weights: np.ndarray
    schema: Schema
    dtype: np.dtype
    backend: Backend

    @staticmethod
    def check(X: Any, Y: Any, sample_weight: Any, dtype: Any, backend: Backend) -> TrainingRows:
        if is_traced(X, Y, sample_weight):
            raise ValueError("Training cannot be traced. Under jit, use kernels.matrix and svm.solve_dual.")
        check_same_rows(X, Y)
        dtype = as_dtype(dtype)
        features = as_features(X, dtype)
        if 0 in features.shape:
            raise ValueError(
                f"X has shape {features.shape}. Training needs at least one row and one feature."
            )
        weights = as_weights(sample_weight, features.shape[0])
        kept = np.flatnonzero(weights)
        if not len(kept):
            raise ValueError("Every sample_weight is zero. Give at least one row a weight above zero.")
        schema = Schema(features.shape[1], column_names(X), column_names(Y))
        return TrainingRows(features, kept, weights[kept], schema, dtype, backend)

    def matrix(self, kernel: Kernel, *, centred: bool = False) -> KernelMatrix:
        """Over the kept rows. `centred` is as in `KernelMatrix.of`."""
        self.check_kernel(kernel)
        return KernelMatrix.of(kernel, self.X, self.dtype, self.backend, kept=self.kept, centred=centred)

    def check_kernel(self, kernel: Kernel | None) -> None:
        if isinstance(kernel, Custom):
            probed = self.X[self.kept[:: -(-len(self.kept) // _PROBED_ROWS)]]
            with jax.default_device(self.backend.workers[0]):
                K = np.asarray(gram.matrix(kernel, probed, probed, dtype=self.dtype))
            if np.abs(K - K.T).max() > 1e-3 * np.abs(K).max():
                raise ValueError(
                    "The kernel function is not symmetric. Make k(x, z) equal k(z, x), as their mean does."
                )


@dataclass(frozen=True)
class TrainingData(TrainingRows):
    signs: np.ndarray  # (labels, kept rows): +1, -1, or 0 for not known

    @staticmethod
    def check(X: Any, Y: Any, sample_weight: Any, dtype: Any, backend: Backend) -> TrainingData:
        """All of the backend's processes must pass the same."""
        rows = TrainingRows.check(X, Y, sample_weight, dtype, backend)
        signs = as_signs(Y, rows.X.shape[0])
        backend.processes.require_same({"X": rows.X, "Y": signs, "sample_weight": (rows.kept, rows.weights)})
        return TrainingData(**vars(rows), signs=signs[rows.kept].T.copy())
