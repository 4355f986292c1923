"""Frozen dataclasses that pass through `jit` and `pickle`. This module does not import JAX.

A class is registered as a pytree as soon as JAX is imported, by jaxml or by the user's program.
"""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from jaxml.runtime.arrays import imported_jax, is_jax_array
from jaxml.runtime.fields import array, arrays, unsaved

T = TypeVar("T")

_waiting: list[Callable[[Any], Any]] = []


def static(**options: Any) -> Any:
    """Declare a field that is part of the tree's structure, and so is never traced."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(
    frozen_default=True, field_specifiers=(static, array, arrays, unsaved, dataclasses.field)
)
def pytree(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose fields are leaves, except those marked `static()`."""
    cls.__getstate__ = _to_host  # type: ignore[method-assign, assignment]
    cls.__setstate__ = _from_host  # type: ignore[attr-defined]
    cls = dataclasses.dataclass(frozen=True, eq=False)(cls)
    when_jax_is_imported(lambda jax: jax.tree_util.register_dataclass(cls))
    return cls


def is_traced(*trees: Any) -> bool:
    """Return whether any leaf is abstract, as it is under the caller's `jit`, `vmap` or `grad`."""
    if (jax := imported_jax()) is None:
        return False
    return any(issubclass(kind, jax.core.Tracer) for kind in set(map(type, jax.tree.leaves(trees))))


def exposed(array: Any) -> Any:
    """Return an array for a public attribute: a NumPy copy, or the array itself while it is traced."""
    return array if is_traced(array) else np.array(array)


def exposed_number(array: Any) -> Any:
    """Like `exposed`, with a float in the place of a NumPy scalar."""
    return exposed(array) if is_traced(array) or np.ndim(array) else float(array)


def when_jax_is_imported(register: Callable[[Any], Any]) -> None:
    """Call `register(jax)` now if JAX has been imported, and else straight after its import."""
    _waiting.append(register)
    if (jax := imported_jax()) is not None:
        _register_waiting(jax)
    elif len(_waiting) == 1:
        sys.meta_path.insert(0, _ImportWatcher())


def _register_waiting(jax: Any) -> None:
    with contextlib.suppress(IndexError):  # another thread may take the last one
        while True:
            _waiting.pop()(jax)


class _ImportWatcher:
    """Runs the waiting registrations after JAX's import, so that a model loaded before it can be traced."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "jax":
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        if (spec := next(filter(None, specs), None)) is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_register(jax: Any) -> None:
            execute(jax)
            _register_waiting(jax)

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign, assignment]
        return spec


def _to_host(self: Any) -> tuple[dict[str, Any], list[str]]:
    # JAX would unpickle a float64 array as float32 when x64 is off, so arrays travel as NumPy's.
    fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
    on_device = [name for name, value in fields.items() if is_jax_array(value)]
    return fields | {name: imported_jax().device_get(fields[name]) for name in on_device}, on_device


def _from_host(self: Any, state: tuple[dict[str, Any], list[str]]) -> None:
    fields, on_device = state
    if on_device:
        import jax

        with jax.enable_x64(True):
            fields |= {name: jax.device_put(fields[name]) for name in on_device}
    self.__dict__.update(fields)
