"""The schema that `like=` stands for."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from jaxml.data.dataset import Dataset
from jaxml.data.schema import Schema, positions
from jaxml.datasets.preparation import Preparation
from jaxml.errors import InputError
from jaxml.models.columns import ModelColumns


def schema_of(like: Any) -> Schema | None:
    if like is None or isinstance(like, Dataset | Preparation):
        return None if like is None else like._layout
    schema = getattr(like, "_schema", None)
    if not isinstance(schema, ModelColumns):
        raise InputError(
            f"like is a {type(like).__name__}. Pass the training Dataset, its Preparation or a model."
        )
    labels, columns = schema.label_names or positions(like.n_labels), schema.feature_names
    if isinstance(schema.preparation, Preparation):  # a stream may have met more labels since it was fitted
        return replace(schema.preparation._layout, label_names=labels)
    layout = Schema(schema.n_features, columns, named=columns is not None, label_names=labels)
    if columns is None or schema.label_names is None or set(columns) & set(labels):
        return layout
    return replace(layout, header=columns + labels, label_columns=labels)
