"""What every kernel model has in a file. The names are the format's, and stay when fields are renamed."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.kernels.functions import Custom
from jaxml.matrices.expansion import Expansion
from jaxml.matrices.frame import Frame
from jaxml.models.model import KernelModel
from jaxml.storage import columns, kernel
from jaxml.storage.contents import FLOAT, INDEX, Arrays, Contents, cast, count, one_of, or_none, require, text


def model_written(model: KernelModel) -> tuple[dict[str, Any], Arrays]:
    (settings, arrays), (more, others) = columns.written(model._schema), written(model._expansion)
    settings |= more | {
        "n_labels": model.n_labels,
        "min_labels": int(model._min_labels),
        "metric": model._metric,
    }
    arrays |= cast({"thresholds": model._thresholds}, settings["dtype"])
    arrays |= cast({"calibration": model._calibration}, np.float64)
    return settings, arrays | others | cuts_written(model)


def model_restored(contents: Contents, function: Any) -> dict[str, Any]:
    """The fields of a `KernelModel`. `function` is what the caller passed as `kernel`."""
    n_labels = contents.setting("n_labels", count(1))
    schema = columns.restored(contents, n_labels)
    expansion = restored(contents, schema.n_features, n_labels, function)
    require("calibration" in contents or "curve" not in contents, "it has a curve but no calibration")
    return {
        "_expansion": expansion,
        "_thresholds": contents.array("thresholds", expansion.frame.dtype, n_labels),
        "_schema": schema,
        "_min_labels": contents.setting("min_labels", count()),
        "_calibration": contents.optional("calibration", "float64", 2, n_labels),
        "_metric": contents.setting("metric", or_none(text)),
    } | cuts_restored(contents)


def cuts_written(model: Any) -> Arrays:
    return cast({"curve": model._curve, "target": model._target}, np.float64)


def cuts_restored(contents: Contents) -> dict[str, Any]:
    curve, target = contents.optional("curve", "float64", 3, None), contents.optional("target", "float64", 3)
    require(curve is None or not curve.size or curve[2].max() == 1, "curve does not reach a recall of 1")
    return {"_curve": curve, "_target": target}


def written(expansion: Expansion) -> tuple[dict[str, Any], Arrays]:
    frame, vectors = expansion.frame, expansion.vectors
    arrays = cast({"support": expansion.support, "columns": frame.columns, "coef.labels": expansion.labels})
    arrays |= cast({"origins": expansion.origins})
    arrays |= cast({"centre" if frame.columns is None else "columns.centre": frame.centre}, np.float64)
    arrays |= cast({"norms": expansion.norms, "coef": expansion.coef, "bias": expansion.bias}, frame.dtype)
    if isinstance(vectors, tuple):
        arrays |= cast({"vectors.indices": vectors[1], "vectors.indptr": vectors[2]})
        arrays |= cast({"vectors.data": vectors[0]}, frame.dtype)
    elif frame.width:
        arrays |= cast({"vectors": vectors}, frame.dtype)
    if isinstance(expansion.kernel, Custom):
        arrays["probe"] = kernel.probe(expansion.kernel, expansion.rows.values)
    return kernel.written(expansion.kernel) | {"dtype": frame.dtype}, arrays


def restored(contents: Contents, n_features: int, n_labels: int, function: Any = None) -> Expansion:
    dtype, chosen = contents.setting("dtype", one_of(*FLOAT)), kernel.restored(contents, function)
    used = contents.optional("columns", INDEX, None)
    require(used is None or (len(used) and rises(used, n_features)), "columns is out of order or range")
    centre = contents.optional("centre", "float64", n_features)
    if used is not None:  # format 1 has the centre of every feature, which is 0 for those not in use
        centre = contents.optional("columns.centre", "float64", len(used)) if centre is None else centre[used]
    frame = Frame.kind(chosen)(centre, used, dtype, n_features)
    labels = contents.optional("coef.labels", INDEX, None)
    require(labels is None or (len(labels) and rises(labels, n_labels)), "coef.labels is not valid")
    support = contents.array("support", INDEX, None)
    require(rises(support, 2**31 if frame.width else n_features), "support is out of order or range")
    expansion = Expansion(
        chosen,
        frame,
        _vectors(contents, dtype, len(support), frame.width),
        contents.array("norms", dtype, len(support), finite=False),
        support,
        contents.array("coef", dtype, len(support), n_labels if labels is None else len(labels)),
        contents.array("bias", dtype, n_labels),
        labels,
        contents.optional("origins", INDEX, len(support)),
    )
    if isinstance(chosen, Custom):
        side = min(len(support), kernel.PROBED_VECTORS)
        kernel.check_probe(chosen, expansion.rows.values, contents.array("probe", "float64", side, side))
    return expansion


def rises(indices: np.ndarray, limit: int) -> bool:
    return bool(((indices >= 0) & (indices < limit)).all() and (indices[1:] > indices[:-1]).all())


def _vectors(contents: Contents, dtype: str, height: int, width: int) -> Any:
    if not width:
        return np.zeros((height, 0), dtype)
    if "vectors" in contents:
        return contents.array("vectors", dtype, height, width)
    indices, starts = sparse_indices(contents, "vectors", height, width)
    return contents.array("vectors.data", dtype, len(indices)), indices, starts


def sparse_indices(contents: Contents, name: str, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The `indices` and `indptr` of a CSR matrix. SciPy trusts them, and would read outside its arrays."""
    indices = contents.array(f"{name}.indices", INDEX, None)
    starts = contents.array(f"{name}.indptr", INDEX, height + 1)
    require(((indices >= 0) & (indices < width)).all(), f"{name}.indices is out of range")
    spans = starts[0] == 0 and starts[-1] == len(indices) and (starts[1:] >= starts[:-1]).all()
    require(spans, f"{name}.indptr does not span the values")
    return indices, starts
