"""A kernel ridge model in a file. The names here are the format's, and stay when fields are renamed."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxml.matrices.expansion import Expansion
from jaxml.ridge.model import Model
from jaxml.solvers.cholesky import tile_number
from jaxml.storage import expansion
from jaxml.storage.contents import FLOAT, INDEX, Arrays, Contents, cast, flag, number, require

_PREFIX = "update."
_SIDES = (128, 512, 2048)


def written(model: Model) -> tuple[dict[str, Any], Arrays]:
    settings, arrays = expansion.model_written(model)
    settings |= {"alpha": model.alpha, "exact": model._exact, "chose_min_labels": model._chose_min_labels}
    return settings, arrays | cast({_PREFIX + name: array for name, array in (model._state or {}).items()})


def restored(contents: Contents, function: Any) -> Model:
    shared, exact = expansion.model_restored(contents, function), contents.setting("exact", flag)
    require(
        shared["_calibration"] is not None and shared["_metric"], "its probabilities or metric are missing"
    )
    state = contents.group(_PREFIX)
    if state:
        _check_state(Contents({}, state), shared["_expansion"], exact)
    return Model(
        **shared,
        _alpha=np.array(contents.setting("alpha", number(above=0))),
        _exact=exact,
        _chose_min_labels=contents.setting("chose_min_labels", flag),
        _state=state or None,
    )


def _check_state(contents: Contents, model: Expansion, exact: bool) -> None:
    weights, (rows, seed) = contents.array("weights", "float64", None), contents.array("counts", "int64", 2)
    count, width, n_labels = len(weights), model.frame.n_features, len(model.bias)
    position = contents.array("position", "int64", count)
    require(count and seed >= 0 and (weights >= 0).all(), "update.weights or update.counts is out of range")
    require(((position >= 0) & (position < rows)).all(), "update.position is out of range")
    contents.array("key", "uint64", count)
    contents.array("group", "uint64", count)
    if "X" in contents:
        contents.array("X", FLOAT, count, width)
    else:
        contents.array("X.data", FLOAT, len(expansion.sparse_indices(contents, "X", count, width)[0]))
    for name in "positive", "unknown":
        expansion.sparse_indices(contents, name, count, n_labels)
    if exact:
        require(count == rows and weights.any(), "update lacks some of the rows")
    else:
        _check_sums(contents, model)
    contents.finish()


def _check_sums(contents: Contents, model: Expansion) -> None:
    vectors, n_labels = model.coef.shape
    factor = contents.array("factor", model.frame.dtype, None, None, None)
    pattern = contents.array("pattern", INDEX, n_labels)
    side = factor.shape[-1]
    require(side in _SIDES and pattern.min() >= 0, "update.factor or update.pattern is out of range")
    tiles, patterns = -(-vectors // side), int(pattern.max()) + 1
    require(factor.shape == (tile_number(tiles, 0), side, side), "update.factor does not match the landmarks")
    contents.array("gram", "float64", patterns, *factor.shape)
    contents.array("total", "float64", tiles, patterns, side)
    contents.array("cross", "float64", tiles, n_labels, side)
    contents.array("class_weights", "float64", 2, n_labels)
    contents.array("weight", "float64")
