"""Compiled functions, which let go of their programs once a process has met many shapes of problem."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import jax

# A shape's programs take about 5 MiB. Starting afresh costs each shape still in use a second of compiling.
_MOST_SHAPES = 16
_functions: list[Any] = []
_shapes: set[Hashable] = set()


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a function that lives as long as the process."""
    _functions.append(jitted := jax.jit(function, **options))
    return jitted


def make_room(shape: Hashable) -> None:
    """Comes before training, never prediction, so serving many models does not compile over and over.

    The caller's own compiled functions stay, which `jax.clear_caches` would not allow.
    """
    if shape not in _shapes and len(_shapes) >= _MOST_SHAPES:
        _shapes.clear()
        for function in list(_functions):
            function.clear_cache()
    _shapes.add(shape)
