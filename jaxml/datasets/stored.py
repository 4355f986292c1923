"""A Preparation as plain data. Files outlive releases: a change of meaning here needs a new version."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxml.data.schema import Column, Schema
from jaxml.errors import InputError
from jaxml.features import text
from jaxml.io.limits import MAX_FEATURES

SCALES = ("auto", "standard", "range", "none")
_VERSION = 2
# What version 1 meant by the fields that it lacks.
_SINCE_VERSION_2 = {"missing": [], "terms": ["unmarked words"], "embedder": None}
Vocabularies = tuple[tuple[str, ...], ...]


def _is_names(value: Any) -> bool:
    return (
        isinstance(value, list) and all(isinstance(n, str) for n in value) and len(set(value)) == len(value)
    )


def _is_word_column(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.keys() == {"name", "kind", "categories"}
        and isinstance(value["name"], str)
        and _is_names(value["categories"])
        and (value["kind"] == "category" or (value["kind"] == "text" and not value["categories"]))
    )


_VALID: dict[str, Callable[[Any], bool]] = {
    "n_features": lambda value: type(value) is int and 0 < value <= MAX_FEATURES + 1,
    "columns": lambda value: value is None or _is_names(value),
    "words": lambda value: isinstance(value, list) and all(map(_is_word_column, value)),
    "tag_separator": lambda value: value is None or (isinstance(value, str) and value != ""),
    "decimal": lambda value: value in (None, ".", ","),
    "index_base": lambda value: value is None or (type(value) is int and value in (0, 1)),
    "scale": lambda value: value in SCALES,
    "vocabularies": lambda value: isinstance(value, list) and all(map(_is_names, value)),
    "terms": lambda value: _is_names(value) and set(value) <= text.KINDS.keys(),
    "embedder": lambda value: value is None or (isinstance(value, str) and value != ""),
    **dict.fromkeys(["missing", "id_columns", "header", "label_columns", "label_names"], _is_names),
    **dict.fromkeys(["named", "has_tag_column", "sparse"], lambda value: isinstance(value, bool)),
}


def written(layout: Schema, **steps: Any) -> dict[str, Any]:
    fields = {k: v for k, v in vars(layout).items() if k != "non_numeric"} | {
        "words": [vars(column) for column in layout.non_numeric],
        "version": _VERSION,
    }
    return json.loads(json.dumps(fields | steps))  # tuples become lists, as they will come back


def checked(settings: Any, arrays: Any) -> tuple[Any, ...]:
    """The fields of a Preparation, in order."""
    _require(isinstance(settings, dict) and type(settings.get("version")) is int, "it has no version")
    if settings["version"] > _VERSION:
        raise InputError("The preparation was saved by a newer jaxml. Upgrade jaxml to load it.")
    if settings["version"] == 1 and not settings.keys() & _SINCE_VERSION_2:
        settings = settings | _SINCE_VERSION_2 | {"version": _VERSION}
    _require(settings["version"] == _VERSION and settings.keys() == {"version", *_VALID}, "its fields differ")
    for name, is_valid in _VALID.items():
        _require(is_valid(settings[name]), f"{name} is not valid")
    values = {f.name: settings[f.name] for f in dataclasses.fields(Schema) if f.name != "non_numeric"}
    values["non_numeric"] = [Column(w["name"], w["kind"], tuple(w["categories"])) for w in settings["words"]]
    frozen: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}
    layout, vocabularies = Schema(**frozen), tuple(map(tuple, settings["vocabularies"]))
    worded = {column.name for column in layout.non_numeric}
    unnamed = layout.columns is None and not layout.named and not layout.header
    _require(unnamed or len(layout.columns or ()) == layout.n_features, "the columns do not match the width")
    _require(
        len(worded) == len(layout.non_numeric) and worded <= set(layout.columns or ()), "a column is unknown"
    )
    terms, embedder = tuple(settings["terms"]), settings["embedder"]
    n_texts = sum(column.kind == "text" for column in layout.non_numeric)
    _require(len(vocabularies) == n_texts * len(terms), "a vocabulary is missing")
    fitted = _arrays(arrays, layout.n_features - len(worded), vocabularies)
    _require(("probe" in fitted) == (embedder is not None), "its embedder and that one's check do not match")
    return layout, settings["scale"], settings["sparse"], vocabularies, fitted, terms, embedder


def _arrays(arrays: Any, n_numbers: int, vocabularies: Vocabularies) -> dict[str, np.ndarray]:
    weights = {f"idf.{i}": len(vocabulary) for i, vocabulary in enumerate(vocabularies)}
    lengths = dict.fromkeys(["fill", "offset", "divisor"], n_numbers) | weights
    if hasattr(arrays, "keys") and "probe" in arrays:
        lengths["probe"] = max(np.size(arrays["probe"]), 1)
    _require(hasattr(arrays, "keys") and set(weights) <= set(arrays) <= set(lengths), "its arrays differ")
    fitted = {name: np.array(arrays[name]) for name in arrays}
    for name, values in fitted.items():
        _require(
            values.dtype == np.float64 and values.shape == (lengths[name],), f"{name} has the wrong shape"
        )
        positive = name in ("fill", "offset", "probe") or bool((values > 0).all())
        _require(positive and bool(np.isfinite(values).all()), f"{name} holds an impossible value")
    return fitted


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise InputError(f"The saved preparation is damaged: {fault}. Restore the file, or train again.")
