"""Objects as JSON settings and named arrays, and back, by what their fields declare.

An object is a JSON object with its `type` and its fields. An array is stored under the path to its field,
such as `scorer.coef`. A feature step is stored once, in a list, and referred to by its position there.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import types
import typing
from typing import Any

import numpy as np

from jaxml.data.schema import Column, Schema
from jaxml.errors import InputError
from jaxml.features import categories, measured, numbers, pipeline, steps, summary, tabular, terms
from jaxml.kernels.base import Kernel
from jaxml.kernels.centring import Centring, NoCentring
from jaxml.model import (
    auto,
    ensemble,
    expansion,
    forest,
    hierarchy,
    label_tree,
    linear,
    linear_stream,
    random_layer,
    ridge,
    rule,
    stream,
    svm,
    tree_ensemble,
)
from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.fields import ArraySpec, Damaged, require
from jaxml.storage import kernel

# Everything that a file can hold, by its name there. Fields go by their names, less a leading underscore.
TYPES: dict[str, type] = {
    "svm": svm.SVMModel,
    "ridge": ridge.RidgeModel,
    "fit": auto.AutoModel,
    "elm": stream.State,
    "linear_svm": linear.LinearModel,
    "linear_stream": linear_stream.LinearState,
    "schema": Schema,
    "column": Column,
    "features": pipeline.Features,
    "summary": summary.Summary,
    "numbers": numbers.Numbers,
    "rank": numbers.Rank,
    "clip": tabular.Clip,
    "is_missing": tabular.IsMissing,
    "numeric_codes": tabular.NumericCodes,
    "numeric_columns": tabular.NumericColumns,
    "centre": tabular.Centre,
    "ordinal": tabular.Ordinal,
    "one_hot": categories.OneHot,
    "multi_hot": categories.MultiHot,
    "date_parts": measured.DateParts,
    "vector": measured.Vector,
    "tokenize": terms.Tokenize,
    "tf_idf": terms.TfIdf,
    "first_words": terms.FirstWords,
    "embed": terms.Embed,
    "concatenate": steps.Concatenate,
    "select": steps.Select,
    "unit_rows": steps.UnitRows,
    "expansion": expansion.Expansion,
    "centring": Centring,
    "no_centring": NoCentring,
    "linear": linear.Linear,
    "label_tree": label_tree.LabelTree,
    "tree_ensemble": tree_ensemble.TreeEnsemble,
    "online": linear_stream.OnlineScorer,
    "lines": linear_stream.Lines,
    "run": linear_stream.Run,
    "tracked": linear_stream.Tracked,
    "forest": forest.Forest,
    "trees": forest.Trees,
    "ensemble": ensemble.Ensemble,
    "stack": ensemble.Stack,
    "blend": ensemble.Blend,
    "layer": random_layer.Layer,
    "regression": random_layer.Regression,
    "learnt": stream.Learnt,
    "stream_settings": stream.Settings,
    "rule": rule.Rule,
    "hierarchy": hierarchy.Hierarchy,
    "report": svm.Report,
}
_NAMES = {kind: name for name, kind in TYPES.items()}
_FAMILIES = {"index": ("int32", "int64"), "float": ("float32", "float64")}
Arrays = dict[str, np.ndarray]


class Writer:
    def __init__(self, dtype: str) -> None:
        self.arrays: Arrays = {}
        self.steps: list[Any] = []
        self._dtype, self._positions = dtype, dict[steps.Step, int]()

    def value(self, value: Any, path: str = "") -> Any:
        """Return the JSON for a value, and collect its arrays and its steps."""
        if isinstance(value, Kernel):
            return kernel.written(value)
        if isinstance(value, steps.Step):
            return self._step(value)
        if dataclasses.is_dataclass(value):
            return self._object(value, path)
        if isinstance(value, tuple):
            return [v if isinstance(v, str) else self.value(v, _join(path, i)) for i, v in enumerate(value)]
        return value

    def _step(self, step: steps.Step) -> int:
        if step not in self._positions:
            for source in step.inputs:
                self._step(source)
            self._positions[step] = len(self.steps)
            self.steps.append(self._object(step, f"steps.{len(self.steps)}"))
        return self._positions[step]

    def _object(self, value: Any, path: str) -> dict[str, Any]:
        kind: Any = type(value)
        if kind not in _NAMES:
            raise InputError(f"A {kind.__name__} cannot be saved. Pass a model as training returned it.")
        settings = {"type": _NAMES[kind]}
        for name, field in _saved_fields(kind).items():
            part, at = getattr(value, field.name), _join(path, name)
            if "array" in field.metadata:
                self._array(part, field.metadata["array"], at)
            elif "arrays" in field.metadata:
                for key, array in (part or {}).items():
                    self._array(array, field.metadata["arrays"][key], _join(at, key))
            else:
                settings[name] = self.value(part, at)
        return settings

    def _array(self, array: Any, spec: ArraySpec, path: str) -> None:
        if isinstance(array, SparseParts):
            self._array(array.data, spec, f"{path}.data")
            self.arrays |= {
                f"{path}.{name}": np.asarray(getattr(array, name)) for name in ("indices", "indptr")
            }
        elif array is not None:
            array, dtype = np.asarray(array), self._dtype if spec.dtype == "model" else spec.dtype
            # `jax.device_put` cuts numbers to 32 bits.
            widens = dtype not in _FAMILIES and array.dtype.kind == np.dtype(dtype).kind
            self.arrays[path] = array.astype(dtype, copy=False) if widens else array


class Reader:
    """Checks each part as it takes it. `finish` insists that none is left, so none is lost unnoticed."""

    def __init__(self, arrays: Arrays, stored_steps: Any, dtype: str, function: Any = None) -> None:
        self._arrays, self._dtype, self._function = dict(arrays), dtype, function
        self._shared_axes: dict[str, int] = {}
        self._steps: list[Any] = []
        for i, stored in enumerate(plain(stored_steps, list[Any], "steps")):
            self._steps.append(self._object(stored, steps.Step, f"steps.{i}"))

    def value(self, stored: Any, hint: Any, path: str = "") -> Any:
        """Return the value of type `hint` that the JSON `stored` describes."""
        is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        kind, *others = typing.get_args(hint) if is_union else (hint,)
        if stored is None and type(None) in others:
            return None
        if typing.get_origin(kind) is tuple and _is_object(item := typing.get_args(kind)[0]):
            items = plain(stored, list[Any], path)
            return tuple(self.value(one, item, _join(path, i)) for i, one in enumerate(items))
        if kind is Kernel:
            return kernel.restored(plain(stored, dict[str, Any], path), self._function)
        if not _is_object(kind):
            return plain(stored, hint, path)
        if not issubclass(kind, steps.Step):
            return self._object(stored, (kind, *others), path)
        known = plain(stored, int, path) < len(self._steps) and isinstance(self._steps[stored], kind)
        require(known, f"{path} is not an earlier step of the right type")
        return self._steps[stored]

    def array(self, path: str, spec: ArraySpec, axes: dict[str, int] | None = None) -> Any:
        if spec.sparse and f"{path}.data" in self._arrays:
            own = dict[str, int]()
            data = self.array(f"{path}.data", ArraySpec(spec.dtype, "entries"), own)
            indices = self.array(f"{path}.indices", ArraySpec("index", "entries"), own)
            return SparseParts(data, indices, self.array(f"{path}.indptr", ArraySpec("index", "starts")))
        if (array := self._arrays.pop(path, None)) is None:
            require(spec.optional, f"the array {path} is missing")
            return None
        dtypes = _FAMILIES.get(spec.dtype, (self._dtype if spec.dtype == "model" else spec.dtype,))
        require(array.dtype.name in dtypes, f"{path} is {array.dtype}, not {' or '.join(dtypes)}")
        fault, names = f"{path} has shape {array.shape}, not ({spec.shape})", spec.shape.split()
        require(array.ndim == len(names), fault)
        for name, length in zip(names, array.shape, strict=True):
            known = self._shared_axes if name == "labels" else {} if axes is None else axes
            require(length == (int(name) if name.isdecimal() else known.setdefault(name, length)), fault)
        require(not spec.finite or np.isfinite(array).all(), f"{path} holds a value that is not finite")
        return array

    def finish(self) -> None:
        require_none_left(list(self._arrays))

    def _object(self, stored: Any, kind: Any, path: str) -> Any:
        stored = dict(plain(stored, dict[str, Any], path or "model"))
        found = TYPES.get(plain(stored.pop("type", None), str, _join(path, "type")), object)
        require(issubclass(found, kind), f"{path or 'model'} has the wrong type")
        values, axes = {}, dict[str, int]()
        for name, field in _saved_fields(found).items():
            at = _join(path, name)
            if "array" in field.metadata:
                values[field.name] = self.array(at, field.metadata["array"], axes)
            elif "arrays" in field.metadata:
                values[field.name] = self._group(at, field, axes)
            elif name in stored:
                values[field.name] = self.value(stored.pop(name), _hints(found)[field.name], at)
            else:
                require(field.default is not dataclasses.MISSING, f"the setting {at} is missing")
        require_none_left([_join(path, name) for name in stored])
        restored = found(**values)
        try:
            getattr(restored, "_validate", lambda: None)()
        except Damaged as fault:
            raise Damaged(f"in {path}, {fault}" if path else str(fault)) from None
        return restored

    def _group(self, path: str, field: dataclasses.Field[Any], axes: dict[str, int]) -> Arrays | None:
        if field.default is None and not any(name.startswith(f"{path}.") for name in self._arrays):
            return None
        group = {
            key: self.array(f"{path}.{key}", spec, axes) for key, spec in field.metadata["arrays"].items()
        }
        return {key: array for key, array in group.items() if array is not None}


def plain(stored: Any, hint: Any, path: str) -> Any:
    """Check a setting against its type. Every whole number in a file is a count, and every float finite."""
    import msgspec

    try:
        value = msgspec.convert(stored, hint)
    except msgspec.ValidationError as error:
        raise Damaged(f"the setting {path} is not valid ({error})") from None
    in_range = (
        0 <= value < 2**63 if isinstance(value, int) else not isinstance(value, float) or math.isfinite(value)
    )
    require(in_range, f"the setting {path} is out of range")
    return value


def require_none_left(names: list[str]) -> None:
    require(not names, f"it has parts that do not belong: {names[:5]!a}")


def require_keys(settings: Any, names: set[str]) -> None:
    require(isinstance(settings, dict), "its settings are not a JSON object")
    require_none_left(sorted(settings.keys() - names))
    require(settings.keys() == names, f"the setting {min(names - settings.keys(), default='')} is missing")


def _join(path: str, name: str | int) -> str:
    return f"{path}.{name}" if path else str(name)


def _is_object(kind: Any) -> bool:
    return isinstance(kind, type) and any(issubclass(known, kind) for known in _NAMES)


@functools.cache
def _saved_fields(kind: Any) -> dict[str, dataclasses.Field[Any]]:
    return {f.name.removeprefix("_"): f for f in dataclasses.fields(kind) if "unsaved" not in f.metadata}


_hints = functools.cache(typing.get_type_hints)
