"""Growing a convex hull inside one block, a vertex at a time. All of it can be traced.

Each row x carries a point p of the hull, as a mix of the vertices. |x - p|^2 bounds the row's squared
distance to the hull from above, however few steps have been spent on p.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxml.runtime.indexing import at, take

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int

# The farthest row becomes a vertex once a step gains less than this share of its distance. A larger
# share saves steps, and lets in interior rows of thin hulls.
_LEAST_GAIN = 1e-4
# The most steps spent on settling that. A row that is taken too early costs a place, not the bound.
_MOST_STEPS = 2000


class HullProblem(NamedTuple):
    """One class in one block. Growth ends at `quota` vertices, or with every row within `epsilon`."""

    block: Int[Array, ""]
    members: Bool[Array, " rows"]
    first: Int[Array, ""]
    quota: Int[Array, ""]
    epsilon: Float[Array, ""]


class Hull(NamedTuple):
    """A hull's vertices, and each row's point p as a convex combination (`mix`) of them."""

    vertices: Int[Array, " width"]  # -1 where unused
    mix: Float[Array, "width rows"]
    distance: Float[Array, " rows"]  # |x - p|^2, or -inf for a vertex and for a row of another class
    length: Float[Array, " rows"]  # |p|^2


@functools.cache
def grower(width: int, settle: bool) -> Callable[..., Hull]:
    """Return `grow` with its options fixed: always the same object, so that it compiles once."""
    return functools.partial(grow, width=width, settle=settle)


@jax.named_scope("reduction_hulls")
def grow(
    K: Float[Array, "blocks rows rows"],
    diagonals: Float[Array, "blocks rows"],
    problems: HullProblem,
    *,
    width: int,
    settle: bool,
) -> Hull:
    """Grow a hull of at most `width` vertices for each of a batch of problems.

    With `settle` the row that is added is the farthest from the hull, and so a true extreme point.
    Without, it is the one with the largest bound after one step for each vertex, which is far cheaper.
    """
    diagonal = take(diagonals, problems.block)

    def turn(carry: tuple[Array, Hull, Array]) -> tuple[Array, Hull, Array]:
        slot, hull, row = carry
        line = take(K, problems.block, jnp.maximum(row, 0))
        hull = jax.vmap(_add, in_axes=(0, 0, 0, 0, None))(hull, row, line, diagonal, slot)
        if settle:
            lines = take(K, problems.block[:, None], jnp.maximum(hull.vertices, 0))
            hull = _settle(hull, lines, diagonal, problems.epsilon)
        row, distance = jax.vmap(_farthest)(hull.distance)
        return slot + 1, hull, jnp.where((slot + 1 < problems.quota) & (distance > problems.epsilon), row, -1)

    lanes, size = problems.members.shape
    empty = Hull(
        jnp.full((lanes, width), -1, jnp.int32),
        jnp.zeros((lanes, width, size), K.dtype),
        jnp.where(problems.members, diagonal, -jnp.inf),
        jnp.zeros((lanes, size), K.dtype),
    )
    return lax.while_loop(lambda carry: carry[2].max() >= 0, turn, (jnp.int32(0), empty, problems.first))[1]


def to_means(shares: Float[Array, "classes rows"], K: Float[Array, "rows rows"]) -> Array:
    """Return the kernel of each row with each class's mean. NumPy would leave BLAS threads spinning."""
    return jnp.matmul(shares, K, precision="highest")


def _add(hull: Hull, row: Array, line: Array, diagonal: Array, slot: Array) -> Hull:
    """Add `row` as a vertex s, unless it is -1, and move each p to the best point between p and s."""
    itself = jnp.arange(len(line), dtype=jnp.int32) == row
    overlap = (take(line, jnp.maximum(hull.vertices, 0))[:, None] * hull.mix).sum(axis=0)  # p.s
    span = at(line, jnp.maximum(row, 0)) - 2 * overlap + hull.length  # |s - p|^2
    pull = line - overlap + (hull.length + hull.distance - diagonal) / 2  # (x - p).(s - p)
    step = jnp.where(span > 0, jnp.clip(pull / span, 0, 1), 0)
    moves = (hull.distance > -jnp.inf) & (row >= 0)
    step = jnp.where(moves, jnp.where(itself | (slot == 0), 1, step), 0)
    here = jnp.arange(len(hull.vertices), dtype=jnp.int32) == slot
    distance = jnp.where(moves, hull.distance - step * (2 * pull - step * span), hull.distance)
    return Hull(
        jnp.where(here, row, hull.vertices),
        jnp.where(here[:, None], step, hull.mix * (1 - step)),
        jnp.where(itself, -jnp.inf, distance),
        hull.length + step * (2 * (overlap - hull.length) + step * span),
    )


def _farthest(distance: Array) -> tuple[Array, Array]:
    largest, position = distance.max(), jnp.arange(len(distance), dtype=jnp.int32)
    return jnp.where(distance == largest, position, len(distance) - 1).min(), largest


def _settle(hulls: Hull, lines: Array, diagonal: Array, epsilon: Array) -> Hull:
    """Improve the mixes until each hull's farthest row is known, or is within `epsilon`."""
    among = jnp.take_along_axis(lines, jnp.maximum(hulls.vertices, 0)[:, None], axis=2)

    def step(carry: tuple[Array, Hull, Array, Array]) -> tuple[Array, Hull, Array, Array]:
        steps, hulls, mix, unsure = carry
        # A hull that is settled stays as it is, so that it does not depend on the others in its batch.
        hulls = hulls._replace(mix=jnp.where(unsure[:, None, None], mix, hulls.mix))
        hulls, mix, unsure = jax.vmap(_improve)(hulls, lines, among, diagonal, epsilon)
        return steps + 1, hulls, mix, unsure

    start = jnp.int32(0), hulls, hulls.mix, jnp.ones(len(epsilon), bool)
    return lax.while_loop(lambda carry: carry[3].any() & (carry[0] < _MOST_STEPS), step, start)[1]


def _improve(hull: Hull, lines: Array, among: Array, diagonal: Array, epsilon: Array) -> tuple[Any, ...]:
    """Return the hull with fresh distances, its mix after one pair step, and whether that step is needed."""
    mix, dropped, used = hull.mix, hull.distance > -jnp.inf, (hull.vertices >= 0)[:, None]
    overlap = jnp.matmul(among, mix, precision="highest")
    length, gradient = (mix * overlap).sum(axis=0), overlap - lines
    distance = jnp.where(dropped, diagonal - 2 * (mix * lines).sum(axis=0) + length, -jnp.inf)

    towards, lowest = jax.vmap(_farthest, in_axes=1)(jnp.where(used, -gradient, -jnp.inf))
    slope, sizes = gradient + lowest, jnp.diagonal(among)
    curvature = sizes[:, None] + take(sizes, towards) - 2 * take(among, towards).T
    amount = jnp.where(dropped & (slope > 0), jnp.minimum(slope / jnp.maximum(curvature, 0), mix), 0)
    away, gain = jax.vmap(_farthest, in_axes=1)(amount * (2 * slope - amount * curvature))
    slot = jnp.arange(len(mix), dtype=jnp.int32)[:, None]
    leaving = jnp.where(slot == away, amount, 0)
    improved = mix - leaving + jnp.where(slot == towards, leaving.sum(axis=0), 0)

    row, largest = _farthest(distance)
    unsure = (largest > epsilon) & (at(gain, row) > _LEAST_GAIN * largest)
    return Hull(hull.vertices, mix, distance, length), improved, unsure
