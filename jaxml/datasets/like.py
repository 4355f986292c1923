"""The schema that `like=` stands for."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from jaxml.data.dataset import Dataset
from jaxml.data.schema import Schema
from jaxml.datasets.preparation import Preparation
from jaxml.errors import InputError
from jaxml.model.model import TakesRows


def schema_of(like: Any) -> Schema | None:
    if like is None:
        return None
    if isinstance(like, Dataset | Preparation):
        return like._schema
    if not isinstance(like, TakesRows):
        raise InputError(
            f"like is a {type(like).__name__}. Pass the training Dataset, its Preparation or a model."
        )
    columns, labels = like.feature_names, like._model._names
    schema = replace(like._schema, label_names=labels)
    if columns is None or like.label_names is None or set(columns) & set(labels):
        return schema
    return replace(schema, header=columns + labels, label_columns=labels)
