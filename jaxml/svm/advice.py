"""Warnings after training, each with the labels concerned and what to try."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from jaxml.data.schema import Schema
from jaxml.errors import Advice, Message, Option
from jaxml.kernels.functions import Polynomial, Sigmoid
from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime.warning import warn, warn_unconverged
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Outcome, Stop

# Rows whose squared spread is less than this share of their squared length look alike to a kernel
# that cannot be centred: float32 keeps about one digit of what tells them apart.
_LEAST_SPREAD = 1e-6
# The estimate of the scores' error takes every pair of rows to be near, so it may be this many times tol.
_ERROR_OVER_TOL = 5
MORE_STEPS = Message("Raise ", Option("max_steps"), ", scale the features or lower ", Option("C"), ".")


def on_outcomes(outcomes: Sequence[Outcome], schema: Schema, stop: Stop, dtype: np.dtype) -> None:
    status, gap = np.array([o.status for o in outcomes]), np.array([o.gap for o in outcomes])
    if len(labels := np.flatnonzero(status == Status.CONSTANT)):
        warn(
            f"Only one class has weight in training for {_named(labels, schema)}, so the scores there are "
            "constant. Add rows of the other class, or drop such labels."
        )
    if len(labels := np.flatnonzero(status == Status.MAX_STEPS)):
        warn_unconverged(
            Message(
                "Training stopped at ",
                Option("max_steps", stop.max_steps),
                f" for {_named(labels, schema)}, with a gap of up to {gap[labels].max():.2g} against ",
                Option("tol", stop.tol),
                ". ",
                MORE_STEPS,
            )
        )
    if len(labels := np.flatnonzero(status == Status.PRECISION_LIMIT)):
        wider = Message("pass ", Option("dtype", "float64"), ", ") if dtype == np.float32 else ""
        warn_unconverged(
            Message(
                f"Training reached the precision limit of {dtype} for {_named(labels, schema)}: "
                "rounding is too coarse to confirm ",
                Option("tol", stop.tol),
                ". To go further, ",
                wider,
                "scale the features, lower ",
                Option("C"),
                " or raise ",
                Option("tol"),
                ".",
            )
        )


def on_scaling(matrix: KernelMatrix) -> None:
    matrix.warn_of_rounding()
    if not isinstance(matrix.kernel, Polynomial | Sigmoid):
        return
    rows = matrix.rows
    first, others = rows.values[rows.index[:1]], rows.values[rows.index[:: 1 + len(rows) // 64]]
    if sparse.issparse(first):
        first, others = (part[:, np.unique(others.indices)].toarray() for part in (first, others))
    spread = np.square(others - first, dtype=np.float64).sum(axis=1).max()
    if 0 < spread < _LEAST_SPREAD * rows.norms[rows.index[0]]:
        warn(
            Message(
                "The rows lie so far from the origin, next to their spread, that this kernel can hardly "
                "tell them apart. Scale the features ",
                Advice(
                    "to mean 0 and variance 1, for example with StandardScaler.", "with --scale standard."
                ),
            )
        )


def distrusting(matrix: KernelMatrix, outcomes: Sequence[Outcome], tol: float) -> list[Outcome]:
    """A label has not converged if its kernel values have too much rounding error for its coefficients."""
    most, checked = _ERROR_OVER_TOL * tol, list(outcomes)
    for label, outcome in enumerate(outcomes):
        if outcome.status == Status.CONVERGED and matrix.score_errors(outcome.support, outcome.coef) > most:
            checked[label] = outcome._replace(status=Status.PRECISION_LIMIT)
    return checked


def _named(labels: np.ndarray, schema: Schema) -> str:
    return f"{'label' if len(labels) == 1 else 'labels'} {schema.describe_labels(labels)}"
