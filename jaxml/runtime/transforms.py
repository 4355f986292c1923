"""Control over what the caller's `vmap`, `grad` and sharding do to a piece of our code."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
from jax.sharding import PartitionSpec

from jaxml.errors import InputError

if TYPE_CHECKING:
    from jaxtyping import Array, Bool


@jax.custom_batching.custom_vmap
def in_any_lane(condition: Bool[Array, "*shape"]) -> Bool[Array, "*shape"]:
    """Return the condition, or under `vmap` whether it holds for any element of the batch.

    `vmap` runs both branches of a `cond` whose condition differs within the batch. On this one it runs one.
    """
    return condition


@in_any_lane.def_vmap
def _over_lanes(lanes: int, batched: list[bool], condition: Array) -> tuple[Array, bool]:
    return in_any_lane(condition.any(axis=0)), False


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def without_gradient(message: str, result: Any, inputs: Any) -> Any:
    """Return `result`, whose gradient by `inputs` raises `message`. As an auxiliary output it is allowed."""
    return result


def _forward(message: str, result: Any, inputs: Any) -> tuple[Any, tuple[()] | None]:
    differentiated = any(leaf.perturbed for leaf in jax.tree.leaves(inputs))
    return jax.tree.map(lambda leaf: leaf.value, result), () if differentiated else None


def _backward(message: str, differentiated: tuple[()] | None, cotangent: Any) -> tuple[Any, None]:
    unused = (isinstance(leaf, jax.custom_derivatives.SymbolicZero) for leaf in jax.tree.leaves(cotangent))
    if differentiated is not None and not all(unused):
        raise InputError(message)
    return cotangent, None


without_gradient.defvjp(_forward, _backward, symbolic_zeros=True)


def replicated(array: Array) -> Array:
    """Return an array whose type says that it is sharded as one that every device holds whole."""
    if (sharding := _sharding(array)) is None:
        return array
    return jax.sharding.reshard(array, sharding.update(spec=PartitionSpec()))


def shard_by_shard(function: Callable[[Any, Array], Any], shared: Any, X: Array) -> Any:
    """Return `function(shared, X)`. If X is sharded by rows, each device does its own, and keeps them."""
    if (sharding := _sharding(X)) is None:
        return function(shared, X)
    rows = PartitionSpec(sharding.spec[0])
    mapped = jax.shard_map(
        function, mesh=sharding.mesh, in_specs=(PartitionSpec(), rows), out_specs=rows, check_vma=False
    )
    return mapped(shared, jax.sharding.reshard(X, sharding.update(spec=rows)))


def _sharding(array: Any) -> Any:
    sharding = jax.typeof(array).sharding if isinstance(array, jax.Array) else None
    return sharding if sharding is not None and any(sharding.spec) else None
