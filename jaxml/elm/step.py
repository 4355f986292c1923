"""The compiled step: score some rows, learn them, and move the threshold and the metrics."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxml.elm.checks import smallest_ridge
from jaxml.elm.pieces import device_of
from jaxml.model.random_layer import Layer, Regression
from jaxml.model.stream import Learnt, Settings, State
from jaxml.runtime import compiled
from jaxml.runtime.backend import Layout, jit
from jaxml.runtime.devices import Device
from jaxml.solvers import rls
from jaxml.streams.counters import count_up
from jaxml.streams.inputs import PADDING
from jaxml.streams.tracking import track

if TYPE_CHECKING:
    from jaxtyping import Array, Float, Int

_activate = compiled.jit(jax.named_scope("elm_hidden_layer")(Layer.activate))


@functools.partial(compiled.jit, static_argnames=("layout", "lone_row"))
def learn(
    ridge: Float[Array, ""],
    learnt: Learnt,
    H: Float[Array, "rows units"],
    labels: Float[Array, "rows columns+1"],
    settings: Settings,
    layout: Layout,
    lone_row: bool = False,
) -> tuple[Learnt, Float[Array, "rows columns"]]:
    """Test, then train. Rows that the precision cannot carry, such as NaN, void the call, which is counted.

    `labels` holds a sign per column, 0 in the spare ones, and then the row's weight: one transfer for both.
    With `lone_row`, it is left to the caller to settle the fit when its slots are full.
    """
    signs, weights = labels[:, :-1], labels[:, -1]
    needed = jnp.max(smallest_ridge(H, weights))
    usable = needed <= ridge
    live = usable & (weights != PADDING)
    count = jnp.sum(live, dtype=jnp.int32)
    weights, H = jnp.where(live, weights, 0), jnp.where(live[:, None], H, 0)
    seen = learnt.rows_seen[0]

    block = layout.stream_block
    data = H, jnp.where(signs > 0, 1, -1).astype(H.dtype), weights
    fit = learnt.regression if len(H) == 1 else rls.settle(learnt.regression)
    if lone_row:
        fit, scores = rls.absorb_row(fit, *(part[0] for part in data))
    elif settings.restore_every is None:
        fit, scores = _absorb_all(fit, data, block)
    else:
        fit, scores = _absorb_forgetting(fit, data, block, seen, count, ridge, settings)

    after = Learnt(
        regression=fit,
        **track(learnt, scores, signs, weights, count, settings, layout.stream_unroll),
        skipped_blocks=count_up(learnt.skipped_blocks, ~usable),
        ridge_floor=jnp.maximum(learnt.ridge_floor, jnp.where(usable, needed, 0)),
    )
    return after, jnp.where(usable, scores, jnp.nan)


def learn_concrete(
    state: State, learnt: Learnt, rows: Any, labels: Any, layout: Layout
) -> tuple[Learnt, Any]:
    """`learn` outside tracing. The scores are on the host, and NaN if the rows could not be learnt."""
    # The layer has a program of its own, so that the larger one serves every layer of one size.
    program, H = _program(layout, device_of(state._layer)), _activate(state._layer, rows)
    learnt, scores = program(state._ridge, learnt, H, labels, state._settings)
    return learnt, np.asarray(scores)


@functools.cache
def _program(layout: Layout, device: Device) -> Any:
    def learn_rows(*arguments: Any) -> Any:
        return learn(*arguments, layout)

    return jit(learn_rows, device, library=True, quick=True)


def _absorb_all(fit: Regression, data: tuple[Array, ...], block: int) -> tuple[Regression, Array]:
    n_rows = len(data[0])
    n_blocks = math.ceil(n_rows / block)
    if n_blocks == 1:
        return rls.absorb(fit, *data)
    blocks = [_in_blocks(part, 0, n_blocks, math.ceil(n_rows / n_blocks)) for part in data]
    fit, scores = jax.lax.scan(lambda fit, parts: rls.absorb(fit, *parts), fit, blocks)
    return fit, scores.reshape(-1, scores.shape[-1])[:n_rows]


def _absorb_forgetting(
    fit: Regression,
    data: tuple[Array, ...],
    block: int,
    seen: Array,
    count: Int[Array, ""],
    ridge: Array,
    settings: Settings,
) -> tuple[Regression, Array]:
    """Within a period each row outweighs the one before; at its end all fade and the ridge is restored.

    That equals fading on every row, without rounding a factor close to 1 into the root each time.
    """
    (H, targets, weights), period = data, settings.restore_every or 1
    n_rows = len(H)
    phase = (seen % period).astype(jnp.int32)
    age = (phase + jnp.arange(n_rows, dtype=jnp.int32)) % period + 1
    weights = weights * jnp.exp(age.astype(H.dtype) * -math.log(settings.forgetting))

    # Blocks divide the period, and the rows are shifted so that a period can end only where a block does.
    block = min(block, period, 2 ** int(math.log2(n_rows)))
    offset, n_blocks = phase % block, math.ceil((n_rows + block - 1) / block)
    ends = block * jnp.arange(1, n_blocks + 1, dtype=jnp.int32) - offset
    due = (ends <= count) & ((phase + ends) % period == 0)
    restore = functools.partial(rls.fade, kept=settings.forgetting**period, ridge=ridge)

    def absorb(fit: Regression, parts: list[Array]) -> tuple[Regression, Array]:
        fit, scores = rls.absorb(fit, *parts[1:])
        return jax.lax.cond(parts[0], restore, lambda fit: fit, fit), scores

    blocks = [_in_blocks(part, offset, n_blocks, block) for part in (H, targets, weights)]
    fit, scores = jax.lax.scan(absorb, fit, [due, *blocks])
    return fit, jax.lax.dynamic_slice_in_dim(scores.reshape(-1, scores.shape[-1]), offset, n_rows)


def _in_blocks(rows: Array, offset: Array | int, n_blocks: int, block: int) -> Array:
    """The rows from position `offset` on, with zeros around them, as equal blocks."""
    zeros = jnp.zeros_like(jnp.pad(rows, [(0, n_blocks * block - len(rows))] + [(0, 0)] * (rows.ndim - 1)))
    return jax.lax.dynamic_update_slice_in_dim(zeros, rows, offset, 0).reshape(
        n_blocks, block, *rows.shape[1:]
    )
