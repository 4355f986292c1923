"""A schema and its features as plain data, for `Preparation.to_data` and `from_data`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxml.data.schema import Schema
from jaxml.errors import InputError
from jaxml.features.pipeline import Features
from jaxml.runtime.fields import Damaged, require
from jaxml.storage import migrations
from jaxml.storage.container import VERSION
from jaxml.storage.objects import Arrays, Reader, Writer, require_keys


def written(schema: Schema, features: Features) -> tuple[dict[str, Any], Arrays]:
    writer = Writer("float64")
    settings = {"schema": writer.value(schema, "schema"), "features": writer.value(features, "features")}
    return settings | {"version": VERSION, "steps": writer.steps}, {
        name: array.copy() for name, array in writer.arrays.items()
    }


def restored(settings: Any, arrays: Any) -> tuple[Schema, Features]:
    try:
        require(isinstance(settings, dict) and type(settings.get("version")) is int, "it has no version")
        require(isinstance(arrays, Mapping), "its arrays are not a dict")
        if settings["version"] > VERSION:
            raise InputError("The preparation was saved by a newer jaxml. Upgrade jaxml to load it.")
        settings, arrays = migrations.preparation(settings, {name: np.array(arrays[name]) for name in arrays})
        require_keys(settings, {"version", "schema", "features", "steps"})
        reader = Reader(arrays, settings["steps"], "float64")
        schema = reader.value(settings["schema"], Schema, "schema")
        features = reader.value(settings["features"], Features, "features")
        reader.finish()
        features.require_columns(schema)
        require([output.width for output in features.outputs] == [features.width], "its widths differ")
    except Damaged as fault:
        raise InputError(
            f"The saved preparation is damaged: {fault}. Restore the file, or train again."
        ) from None
    return schema, features
