"""Everything that is needed to continue a stream."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.elm.counters import read_counter
from jaxml.elm.layer import Layer
from jaxml.errors import InputError
from jaxml.models.columns import ModelColumns
from jaxml.runtime.pytrees import pytree, static
from jaxml.solvers.rls import Fit

if TYPE_CHECKING:
    from jaxtyping import Array, Float, UInt32

# The largest `weight * |h|^2 / ridge` that a row may bring, times the precision's eps. At this limit the
# scores of nearly singular problems are off by up to 1e-3; a lower one refuses more.
_LOAD_LIMIT = 0.02
# A row of weight 0 is still scored, so its products must not overflow either.
_LEAST_WEIGHT = 1e-12
# With forgetting, the ridge is restored before it fades below this share. A higher one restores more often.
_LEAST_RIDGE_SHARE = 0.25
_LONGEST_PERIOD = 2**30
# Label columns come in multiples of this, so that most new labels need no compilation.
_COLUMN_MULTIPLE = 16


def smallest_ridge(H: Float[Array, "rows units"], weights: Float[Array, " rows"]) -> Float[Array, " rows"]:
    """The ridge below which each row cannot be learnt accurately: infinite for a row that is not finite."""
    needed = (
        jnp.maximum(weights, _LEAST_WEIGHT) * jnp.sum(H * H, axis=1) * (jnp.finfo(H.dtype).eps / _LOAD_LIMIT)
    )
    return jnp.where(jnp.isnan(needed), jnp.inf, needed)


def columns_for(n_labels: int) -> int:
    """Room for the labels and at least one spare, all-negative column, from which a late label starts."""
    return (n_labels // _COLUMN_MULTIPLE + 1) * _COLUMN_MULTIPLE


@pytree
class Settings:
    """The choices that the compiled step depends on. `rule` is None for a fixed threshold."""

    forgetting: float = static()
    restore_every: int | None = static()
    rule: str | None = static()
    min_labels: int = static()


def restoring_period(forgetting: float) -> int | None:
    """Rows between restorations of the ridge: a power of two, so that blocks divide it."""
    if forgetting == 1:
        return None
    return min(2 ** int(math.log2(math.log(_LEAST_RIDGE_SHARE) / math.log(forgetting))), _LONGEST_PERIOD)


@pytree
class Learnt:
    """The part of a state that an update replaces. A leading axis of 2 belongs to `counters`."""

    fit: Fit
    threshold: Float[Array, ""]
    histogram: Float[Array, "2 2 bins"]
    totals: Float[Array, "2 totals"]
    recent: Float[Array, "window fields"]
    rows_seen: UInt32[Array, " 2"]
    skipped_blocks: UInt32[Array, " 2"]
    # The smallest ridge that the fit is accurate enough to be moved to.
    ridge_floor: Float[Array, ""]


@pytree
class State:
    """A stream learner at one moment. It is made by `init` or `train`, and never changes.

    It is a pytree, so it passes through `jit`, `vmap` and `scan`, and it can be pickled.
    """

    _layer: Layer
    _ridge: Float[Array, ""]
    _learnt: Learnt
    _settings: Settings
    _schema: ModelColumns = static()
    _n_labels: int = static()
    _dtype: str = static()
    _skips_unknown: bool = static()

    @property
    def n_features(self) -> int:
        return self._schema.n_features

    @property
    def n_hidden(self) -> int:
        return self._layer.bias.shape[-1]

    @property
    def n_labels(self) -> int:
        return self._n_labels

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._schema.feature_names

    @property
    def label_names(self) -> tuple[str, ...] | None:
        return self._schema.label_names

    @property
    def coef(self) -> np.ndarray:
        """The output weights (n_hidden, n_labels): scores are `hidden(state, X) @ coef`."""
        fit = jax.tree.map(np.asarray, self._learnt.fit)
        return (fit.coef + (fit.gains.mT @ fit.errors + fit.carry))[..., : self._n_labels]

    @property
    def ridge(self) -> float:
        return _as_written(self._ridge)

    @property
    def threshold(self) -> float:
        """The score from which `predict` gives a label."""
        return _as_written(self._learnt.threshold)

    @property
    def restore_every(self) -> int | None:
        """With forgetting, the ridge has its full value whenever `rows_seen` is a multiple of this."""
        return self._settings.restore_every

    @property
    def rows_seen(self) -> int:
        return read_counter(self._learnt.rows_seen)

    @property
    def skipped_blocks(self) -> int:
        """Calls under `jit` that were ignored, where they would have been refused outside it."""
        return read_counter(self._learnt.skipped_blocks)

    def __repr__(self) -> str:
        return f"State({self.n_features} features, {self._n_labels} labels, {self._dtype})"


def _as_written(scalar: Any) -> float:
    """A float32 0.001 as 0.001, not as 0.0010000000475."""
    return float(str(np.asarray(scalar)[()]))


def working_dtype(state: State, traced: bool) -> np.dtype:
    """The state's precision, once it is known to be a state and to be usable here."""
    if not isinstance(state, State):
        raise InputError(f"state is a {type(state).__name__}. Pass the result of elm.init, train or update.")
    if traced and state._dtype == "float64" and not jax.config.read("jax_enable_x64"):
        raise InputError(
            "A float64 state would be cut to float32 under jit. Call the jitted function inside "
            "`with jax.enable_x64(True):`."
        )
    return np.dtype(state._dtype)
