"""The sum over a model's support vectors for concrete rows, tile by tile and within a memory budget."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from scipy import sparse

from jaxml.inputs import Features
from jaxml.matrices.engine import Engine, engine_within, padded_size
from jaxml.matrices.tiles import Block
from jaxml.runtime import memory, threads
from jaxml.runtime.devices import Device
from jaxml.svm.model import Model

# Up to this many rows leave room for a much wider tile, and so for fewer calls.
FEW_ROWS = 16
# A lone row on a CPU waits for memory, so coefficients with at most this share of non-zeros are held sparse.
_THIN_SHARE = 0.2


def add(scores: np.ndarray, model: Model, X: Features, chosen: tuple[Device, ...], budget: int) -> None:
    """Adds kernel(X, support vectors) @ coefficients to `scores`."""
    support, coef_bytes = model._rows, model.n_labels * scores.itemsize
    engine = engine_within(budget, model._kernel, support, chosen)
    # Each seat also holds a block's coefficients and scores, and its rows on their way into the frame.
    row_bytes = 3 * coef_bytes + 16 * (X.size // X.shape[0] + 1)
    needed = engine.scratch_bytes(support) + engine.sharing * engine.tile * row_bytes
    if needed > budget:
        raise memory.too_small("Prediction", needed, budget)
    height, width = engine.side(X.shape[0]), engine.side(len(support))
    starts = range(0, X.shape[0], height)
    kept: dict[Device, list[tuple[Block, Any]]] = {}
    if needed + padded_size(len(support)) * (support.bytes_per_row + coef_bytes) <= budget:
        if height <= FEW_ROWS:
            width = max(width, _even_width(len(support), engine.tile**2 // FEW_ROWS))
        kept = {device: _kept(model, engine, width, height, device) for device in engine.seats[: len(starts)]}

    def add_rows(start: int, device: Device) -> None:
        rows = model._frame.rows(model._kernel, X[start : start + height])
        block = engine.block(rows, 0, height, named=False)
        block = block if engine.on_host else engine.place(block, device)
        terms: Iterable[tuple[Block, Any]] = kept.get(device) or zip(
            _vectors(model, engine, width, device), _coefficients(model, width, device), strict=True
        )
        scores[start : start + height] += engine.times(block, terms)[: len(rows)]

    threads.each(add_rows, starts, engine.seats)


def _even_width(count: int, most: int) -> int:
    """The width of the fewest blocks of about `most` rows that cover `count`."""
    return padded_size(-(-count // -(-count // most)))


def _kept(model: Model, engine: Engine, width: int, height: int, device: Device) -> list[tuple[Block, Any]]:
    """The blocks and their coefficients, which stay on the device for later calls."""
    placed, layout = model._placed, (device, width, engine.on_host)
    thin = engine.on_host and height == 1 and model._share_of_non_zeros < _THIN_SHARE
    if layout not in placed or (layout, thin) not in placed:
        with threads.scope(device):
            placed[layout] = placed.get(layout) or list(_vectors(model, engine, width, device))
            placed[layout, thin] = list(_coefficients(model, width, device, thin=thin))
    return list(zip(placed[layout], placed[layout, thin], strict=True))


def _vectors(model: Model, engine: Engine, width: int, device: Device) -> Iterator[Block]:
    return (engine.place(block, device) for block in engine.blocks(model._rows, width, named=False))


def _coefficients(model: Model, width: int, device: Device, *, thin: bool = False) -> Iterator[Any]:
    """Those of each block, with zeros where it is padded."""
    coef = np.asarray(model._coef)
    for start in range(0, len(coef), width):
        part = coef[start : start + width]
        part = np.pad(part, ((0, width - len(part)), (0, 0)))
        yield sparse.csc_array(part, dtype=np.float64) if thin else jax.device_put(part, device)
