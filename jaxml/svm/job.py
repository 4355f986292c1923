"""A training call's data and settings, checked once, and its rows as a kernel sees them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

from jaxml.cluster.team import team_of
from jaxml.inputs import Features, as_count, as_dtype, as_features, as_number, as_signs, as_weights
from jaxml.kernels.functions import Custom, Kernel, Linear, Precomputed, fitted
from jaxml.kernels.gram import matrix
from jaxml.matrices.rows import Frame, Rows
from jaxml.runtime import devices as device_choice
from jaxml.runtime import memory
from jaxml.runtime.devices import Device
from jaxml.runtime.pytrees import is_traced
from jaxml.schema import Schema, column_names
from jaxml.solvers.runs import Stop

# Steps are counted in int32, with room for the last round.
_MOST_STEPS = 2**31 - 2**16
# The rows on which a user's kernel is tried both ways round. They fill the smallest tile.
_PROBED_ROWS = 16


class Space(NamedTuple):
    """A job's rows under one kernel."""

    kernel: Kernel
    frame: Frame
    rows: Rows


@dataclass(frozen=True)
class Job:
    """Rows of weight 0 are gone from `signs` and `weights`; `kept` says which rows of X remain."""

    X: Features
    kept: np.ndarray
    signs: np.ndarray  # (labels, rows): +1, -1, or 0 for not known
    weights: np.ndarray
    schema: Schema
    dtype: np.dtype
    stop: Stop
    devices: tuple[Device, ...]
    budget: int

    @classmethod
    def check(
        cls,
        X: Any,
        Y: Any,
        *,
        sample_weight: Any,
        tol: Any,
        max_steps: Any,
        dtype: Any,
        devices: Any,
        memory_budget: Any,
    ) -> Job:
        if is_traced(X, Y, sample_weight):
            raise ValueError("Training cannot be traced. Under jit, use kernels.matrix and svm.solve_dual.")
        dtype = as_dtype(dtype)
        features = as_features(X, dtype)
        if 0 in features.shape:
            raise ValueError(
                f"X has shape {features.shape}. Training needs at least one row and one feature."
            )
        signs, weights = as_signs(Y, features.shape[0]), as_weights(sample_weight, features.shape[0])
        kept = np.flatnonzero(weights)
        if not len(kept):
            raise ValueError("Every sample_weight is zero. Give at least one row a weight above zero.")
        schema = Schema(features.shape[1], column_names(X), column_names(Y))
        chosen = device_choice.resolve(devices)
        budget = min(memory.budget(memory_budget, device) for device in device_choice.local(chosen))
        stop = as_stop(tol, max_steps, len(kept))
        with team_of(chosen) as team:
            team.require_same({"X": features, "Y": signs, "sample_weight": weights, "tol or max_steps": stop})
        return cls(features, kept, signs[kept].T.copy(), weights[kept], schema, dtype, stop, chosen, budget)

    def space(self, kernel: Kernel) -> Space:
        if isinstance(kernel, Precomputed):
            check_symmetric(self.X, "A precomputed kernel X")
        if isinstance(kernel, Custom):
            probed = self.kept[:: -(-len(self.kept) // _PROBED_ROWS)]
            with jax.default_device(device_choice.local(self.devices)[0]):
                _check_function(kernel, self.X[probed], self.dtype)
        kernel = fitted(kernel, self.X)
        # With a bias the coefficients add up to zero, so a linear model ignores a shift as well.
        centred = kernel.shift_invariant or isinstance(kernel, Linear)
        counted = self.X[self.kept] if centred and len(self.kept) < self.X.shape[0] else self.X
        frame = Frame.fit(kernel, counted, self.dtype, centred=centred)
        rows = frame.rows(kernel, self.X).take(self.kept)
        return Space(kernel, frame, rows if isinstance(kernel, Precomputed) else rows.with_twins())

    def held_bytes(self, space: Space, rows_per_label: int | None = None) -> int:
        """What training holds beside the solver: copies of the input, and the results at their largest."""
        labels, count = self.signs.shape
        values, item = space.rows.values, self.dtype.itemsize
        copy = 3 * values.data.nbytes if sparse.issparse(values) else values.nbytes
        copies = 0 if isinstance(space.kernel, Precomputed) else 2 * copy  # the rows, and the support vectors
        return copies + count * (32 + labels * (1 + item)) + 12 * labels * min(count, rows_per_label or count)


def as_stop(tol: Any, max_steps: Any, rows: int) -> Stop:
    """With no `max_steps`, LIBSVM's own limit applies."""
    steps = max(10**7, 100 * rows) if max_steps is None else as_count(max_steps, "max_steps", at_least=1)
    return Stop(as_number(tol, "tol", above=0), min(steps, _MOST_STEPS))


def _check_function(kernel: Custom, rows: Features, dtype: np.dtype) -> None:
    K = np.asarray(matrix(kernel, rows, rows, dtype=dtype))
    if np.abs(K - K.T).max() > 1e-3 * np.abs(K).max():
        raise ValueError(
            "The kernel function is not symmetric. Make k(x, z) equal k(z, x), as their mean does."
        )


def check_symmetric(K: Features, name: str) -> None:
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"{name} has shape {K.shape}, but must be square: every training row against every other."
        )
    # One random product exposes a transposed or shuffled matrix without a second copy of it.
    probe = np.random.default_rng(0).standard_normal((K.shape[0],)).astype(K.dtype) / max(K.shape[0], 1)
    rows, columns = K @ probe, K.T @ probe
    scale = max(float(K.max()), -float(K.min())) * float(np.linalg.norm(probe))
    if np.abs(rows - columns).max() > 1e-3 * scale:
        raise ValueError(f"{name} is not symmetric. Order its rows and columns alike, or pass (K + K.T) / 2.")
