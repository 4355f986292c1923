"""The limits within which a stream can learn accurately, and the check that a state is usable."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np

from jaxml.data.traced import require_x64
from jaxml.errors import InputError
from jaxml.model.stream import State

if TYPE_CHECKING:
    from jaxtyping import Array, Float

# The largest `weight * |h|^2 / ridge` that a row may bring, times the precision's eps. At this limit the
# scores of nearly singular problems are off by up to 1e-3; a lower one refuses more.
_LOAD_LIMIT = 0.02
# A row of weight 0 is still scored, so its products must not overflow either.
_LEAST_WEIGHT = 1e-12
# With forgetting, the ridge is restored before it fades below this share. A higher one restores more often.
_LEAST_RIDGE_SHARE = 0.25
_LONGEST_PERIOD = 2**30


def smallest_ridge(H: Float[Array, "rows units"], weights: Float[Array, " rows"]) -> Float[Array, " rows"]:
    """Return the ridge below which each row cannot be learnt accurately: infinite if it is not finite."""
    needed = (
        jnp.maximum(weights, _LEAST_WEIGHT) * jnp.sum(H * H, axis=1) * (jnp.finfo(H.dtype).eps / _LOAD_LIMIT)
    )
    return jnp.where(jnp.isnan(needed), jnp.inf, needed)


def restoring_period(forgetting: float) -> int | None:
    """Return the rows between restorations of the ridge: a power of two, so that blocks divide it."""
    if forgetting == 1:
        return None
    return min(2 ** int(math.log2(math.log(_LEAST_RIDGE_SHARE) / math.log(forgetting))), _LONGEST_PERIOD)


def working_dtype(state: State, traced: bool) -> np.dtype:
    """Return the state's precision, once it is known to be a state and to be usable here."""
    if not isinstance(state, State):
        raise InputError(f"state is a {type(state).__name__}. Pass the result of elm.init, train or update.")
    if traced:
        require_x64(state._dtype)
    return np.dtype(state._dtype)
