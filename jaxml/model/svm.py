"""A trained SVM, and the report of its training."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from jaxml.errors import InputError
from jaxml.kernels.base import Kernel
from jaxml.kernels.functions import Linear
from jaxml.model.expansion import Expansion
from jaxml.model.model import Model
from jaxml.runtime.arrays import SparseParts, dot
from jaxml.runtime.fields import ArraySpec, array, arrays, require
from jaxml.runtime.pytrees import exposed, exposed_number, is_traced, pytree

# A status is held as its position here, which is also its value in `solvers.optimality.Status`.
STATUSES = ("converged", "constant", "max_steps", "precision_limit", "not_finite", "invalid_input")
# The device's name is a leaf of this many bytes, so that it plays no part in the tree's structure.
DEVICE_BYTES = 64
_REPORT = {"status": "int32"} | dict.fromkeys(["steps", "n_support", "n_positive", "n_rows"], "int64")
_REPORT |= dict.fromkeys(["gap", "objective", "residual"], "float64")
_PRINTED = ("status", "gap", "steps", "n_support", "n_positive", "objective")
_RESULTS = dict.fromkeys(["gamma", "C", "dec_alpha", "score"], "float64") | {
    "folds": "int64",
    "rank": "int64",
}
RESULT_COLUMNS = tuple(_RESULTS)


def _column(name: str, meaning: str) -> Any:
    return property(lambda self: exposed(self._columns[name]), doc=meaning)


@pytree
class Report:
    """How training went. Each attribute but `device` has one entry per label. Printing it gives a table."""

    _columns: Any = arrays(
        {name: ArraySpec(dtype, "labels", finite=False) for name, dtype in _REPORT.items()}
    )
    _device: Any = array("uint8", str(DEVICE_BYTES))

    gap = _column("gap", "The violation of the optimality conditions, which `tol` bounds.")
    steps = _column("steps", "Pair steps taken.")
    objective = _column("objective", "The dual objective, with LIBSVM's sign.")
    n_support = _column("n_support", "Support vectors.")
    n_positive = _column("n_positive", "Positive training rows of weight above 0.")
    n_rows = _column("n_rows", "Rows solved on: those with a known label, or those that a reduction kept.")
    residual = _column("residual", "The largest squared distance from a dropped row to its block's hull.")

    @property
    def status(self) -> np.ndarray:
        """One of "converged", "constant", "max_steps" and "precision_limit".

        A traced fit cannot raise an error, so it may also report "not_finite" or "invalid_input".
        """
        if is_traced(self._columns["status"]):
            raise InputError("status holds words, which cannot be traced. Read converged there.")
        return np.array(STATUSES)[np.asarray(self._columns["status"])]

    @property
    def converged(self) -> np.ndarray:
        """Whether the label meets `tol` on the rows that it was solved on, as a constant label does."""
        return exposed(self._columns["status"]) <= STATUSES.index("constant")

    @property
    def device(self) -> str:
        """What the model was trained on."""
        return np.asarray(self._device).tobytes().rstrip(b"\0").decode(errors="replace")

    def __repr__(self) -> str:
        return f"Report({self.converged.sum()} of {len(self.converged)} labels converged on {self.device})"

    def __str__(self) -> str:
        names = (*_PRINTED, "n_rows", "residual") if self.residual.any() else _PRINTED
        columns = [["label", *map(str, range(len(self.gap)))]]
        for name in names:
            values = getattr(self, name)
            columns.append([name, *(f"{v:.6g}" if values.dtype.kind == "f" else str(v) for v in values)])
        cells = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join([*map("  ".join, zip(*cells, strict=True)), f"trained on {self.device}"])

    def _validate(self) -> None:
        require(np.isin(self._columns["status"], range(len(STATUSES))).all(), "status holds an unknown code")


@pytree
class SVMModel(Model):
    """The result of `svm.train` or `svm.tune`.

    The scores are `kernel(X, X_train[support]) @ dual_coef + bias`.
    """

    _: KW_ONLY
    _scorer: Expansion
    _C: Any = array("float64")
    _report: Report
    _results: Any = arrays(
        {name: ArraySpec(dtype, "settings", finite=False) for name, dtype in _RESULTS.items()}, default=None
    )

    @property
    def kernel(self) -> Kernel:
        """The kernel, with the value of gamma that was used."""
        return self._scorer.kernel

    @property
    def C(self) -> float:
        """The cost of an error."""
        return exposed_number(self._C)

    @property
    def support(self) -> np.ndarray:
        """The training rows that are a support vector of any label, in increasing order."""
        return exposed(self._scorer.support)

    @property
    def dual_coef(self) -> np.ndarray:
        """(support, labels): y * alpha, or 0 where the row does not support the label.

        If equal rows with opposite labels have coefficients so large that rounding them would move
        the scores by more than `tol`, the first of those rows holds their sum and the others 0.
        """
        return self._scorer.widened(exposed(self._scorer.coef))

    @property
    def bias(self) -> np.ndarray:
        """(labels,)"""
        bias, centre = exposed(self._scorer.bias), self._scorer.centring.centre
        if not isinstance(self.kernel, Linear) or centre is None:
            return bias
        # The stored bias belongs to centred rows, and only the linear kernel's values change with the centre.
        vectors = self._scorer.vectors
        vectors = self._scorer.rows.values if isinstance(vectors, SparseParts) else exposed(vectors)
        shifts = dot(vectors, exposed(centre)[..., None])
        return (bias - dot(shifts.mT, self.dual_coef)[..., 0, :]).astype(bias.dtype)

    @property
    def report(self) -> Report:
        """How training went for each label, as a `Report`."""
        return self._report

    @property
    def results(self) -> dict[str, np.ndarray] | None:
        """The settings that `tune` tried, as columns that `pandas.DataFrame` accepts.

        `gamma`, `C` and `dec_alpha` give a setting, with NaN for one that does not apply. `score` is the
        metric on the held-out rows of the `folds` that it was run on. The model has the setting of `rank` 1.
        """
        return None if self._results is None else {name: np.array(self._results[name]) for name in _RESULTS}

    def _described(self) -> tuple[str, dict[str, Any]]:
        return "Kernel SVM", {"settings": f"{self.kernel}, C={self.C:g}", "vectors": f"{len(self.support):,}"}

    def __repr__(self) -> str:
        return f"Model({self.kernel}, {self.n_labels} labels, {self._scorer.coef.shape[-2]} support vectors)"

    def _validate(self) -> None:
        super()._validate()
        require(self._C > 0, "C is not positive")
