"""A trained model: each support vector once, and a coefficient for each of them and each label."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from jaxml.errors import InputError
from jaxml.kernels.functions import Linear
from jaxml.matrices.expansion import Expansion
from jaxml.matrices.matrix import KernelMatrix
from jaxml.models.model import KernelModel
from jaxml.runtime.pytrees import pytree
from jaxml.solvers.optimality import rounding
from jaxml.solvers.runs import Outcome
from jaxml.svm.report import Report

RESULT_COLUMNS = ("gamma", "C", "dec_alpha", "score", "folds", "rank")


@pytree
class Model(KernelModel):
    """Made by `svm.train` or `svm.tune`.

    The scores are `kernel(X, X_train[support]) @ dual_coef + bias`.
    """

    _: KW_ONLY
    _C: Any
    _report: Report
    _results: dict[str, Any] | None = None  # if tuned: RESULT_COLUMNS, each with one number per setting

    @property
    def C(self) -> float:
        return float(self._C)

    @property
    def support(self) -> np.ndarray:
        """The training rows that are a support vector of any label, in rising order."""
        return np.array(self._expansion.support)

    @property
    def dual_coef(self) -> np.ndarray:
        """(support, labels): y * alpha, or 0 where the row does not support the label.

        If equal rows with opposite labels have coefficients so large that rounding them would move
        the scores by more than `tol`, the first of those rows holds their sum and the others 0.
        """
        return self._expansion.widened(np.array(self._expansion.coef))

    @property
    def bias(self) -> np.ndarray:
        """(labels,)"""
        bias, frame = np.array(self._expansion.bias), self._expansion.frame
        if not isinstance(self.kernel, Linear) or frame.centre is None:
            return bias
        # The stored bias belongs to centred rows, and only the linear kernel's values change with the centre.
        shifts = self._expansion.rows.values @ np.asarray(frame.centre)
        return (bias - shifts @ self.dual_coef).astype(bias.dtype)

    @property
    def report(self) -> Report:
        return self._report

    @property
    def results(self) -> dict[str, np.ndarray] | None:
        """The settings that `tune` tried, as columns that `pandas.DataFrame` accepts.

        `gamma`, `C` and `dec_alpha` give a setting, with NaN for one that does not apply. `score` is the
        metric on the held-out rows of the `folds` that it was run on. The model has the setting of `rank` 1.
        """
        if self._results is None:
            return None
        return {name: np.array(self._results[name]) for name in RESULT_COLUMNS}

    def __repr__(self) -> str:
        return (
            f"Model({self.kernel}, {self.n_labels} labels, {self._expansion.coef.shape[-2]} support vectors)"
        )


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
            f'The coefficients overflow {matrix.dtype}. Lower C or the weights, or pass dtype="float64".'
        )
    return Expansion.of(support, coef, bias)


def for_all_labels(expansion: Expansion, place: np.ndarray) -> Expansion:
    """From one column for each of `TrainingData.signs` to the caller's labels."""
    if len(place) == len(expansion.bias):
        return expansion
    first = np.unique(place, return_index=True)[1]  # the column that empty labels share is all zeros
    return replace(expansion, bias=expansion.bias[place], labels=first.astype(np.int32))


def _netted(matrix: KernelMatrix, outcomes: Sequence[Outcome], tol: float) -> Iterator[np.ndarray]:
    """Each label's coefficients. Huge ones that cancel between equal rows do so here, before the cast."""
    ids, copies = matrix.rows.ids, matrix.rows.first_equal is not None
    for outcome in outcomes:
        coef = outcome.coef
        if copies and len(coef) and rounding(coef, matrix.diagonal[outcome.support]) > tol:
            _, first, group = np.unique(ids[outcome.support], return_index=True, return_inverse=True)
            opposed = (np.bincount(group, coef > 0) > 0) & (np.bincount(group, coef < 0) > 0)
            coef = np.where(opposed[group], 0, coef)
            coef[first[opposed]] = np.bincount(group, outcome.coef)[opposed]
        yield coef
