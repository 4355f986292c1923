"""A trained model: each support vector once, and a coefficient for each of them and each label."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.kernels.functions import Kernel, Linear, Precomputed
from jaxml.matrices.engine import engine_within
from jaxml.matrices.rows import Frame, Rows
from jaxml.runtime.pytrees import pytree, static
from jaxml.schema import Schema
from jaxml.solvers.optimality import rounding
from jaxml.solvers.runs import Outcome
from jaxml.svm.job import Job, Space
from jaxml.svm.report import Report

RESULT_COLUMNS = ("gamma", "C", "dec_alpha", "score", "folds", "rank")


@pytree
class Model:
    """Made by `svm.train` or `svm.tune`.

    The scores are `kernel(X, X_train[support]) @ dual_coef + bias`.
    """

    _kernel: Kernel
    _frame: Frame
    # The support vectors in the frame's coordinates: an array, the (data, indices, indptr) of a CSR
    # matrix, or None for a precomputed kernel.
    _vectors: Any
    _norms: Any  # (support,)
    _support: Any  # (support,) rows of the caller's X
    _coef: Any  # (support, labels)
    _bias: Any  # (labels,)
    _thresholds: Any  # (labels,)
    _C: Any
    _report: Report
    _schema: Schema = static()
    _min_labels: int = static()
    # The rest is None unless the model was tuned.
    _calibration: Any = None  # (2, labels) float64: slopes, then intercepts
    _results: dict[str, Any] | None = None  # RESULT_COLUMNS, each with one number per setting
    _metric: str | None = static(default=None)

    @property
    def kernel(self) -> Kernel:
        """The kernel, with the value of gamma that was used."""
        return self._kernel

    @property
    def C(self) -> float:
        return float(self._C)

    @property
    def support(self) -> np.ndarray:
        """The training rows that are a support vector of any label, in rising order."""
        return np.array(self._support)

    @property
    def dual_coef(self) -> np.ndarray:
        """(support, labels): y * alpha, or 0 where the row does not support the label.

        If equal rows with opposite labels have coefficients so large that rounding them would move
        the scores by more than `tol`, the first of those rows holds their sum and the others 0.
        """
        return np.array(self._coef)

    @property
    def bias(self) -> np.ndarray:
        """(labels,)"""
        bias, frame = np.array(self._bias), self._frame
        if not isinstance(self._kernel, Linear) or frame.centre is None:
            return bias
        # The stored bias belongs to centred rows, and only the linear kernel's values change with the centre.
        centre = np.asarray(frame.centre if frame.columns is None else frame.centre[frame.columns])
        return (bias - (self._rows.values @ centre) @ self.dual_coef).astype(bias.dtype)

    @property
    def thresholds(self) -> np.ndarray:
        """The score at which `predict` gives each label."""
        return np.array(self._thresholds)

    @property
    def min_labels(self) -> int:
        return self._min_labels

    @property
    def n_features(self) -> int:
        return self._schema.n_features

    @property
    def n_labels(self) -> int:
        return self._bias.shape[-1]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._schema.feature_names

    @property
    def label_names(self) -> tuple[str, ...] | None:
        return self._schema.label_names

    @property
    def report(self) -> Report:
        return self._report

    @property
    def calibration(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each label's slope and intercept: its probability is `sigmoid(slope * score + intercept)`."""
        if self._calibration is None:
            return None
        slope, intercept = np.array(self._calibration)
        return slope, intercept

    @property
    def metric(self) -> str | None:
        """What `tune` optimised."""
        return self._metric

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
        return f"Model({self._kernel}, {self.n_labels} labels, {self._coef.shape[-2]} support vectors)"

    @property
    def _width(self) -> int:
        """The number of features in the frame's coordinates."""
        return self.n_features if self._frame.columns is None else len(self._frame.columns)

    @cached_property
    def _rows(self) -> Rows:
        """The support vectors for the engine. Under a precomputed kernel they are columns of X."""
        norms = np.asarray(self._norms)
        if self._vectors is None:
            return Rows(np.zeros((0, 0)), norms, np.asarray(self._support, np.int32))
        if isinstance(self._vectors, tuple):
            values = sparse.csr_array(tuple(map(np.asarray, self._vectors)), shape=(len(norms), self._width))
        else:
            values = np.asarray(self._vectors)
        return Rows(values, norms, np.arange(len(norms), dtype=np.int32), self._frame.columns is not None)

    @cached_property
    def _share_of_non_zeros(self) -> float:
        return np.count_nonzero(np.asarray(self._coef)) / self._coef.size

    @cached_property
    def _placed(self) -> dict[Any, Any]:
        """Blocks of support vectors that prediction has left on devices. They are no part of the tree."""
        return {}


def assemble(
    job: Job, space: Space, outcomes: Sequence[Outcome], report: Report, C: float, min_labels: int
) -> Model:
    """The model from one outcome per label, whose rows are positions in `space.rows`."""
    used = np.zeros(len(space.rows), bool)
    for outcome in outcomes:
        used[outcome.support] = True
    position, support = np.cumsum(used) - 1, space.rows.index[used]
    coef = np.zeros((len(support), len(outcomes)), job.dtype)
    bias = np.zeros(len(outcomes), job.dtype)
    with np.errstate(over="ignore"):
        for label, (outcome, net) in enumerate(zip(outcomes, _netted(job, space, outcomes), strict=True)):
            coef[position[outcome.support], label], bias[label] = net, outcome.bias
    if not (np.isfinite(coef).all() and np.isfinite(bias).all()):
        raise ValueError(
            f'The coefficients overflow {job.dtype}. Lower C or the weights, or pass dtype="float64".'
        )
    vectors: Any = None if isinstance(space.kernel, Precomputed) else space.rows.values[support]
    return Model(
        _kernel=space.kernel,
        _frame=space.frame,
        _vectors=(vectors.data, vectors.indices, vectors.indptr) if sparse.issparse(vectors) else vectors,
        _norms=space.rows.norms[support],
        _support=support,
        _coef=coef,
        _bias=bias,
        _thresholds=np.zeros_like(bias),
        _C=np.array(C),
        _report=report,
        _schema=job.schema,
        _min_labels=min_labels,
    )


def _netted(job: Job, space: Space, outcomes: Sequence[Outcome]) -> Iterator[np.ndarray]:
    """Each label's coefficients. Huge ones that cancel between equal rows do so here, before the cast."""
    if space.rows.twins is None:
        yield from (outcome.coef for outcome in outcomes)
        return
    ids = space.rows.ids
    diagonal = engine_within(job.budget, space.kernel, space.rows, job.devices).diagonal(space.rows)
    for outcome in outcomes:
        coef = outcome.coef
        if len(coef) and rounding(coef, diagonal[outcome.support]) > job.stop.tol:
            _, first, group = np.unique(ids[outcome.support], return_index=True, return_inverse=True)
            opposed = (np.bincount(group, coef > 0) > 0) & (np.bincount(group, coef < 0) > 0)
            coef = np.where(opposed[group], 0, coef)
            coef[first[opposed]] = np.bincount(group, outcome.coef)[opposed]
        yield coef
