"""Choosing the rows that enter the working set."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxml.solvers import keys
from jaxml.solvers.schedule import Schedule

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

_RISES = np.array([[True], [False]])


def worst_rows(
    coef: Float[Array, " rows"],
    gradient: Float[Array, " rows"],
    level: Float[Array, ""],
    box: tuple[Array, Array],
    schedule: Schedule,
) -> tuple[Int[Array, " half_set"], Float[Array, " 2"]]:
    """The row that most wants to rise and to fall in each group, and the worst pair's distances from `level`.

    That is nearly a top k, holds the worst pair, and needs plain maxima only. The groups are
    interleaved, so that a class whose rows lie together is spread over all of them.
    """
    groups, folds = schedule.working_set // 4, schedule.folds
    vectors = [jnp.pad(part, (0, -len(coef) % groups)) for part in (coef, gradient, *box)]
    depth = len(vectors[0]) // groups
    layers = -(-depth // folds)
    layer = np.arange(layers, dtype=np.int32).repeat(groups)

    def fold(turn: Array, best: Array) -> Array:
        first = jnp.minimum(jnp.int32(turn) * layers, depth - layers)  # the last folds may overlap
        coef, gradient, lower, upper = (
            lax.dynamic_slice_in_dim(part, first * groups, len(layer), allow_negative_indices=False)
            for part in vectors
        )
        wish = jnp.where(_RISES, level - gradient, gradient - level)
        able = jnp.where(_RISES, coef < upper, coef > lower)
        return jnp.maximum(best, keys.pack(wish, able, first + layer, depth))

    folded = lax.fori_loop(0, folds, fold, jnp.full((2, len(layer)), keys.NONE))
    best = folded.reshape(2, layers, groups).max(axis=1)
    rows = keys.position(best, depth) * groups + np.arange(groups, dtype=np.int32)
    return jnp.minimum(rows, len(coef) - 1).ravel(), keys.value(best.max(axis=1)).astype(coef.dtype)
