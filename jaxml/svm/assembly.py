"""From each label's solution to the model's scorer and report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxml.errors import InputError, Option
from jaxml.matrices.matrix import KernelMatrix
from jaxml.matrices.training import TrainingData
from jaxml.model.expansion import Expansion
from jaxml.model.svm import DEVICE_BYTES, Report
from jaxml.runtime.devices import describe
from jaxml.solvers.optimality import rounding
from jaxml.solvers.runs import Outcome


def report_of(outcomes: Sequence[Outcome], data: TrainingData, n_rows: Any, residual: Any) -> Report:
    """The last two come from a reduction, and are None without one."""
    signs = data.signs
    columns = {
        "status": np.array([outcome.status for outcome in outcomes], np.int32),
        "gap": np.array([outcome.gap for outcome in outcomes], np.float64),
        "steps": np.array([outcome.steps for outcome in outcomes], np.int64),
        "objective": np.array([outcome.objective for outcome in outcomes], np.float64),
        "n_support": np.array([len(outcome.support) for outcome in outcomes], np.int64),
        "n_positive": (signs > 0).sum(axis=1, dtype=np.int64),
        "n_rows": (signs != 0).sum(axis=1, dtype=np.int64) if n_rows is None else np.array(n_rows, np.int64),
        "residual": np.zeros(len(outcomes)) if residual is None else np.array(residual, np.float64),
    }
    return Report(
        {name: part[data.place] for name, part in columns.items()}, device_name(data.backend.devices)
    )


def device_name(devices: Sequence[Any]) -> np.ndarray:
    """Return the devices' description as the bytes that a report holds."""
    return np.frombuffer(describe(devices).encode()[:DEVICE_BYTES].ljust(DEVICE_BYTES, b"\0"), np.uint8)


def expansion_of(matrix: KernelMatrix, outcomes: Sequence[Outcome], tol: float) -> Expansion:
    """From one outcome per label, whose rows are positions in the matrix."""
    used = np.zeros(len(matrix), bool)
    for outcome in outcomes:
        used[outcome.support] = True
    position, support = np.cumsum(used) - 1, matrix.take(used)
    coef = np.zeros((len(support), len(outcomes)), matrix.dtype)
    bias = np.zeros(len(outcomes), matrix.dtype)
    with np.errstate(over="ignore"):
        for label, (outcome, net) in enumerate(zip(outcomes, _netted(matrix, outcomes, tol), strict=True)):
            coef[position[outcome.support], label], bias[label] = net, outcome.bias
    if not (np.isfinite(coef).all() and np.isfinite(bias).all()):
        raise InputError(
            *(f"The coefficients overflow {matrix.dtype}. Lower ", Option("C"), " or the weights, or pass "),
            *(Option("dtype", "float64"), "."),
        )
    return support.expansion(coef, bias)


def for_all_labels(expansion: Expansion, place: np.ndarray) -> Expansion:
    """From one column for each of `TrainingData.signs` to the caller's labels."""
    if len(place) == len(expansion.bias):
        return expansion
    first = np.unique(place, return_index=True)[1]  # the column that empty labels share is all zeros
    return replace(expansion, bias=expansion.bias[place], labels=first.astype(np.int32))


def _netted(matrix: KernelMatrix, outcomes: Sequence[Outcome], tol: float) -> Iterator[np.ndarray]:
    """Each label's coefficients. Huge ones that cancel between equal rows do so here, before the cast."""
    ids, has_duplicates = matrix.rows.ids, matrix.rows.first_equal is not None
    for outcome in outcomes:
        coef = outcome.coef
        if has_duplicates and len(coef) and rounding(coef, matrix.diagonal[outcome.support]) > tol:
            _, first, group = np.unique(ids[outcome.support], return_index=True, return_inverse=True)
            opposed = (np.bincount(group, coef > 0) > 0) & (np.bincount(group, coef < 0) > 0)
            coef = np.where(opposed[group], 0, coef)
            coef[first[opposed]] = np.bincount(group, outcome.coef)[opposed]
        yield coef
