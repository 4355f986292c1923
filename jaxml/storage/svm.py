"""An SVM in a file. The names here are the format's, and stay when a model's fields are renamed."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.solvers.optimality import Status
from jaxml.storage import expansion
from jaxml.storage.contents import Arrays, Contents, number, require, text
from jaxml.svm.model import Model
from jaxml.svm.report import Report

# A status is stored as its position here.
_STATUSES = (Status.CONVERGED, Status.CONSTANT, Status.MAX_STEPS, Status.PRECISION_LIMIT)
_REPORT = dict.fromkeys(["steps", "n_support", "n_positive", "n_rows"], "int64") | dict.fromkeys(
    ["gap", "objective", "residual"], "float64"
)
_RESULTS = dict.fromkeys(["gamma", "C", "dec_alpha", "score"], "float64") | {
    "folds": "int64",
    "rank": "int64",
}
_DEVICE_BYTES = 64


def written(model: Model) -> tuple[dict[str, Any], Arrays]:
    (settings, arrays), report = expansion.model_written(model), model._report
    settings |= {"C": model.C, "device": report.device}
    codes = np.asarray(report._columns["status"]).tolist()
    arrays["report.status"] = np.array([_STATUSES.index(code) for code in codes], np.int32)
    arrays |= {f"report.{name}": np.asarray(report._columns[name], kind) for name, kind in _REPORT.items()}
    if model._results is not None:
        arrays |= {
            f"results.{name}": np.asarray(model._results[name], kind) for name, kind in _RESULTS.items()
        }
    return settings, arrays


def restored(contents: Contents, function: Any) -> Model:
    shared = expansion.model_restored(contents, function)
    return Model(
        **shared,
        _C=np.array(contents.setting("C", number(above=0))),
        _report=_report(contents, len(shared["_thresholds"])),
        _results=_results(contents),
    )


def _report(contents: Contents, n_labels: int) -> Report:
    codes = contents.array("report.status", "int32", n_labels)
    require(((codes >= 0) & (codes < len(_STATUSES))).all(), "report.status holds an unknown code")
    table = {"status": np.array(_STATUSES, np.int32)[codes]}
    table |= {
        name: contents.array(f"report.{name}", kind, n_labels, finite=False) for name, kind in _REPORT.items()
    }
    device = contents.setting("device", text).encode(errors="replace")[:_DEVICE_BYTES]
    return Report(table, np.frombuffer(device.ljust(_DEVICE_BYTES, b"\0"), np.uint8))


def _results(contents: Contents) -> Arrays | None:
    if "results.rank" not in contents:
        return None
    table = {
        name: contents.array(f"results.{name}", kind, None, finite=False) for name, kind in _RESULTS.items()
    }
    require(len({len(column) for column in table.values()}) == 1, "the columns of results differ in length")
    return table
