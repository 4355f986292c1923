"""Compiled functions, which let go of their programs once a process has met many shapes of problem."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

F = TypeVar("F", bound=Callable[..., Any])
# A shape's programs take about 5 MiB. Starting afresh costs each shape still in use a second of compiling.
_MOST_SHAPES = 16
_functions: list[Any] = []
_shapes: set[Hashable] = set()


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a function that lives as long as the process."""
    _functions.append(jitted := jax.jit(function, **options))
    return jitted


def phase(name: str) -> Callable[[F], F]:
    """Name a function's time on the host in a profile. A CPU's trace does not show `jax.named_scope`."""
    return functools.partial(jax.profiler.annotate_function, name=name)  # type: ignore[return-value]


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has XLA's CPU backend make one kernel of all of `function`, loops included, as it does of tiny loops.

    That compiles three times as fast as a kernel for each operation, and a loop's turn calls nothing.
    Such a kernel cannot sort, scatter, multiply matrices or talk to other devices, and so is not for vmap.
    An XLA that ignored the mark would only be slower.
    """

    # The XLA of jax 0.10 aborts on a kernel that turns out to ignore an argument, as it does an index into
    # an axis of length 1. So the indices are results as well.
    def kernel(*arguments: Any) -> Any:
        indices = [part for part in jax.tree.leaves(arguments) if part.dtype.kind == "i"]
        return function(*arguments), lax.optimization_barrier(indices)

    @functools.wraps(function)
    def marked(*arguments: Any) -> Any:
        (first, *rest), tree = jax.tree.flatten(jax.jit(kernel)(*arguments))
        first = set_xla_metadata(first, xla_cpu_small_call=True, inlineable=False)
        return lax.optimization_barrier(jax.tree.unflatten(tree, [first, *rest]))[0]

    return marked


def make_room(shape: Hashable) -> None:
    """Comes before training, never prediction, so serving many models does not compile over and over.

    The caller's own compiled functions stay, which `jax.clear_caches` would not allow.
    """
    if shape not in _shapes and len(_shapes) >= _MOST_SHAPES:
        _shapes.clear()
        for function in list(_functions):
            function.clear_cache()
    _shapes.add(shape)
