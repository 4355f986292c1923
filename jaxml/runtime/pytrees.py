"""Frozen dataclasses that pass through jit and keep their precision through pickle."""

from __future__ import annotations

import dataclasses
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar, dataclass_transform

import jax
import numpy as np

T = TypeVar("T")


def static(**options: Any) -> Any:
    """A field that is part of the tree's structure. Its value must be hashable."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose fields are leaves, except those marked `static()`."""
    cls.__getstate__ = _to_host  # type: ignore[method-assign, assignment]
    cls.__setstate__ = _from_host  # type: ignore[attr-defined]
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is abstract, as under the caller's jit, vmap or grad."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def precision_scope(dtype: Any) -> AbstractContextManager[Any]:
    """Enters x64 for float64 work. It belongs outside jit, and each new thread enters it again."""
    return jax.enable_x64(True) if np.dtype(dtype) == np.float64 else nullcontext()


def _to_host(self: Any) -> tuple[dict[str, Any], list[bool]]:
    # JAX would unpickle a float64 array as float32 when x64 is off, so arrays travel as NumPy's.
    fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
    return jax.device_get(fields), [isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(fields)]


def _from_host(self: Any, state: tuple[dict[str, Any], list[bool]]) -> None:
    fields, on_device = state
    leaves, structure = jax.tree.flatten(fields)
    with jax.enable_x64(True):
        leaves = [jax.device_put(leaf) if put else leaf for leaf, put in zip(leaves, on_device, strict=True)]
    self.__dict__.update(jax.tree.unflatten(structure, leaves))
