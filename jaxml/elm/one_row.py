"""Learning a single row. The arithmetic is so short that each call and each transfer around it counts."""

from __future__ import annotations

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxml.elm import pieces, step
from jaxml.model.random_layer import SLOTS, Layer, Projected, Regression
from jaxml.model.stream import Learnt, Settings, State, columns_for
from jaxml.runtime import compiled
from jaxml.runtime.backend import Backend, Layout, jit
from jaxml.runtime.devices import Device
from jaxml.solvers import rls

_settled = compiled.jit(rls.settled)


def learn_if_plain(state: State, X: Any, Y: Any) -> tuple[State, np.ndarray] | None:
    """Learn a NumPy row with 0/1 labels. For any other input return None, which leaves it to the checks."""
    layer, n_labels = state._layer, state._n_labels
    if not (type(X) is type(Y) is np.ndarray and X.dtype.char in "fd" and Y.dtype.kind in "biuf"):
        return None
    width, positive = state._schema.n_features, Y == 1
    if (X.shape, Y.shape) != ((1, width), (1, n_labels)) or state._features or state.restore_every:
        return None
    packed = np.zeros(width + columns_for(n_labels) + 1, state._dtype)
    with np.errstate(all="ignore"):
        packed[:width] = layer.normalised(X)
    if np.count_nonzero(positive) != np.count_nonzero(Y) or not np.isfinite(packed).all():
        return None
    packed[width : width + n_labels], packed[-1] = 2 * positive - 1, 1
    with pieces.eager(packed.dtype):
        learnt, scores = learn(state, state._learnt, packed, projected=False)
    return None if np.isnan(scores[0, 0]) else (state._having(learnt), scores[:, :n_labels].copy())


def learn(state: State, learnt: Learnt, packed: Any, *, projected: bool) -> tuple[Learnt, np.ndarray]:
    """`step.learn_concrete` for a row and its labels in one vector. The result shares the largest arrays."""
    device = pieces.device_of(state._layer)
    program = _program(Backend.layout_of(device), device, projected)
    steps, others, figures = program(state._layer, state._ridge, learnt, packed, state._settings)
    before, figures = learnt.regression, np.asarray(figures)
    fit = Regression(before.root, before.coef, before.carry, *steps)
    return Learnt(_settled(fit) if figures[0, -1] == SLOTS else fit, *others), figures[:, :-1]


@functools.cache
def _program(layout: Layout, device: Device, projected: bool) -> Any:
    def learn_row(layer: Layer, ridge: Any, learnt: Learnt, packed: Any, settings: Settings) -> Any:
        row, labels = jnp.split(packed[None], [layer.weights.shape[int(projected)]], axis=1)
        H = layer.activate(Projected(row) if projected else row)
        after, scores = step.learn(ridge, learnt, H, labels, settings, layout, lone_row=True)
        fit, *others = vars(after).values()
        figures = jnp.append(scores, fit.waiting.astype(scores.dtype))[None]
        return (fit.gains, fit.shrinks, fit.errors, fit.waiting), others, figures

    return jit(learn_row, device, library=True, quick=True)
