"""What every kind of file holds: the width, the names and the preparation."""

from __future__ import annotations

from typing import Any

from jaxml.datasets.preparation import Preparation
from jaxml.errors import InputError
from jaxml.models.columns import ModelColumns
from jaxml.storage.contents import Arrays, Contents, count, mapping, names, or_none, require

_PREFIX = "preparation."


def written(schema: ModelColumns) -> tuple[dict[str, Any], Arrays]:
    preparation = schema.preparation
    if preparation is not None and not isinstance(preparation, Preparation):
        raise InputError(
            f"The model prepares its input with a {type(preparation).__name__}, which cannot be saved. "
            "Use datasets.prepare."
        )
    steps, arrays = (None, {}) if preparation is None else preparation.to_data()
    settings = {
        "n_features": int(schema.n_features),
        "feature_names": None if schema.feature_names is None else list(schema.feature_names),
        "label_names": None if schema.label_names is None else list(schema.label_names),
        "preparation": steps,
    }
    return settings, {_PREFIX + name: array for name, array in arrays.items()}


def restored(contents: Contents, n_labels: int) -> ModelColumns:
    n_features = contents.setting("n_features", count(1))
    features = contents.setting("feature_names", or_none(names(n_features)))
    labels = contents.setting("label_names", or_none(names(n_labels)))
    steps = contents.setting("preparation", or_none(mapping))
    preparation = None if steps is None else Preparation.from_data(steps, contents.group(_PREFIX))
    require(preparation is None or preparation.n_features == n_features, "its preparation has another width")
    return ModelColumns(n_features, features and tuple(features), labels and tuple(labels), preparation)
