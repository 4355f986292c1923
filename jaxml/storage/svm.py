"""An SVM in a file. The names here are the format's, and stay when a model's fields are renamed."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.kernels.functions import Custom, Kernel, Precomputed
from jaxml.matrices.rows import Frame
from jaxml.solvers.optimality import Status
from jaxml.storage import columns, kernel
from jaxml.storage.contents import (
    INDEX,
    Arrays,
    Contents,
    cast,
    count,
    number,
    one_of,
    or_none,
    require,
    text,
)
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
    settings, arrays = columns.written(model._schema)
    frame, vectors, report = model._frame, model._vectors, model._report
    settings |= kernel.written(model._kernel) | {
        "dtype": frame.dtype,
        "n_labels": model.n_labels,
        "C": model.C,
        "min_labels": int(model._min_labels),
        "metric": model._metric,
        "device": report.device,
    }
    if isinstance(vectors, tuple):
        arrays |= cast({"vectors.indices": vectors[1], "vectors.indptr": vectors[2]})
        arrays |= cast({"vectors.data": vectors[0]}, frame.dtype)
    else:
        arrays |= cast({"vectors": vectors}, frame.dtype)
    arrays |= cast({"support": model._support, "columns": frame.columns})
    arrays |= cast({"centre": frame.centre, "calibration": model._calibration}, np.float64)
    arrays |= cast({"norms": model._norms, "coef": model._coef}, frame.dtype)
    arrays |= cast({"bias": model._bias, "thresholds": model._thresholds}, frame.dtype)
    codes = np.asarray(report._columns["status"]).tolist()
    arrays["report.status"] = np.array([_STATUSES.index(code) for code in codes], np.int32)
    arrays |= {f"report.{name}": np.asarray(report._columns[name], kind) for name, kind in _REPORT.items()}
    if model._results is not None:
        arrays |= {
            f"results.{name}": np.asarray(model._results[name], kind) for name, kind in _RESULTS.items()
        }
    if isinstance(model._kernel, Custom):
        arrays["probe"] = kernel.probe(model._kernel, model._rows.values)
    return settings, arrays


def restored(contents: Contents, function: Any) -> Model:
    dtype, n_labels = (
        contents.setting("dtype", one_of("float32", "float64")),
        contents.setting("n_labels", count(1)),
    )
    schema, chosen = columns.restored(contents, n_labels), kernel.restored(contents, function)
    used = contents.optional("columns", INDEX, None)
    require(
        used is None or (len(used) and _rises(used, schema.n_features)), "columns is out of order or range"
    )
    support = contents.array("support", INDEX, None)
    rows = schema.n_features if isinstance(chosen, Precomputed) else 2**31
    require(_rises(support, rows), "support is out of order or range")
    model = Model(
        _kernel=chosen,
        _frame=Frame(contents.optional("centre", "float64", schema.n_features), used, dtype),
        _vectors=_vectors(
            contents, chosen, dtype, len(support), schema.n_features if used is None else len(used)
        ),
        _norms=contents.array("norms", dtype, len(support), finite=False),
        _support=support,
        _coef=contents.array("coef", dtype, len(support), n_labels),
        _bias=contents.array("bias", dtype, n_labels),
        _thresholds=contents.array("thresholds", dtype, n_labels),
        _C=np.array(contents.setting("C", number(above=0))),
        _report=_report(contents, n_labels),
        _schema=schema,
        _min_labels=contents.setting("min_labels", count()),
        _calibration=contents.optional("calibration", "float64", 2, n_labels),
        _results=_results(contents),
        _metric=contents.setting("metric", or_none(text)),
    )
    if isinstance(chosen, Custom):
        side = min(len(support), kernel.PROBED_VECTORS)
        kernel.check_probe(chosen, model._rows.values, contents.array("probe", "float64", side, side))
    return model


def _rises(indices: np.ndarray, limit: int) -> bool:
    return bool(((indices >= 0) & (indices < limit)).all() and (indices[1:] > indices[:-1]).all())


def _vectors(contents: Contents, chosen: Kernel, dtype: str, height: int, width: int) -> Any:
    if isinstance(chosen, Precomputed):
        return None
    if "vectors" in contents:
        return contents.array("vectors", dtype, height, width)
    data = contents.array("vectors.data", dtype, None)
    indices = contents.array("vectors.indices", INDEX, len(data))
    starts = contents.array("vectors.indptr", INDEX, height + 1)
    # SciPy trusts these, and would read outside its arrays.
    require(((indices >= 0) & (indices < width)).all(), "vectors.indices is out of range")
    spans = starts[0] == 0 and starts[-1] == len(data) and (starts[1:] >= starts[:-1]).all()
    require(spans, "vectors.indptr does not span the values")
    return data, indices, starts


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
