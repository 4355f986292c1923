"""A training call's data, checked once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxml.data.checks import Matrix, as_dtype, as_features, as_weights, check_same_rows, require_concrete
from jaxml.data.labels import Labels
from jaxml.data.names import column_names
from jaxml.data.schema import Schema
from jaxml.errors import InputError
from jaxml.kernels.base import Kernel
from jaxml.kernels.functions import Custom, as_kernel_for
from jaxml.matrices import gram
from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime import compiled, memory
from jaxml.runtime.backend import Backend

# The rows on which a user's kernel is tried both ways round. They fill the smallest tile.
_PROBED_ROWS = 16
# The signs, a byte each, exist this many times while the kept rows are taken and transposed.
_SIGN_COPIES = 3
# Up to this many labels are left to the plan, whose error names a budget that is enough for all the work.
_FEW_CELLS = 2**22


@dataclass(frozen=True)
class TrainingRows:
    """All but the labels. Rows of weight 0 are gone from `weights`; `kept` says which rows of X remain."""

    X: Matrix
    kept: np.ndarray
    weights: np.ndarray
    schema: Schema
    dtype: np.dtype
    backend: Backend

    @staticmethod
    def check(X: Any, Y: Any, sample_weight: Any, dtype: Any, backend: Backend) -> TrainingRows:
        require_concrete(X=X, Y=Y, sample_weight=sample_weight)
        check_same_rows(X, Y)
        dtype = as_dtype(dtype)
        features = as_features(X, dtype)
        if 0 in features.shape:
            raise InputError(
                f"X has shape {features.shape}. Training needs at least one row and one feature."
            )
        weights = as_weights(sample_weight, features.shape[0])
        kept = np.flatnonzero(weights)
        if not len(kept):
            raise InputError("Every sample_weight is zero. Give at least one row a weight above zero.")
        compiled.make_room((len(kept).bit_length(), features.shape[1], getattr(Y, "shape", ())[1:]))
        schema = Schema.of_matrix(features.shape[1], column_names(X), column_names(Y))
        return TrainingRows(features, kept, weights[kept], schema, dtype, backend)

    def matrix(self, kernel: Kernel, *, centred: bool = False) -> KernelMatrix:
        """Over the kept rows. `centred` is as in `KernelMatrix.of`."""
        self.check_kernel(kernel)
        return KernelMatrix.of(kernel, self.X, self.dtype, self.backend, kept=self.kept, centred=centred)

    def check_kernel(self, kernel: Kernel | None) -> None:
        require_concrete(kernel=kernel and as_kernel_for(kernel, self.X, self.dtype))
        if isinstance(kernel, Custom):
            probed = self.X[self.kept[:: -(-len(self.kept) // _PROBED_ROWS)]]
            with jax.default_device(self.backend.workers[0]):
                K = np.asarray(gram.matrix(kernel, probed, probed, dtype=self.dtype))
            if np.abs(K - K.T).max() > 1e-3 * np.abs(K).max():
                raise InputError(
                    "The kernel function is not symmetric. Make k(x, z) equal k(z, x), as their mean does."
                )


@dataclass(frozen=True)
class TrainingData(TrainingRows):
    signs: np.ndarray  # (labels, kept rows): +1, -1, or 0 for not known
    place: np.ndarray  # each of the caller's labels' line of `signs`

    @staticmethod
    def check(
        X: Any, Y: Any, sample_weight: Any, dtype: Any, backend: Backend, *, share_empty: bool = False
    ) -> TrainingData:
        """All of the backend's processes must pass the same.

        With `share_empty`, labels that are negative in every row share one line of the signs.
        """
        rows = TrainingRows.check(X, Y, sample_weight, dtype, backend)
        labels = Labels.of(Y, rows.X.shape[0])
        labels, place = _distinct(labels) if share_empty else (labels, np.arange(labels.n_labels))
        if (cells := len(labels) * labels.n_labels) > _FEW_CELLS:
            work = f"Holding {labels.n_labels:,} labels of {len(labels):,} rows"
            memory.require(work, _SIGN_COPIES * cells, backend.budget, ", or use ridge.train")
        signs = labels.signs
        backend.processes.require_same(
            {"X": rows.X, "Y": (signs, place), "sample_weight": (rows.kept, rows.weights)}
        )
        return TrainingData(**vars(rows), signs=signs[rows.kept].T.copy(), place=place)


def _distinct(labels: Labels) -> tuple[Labels, np.ndarray]:
    """Return the labels in use and the first empty one, if most are empty, with each label's place there."""
    every = np.arange(labels.n_labels)
    used = np.isin(every, np.concatenate([labels.positive.indices, labels.unknown.indices]))
    if 2 * used.sum() >= len(used):
        return labels, every
    kept, place = np.unique(np.where(used, every, used.argmin()), return_inverse=True)
    return labels.select(kept), place
