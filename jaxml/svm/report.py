"""How training went, label by label."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxml.runtime.pytrees import pytree
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Outcome

# The device's name is a leaf of this many bytes, so that it plays no part in the tree's structure.
_NAME_BYTES = 64
_COLUMNS = ("status", "gap", "steps", "n_support", "n_positive", "objective")


def _column(name: str, meaning: str) -> Any:
    return property(lambda self: np.array(self._columns[name]), doc=meaning)


@pytree
class Report:
    """Each attribute but `device` has one entry per label. Printing it gives a table."""

    _columns: dict[str, Any]
    _device: Any

    gap = _column("gap", "The violation of the optimality conditions, which `tol` bounds.")
    steps = _column("steps", "Pair steps taken.")
    objective = _column("objective", "The dual objective, with LIBSVM's sign.")
    n_support = _column("n_support", "Support vectors.")
    n_positive = _column("n_positive", "Positive training rows of weight above 0.")
    n_rows = _column("n_rows", "Rows solved on: those with a known label, or those that a reduction kept.")
    residual = _column("residual", "The largest squared distance from a dropped row to its block's hull.")

    @property
    def status(self) -> np.ndarray:
        """One of "converged", "constant", "max_steps" and "precision_limit"."""
        return np.array([Status(code).name.lower() for code in np.asarray(self._columns["status"])])

    @property
    def converged(self) -> np.ndarray:
        """Whether the label meets `tol` on the rows that it was solved on, as a constant label does."""
        return np.isin(self._columns["status"], (Status.CONVERGED, Status.CONSTANT))

    @property
    def device(self) -> str:
        """What the model was trained on."""
        return np.asarray(self._device).tobytes().rstrip(b"\0").decode(errors="replace")

    def __repr__(self) -> str:
        return f"Report({self.converged.sum()} of {len(self.converged)} labels converged on {self.device})"

    def __str__(self) -> str:
        names = (*_COLUMNS, "n_rows", "residual") if self.residual.any() else _COLUMNS
        columns = [["label", *map(str, range(len(self.gap)))]]
        for name in names:
            values = getattr(self, name)
            columns.append([name, *(f"{v:.6g}" if values.dtype.kind == "f" else str(v) for v in values)])
        cells = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        return "\n".join([*map("  ".join, zip(*cells, strict=True)), f"trained on {self.device}"])


def report_of(
    outcomes: Sequence[Outcome], signs: np.ndarray, device: str, n_rows: Any = None, residual: Any = None
) -> Report:
    """`signs` is (labels, rows). A reduction supplies the last two."""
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
    return Report(columns, np.frombuffer(device.encode()[:_NAME_BYTES].ljust(_NAME_BYTES, b"\0"), np.uint8))
