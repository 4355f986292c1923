"""Warnings after training, each with the labels concerned and what to try."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jaxml.kernels.functions import RBF, Polynomial, Sigmoid
from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime.warning import warn, warn_unconverged
from jaxml.schema import Schema
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Outcome, Stop

# Rows whose squared spread is less than this share of their squared length look alike to a kernel
# that cannot be centred: float32 keeps about one digit of what tells them apart.
_LEAST_SPREAD = 1e-6
# The error in an RBF value from which scores may be off by a hundredth.
_MOST_RBF_ERROR = 1e-3


def on_outcomes(outcomes: Sequence[Outcome], schema: Schema, stop: Stop, dtype: np.dtype) -> None:
    status, gap = np.array([o.status for o in outcomes]), np.array([o.gap for o in outcomes])
    if len(labels := np.flatnonzero(status == Status.CONSTANT)):
        warn(
            f"Only one class has weight in training for {_named(labels, schema)}, so the scores there are "
            "constant. Add rows of the other class, or drop such labels."
        )
    if len(labels := np.flatnonzero(status == Status.MAX_STEPS)):
        warn_unconverged(
            f"Training stopped at max_steps={stop.max_steps} for {_named(labels, schema)}, "
            f"with a gap of up to {gap[labels].max():.2g} against tol={stop.tol:g}. "
            "Raise max_steps, scale the features or lower C."
        )
    if len(labels := np.flatnonzero(status == Status.PRECISION_LIMIT)):
        wider = 'pass dtype="float64", ' if dtype == np.float32 else ""
        warn_unconverged(
            f"Training reached the precision limit of {dtype} for {_named(labels, schema)}: "
            f"rounding is too coarse to confirm tol={stop.tol:g}. "
            f"To go further, {wider}scale the features, lower C or raise tol."
        )


def on_scaling(matrix: KernelMatrix) -> None:
    if isinstance(matrix.kernel, RBF):
        _on_distances(matrix.kernel.gamma, matrix.rows.norms[matrix.rows.index])
    if not isinstance(matrix.kernel, Polynomial | Sigmoid):
        return
    rows = matrix.rows
    first, others = rows.values[rows.index[:1]], rows.values[rows.index[:: 1 + len(rows) // 64]]
    if sparse.issparse(first):
        first, others = (part[:, np.unique(others.indices)].toarray() for part in (first, others))
    spread = np.square(others - first, dtype=np.float64).sum(axis=1).max()
    if 0 < spread < _LEAST_SPREAD * rows.norms[rows.index[0]]:
        warn(
            "The rows lie so far from the origin, next to their spread, that this kernel can hardly "
            "tell them apart. Scale the features to mean 0 and variance 1, for example with StandardScaler."
        )


def _on_distances(gamma: float, norms: np.ndarray) -> None:
    """|x|^2 + |z|^2 - 2 x.z is off by the last digit of the longer row, however near the two are."""
    if gamma * float(np.finfo(norms.dtype).eps) * float(norms.max()) > _MOST_RBF_ERROR:
        wider = ', or pass dtype="float64"' if norms.dtype == np.float32 else ""
        warn(
            f"Some rows lie so far from the rest, for gamma={gamma:g}, that {norms.dtype} blurs their "
            "distances, and scores may be inexact even where a label converged. Scale the features, "
            f"mend outliers or lower gamma{wider}."
        )


def _named(labels: np.ndarray, schema: Schema) -> str:
    return f"{'label' if len(labels) == 1 else 'labels'} {schema.describe_labels(labels)}"
