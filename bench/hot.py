"""The functions that an accelerator spends its time in, with the shapes that a problem gives them."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxml.svm.job import Job, Space

from jaxml import elm, kernels
from jaxml.elm import feeding, scoring, step
from jaxml.matrices import tiles
from jaxml.matrices.products import NonZeros
from jaxml.matrices.rows import Rows
from jaxml.reduction import batches, hull
from jaxml.schema import Schema
from jaxml.solvers import programs, shards
from jaxml.solvers.plan import Plan, plan
from jaxml.solvers.runs import Stop

KERNEL = kernels.RBF(gamma=1 / 16)


class Shape(NamedTuple):
    rows: int
    features: int
    labels: int


class Call(NamedTuple):
    function: Any  # jitted
    arguments: tuple[Any, ...]

    def trace(self, device: Any = None) -> Any:
        """With arguments that are on `device`, unless they say where they are."""

        def placed(leaf: Any) -> Any:
            if not isinstance(leaf, jax.ShapeDtypeStruct) or leaf.sharding is not None or device is None:
                return leaf
            return leaf.update(sharding=jax.sharding.make_single_device_sharding(device))

        with jax.enable_x64(True):
            return self.function.trace(*jax.tree.map(placed, self.arguments))


def array(dtype: Any, *shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype)


def planned(shape: Shape, budget: int, devices: Sequence[Any]) -> Plan:
    """What `svm.train` would plan for dense float32 rows of this shape. No array is allocated."""
    values = np.broadcast_to(np.float32(0), shape[:2])
    rows = Rows(values, values[:, 0], np.arange(shape.rows, dtype=np.int32))
    signs, schema = np.broadcast_to(np.int8(1), (shape.labels, shape.rows)), Schema(shape.features)
    job = Job(values, rows.index, signs, rows.norms, schema, values.dtype, Stop(1, 1), tuple(devices), budget)
    return plan(budget, job.held_bytes(Space(KERNEL, None, rows)), KERNEL, rows, shape.labels, devices)


def training(shape: Shape, layout: Plan) -> dict[str, Call]:
    """The calls of a fit under `layout`. The first argument of all but the tile is what stays resident."""
    size, schedule, side = layout.size, layout.schedule, layout.engine.side(layout.size)
    held = array(
        np.float32, layout.cached_rows or size, size // (len(layout.devices) if layout.sharded else 1)
    )
    block, values = _block(array(np.float32, side, shape.features)), array(np.float32, side, side)
    calls = {
        "kernel tile": Call(jax.jit(tiles.evaluate), (KERNEL, block, block)),
        "tile write": Call(tiles.write, (held, values, array(np.int64, side), array(np.int64))),
    }
    place = shards.by_columns(layout.devices) if layout.sharded else layout.devices[0]

    def on_matrix(function: Any, *arguments: Any) -> Call:
        return Call(
            programs.jit(function, place), programs.placed(arguments, place) if layout.sharded else arguments
        )

    chunk = programs.advance_arguments(layout.block or size, np.float32, schedule, bool(layout.block))
    check = array(np.float32, len(held), size), array(np.float64, schedule.lanes, len(held))
    return calls | {
        "solver chunk": on_matrix(programs.advance_function(schedule, bool(layout.block)), *chunk),
        "gradient check": on_matrix(programs.times_lanes, *check),
    }


def others(shape: Shape, side: int, hidden: int) -> dict[str, Call]:
    """Sparse and pairwise tiles, prediction, reduction and the stream learner."""
    dense, index = _block(array(np.float32, side, shape.features)), array(np.int32, 64 * side)
    text = replace(dense, values=NonZeros(index, index, array(np.float32, 64 * side), (side, 10 * side)))
    scores, evaluate = array(np.float32, side, shape.labels), jax.jit(tiles.evaluate)
    number = array(np.int32, 128)
    goals = hull.Goal(number, array(bool, 128, 304), number, number, array(np.float32, 128))
    hulls = array(np.float32, 4, 304, 304), array(np.float32, 4, 304), goals
    return {
        "sparse tile": Call(evaluate, (KERNEL, text, text)),
        "pairwise tile": Call(evaluate, (kernels.Laplacian(gamma=1.0), dense, dense)),
        "prediction tile": Call(jax.jit(tiles.add_product), (scores, scores, KERNEL, dense, dense)),
        "hulls by quota": Call(jax.jit(hull.grower(batches.WIDTH, False)), hulls),
        "hulls by epsilon": Call(jax.jit(hull.grower(batches.WIDTH, True)), hulls),
    } | _streaming(shape, hidden)


def _streaming(shape: Shape, hidden: int) -> dict[str, Call]:
    def update(rows: int, **settings: Any) -> Call:
        state = elm.init(jax.random.key(0), shape.features, shape.labels, n_hidden=hidden, **settings)
        layer, ridge, learnt = jax.tree.map(_on, (state._layer, state._ridge, state._learnt))
        labels = array(np.float32, rows, learnt.fit.coef.shape[1] + 1)
        learn = functools.partial(step.learn, settings=state._settings, platform="gpu")
        return Call(jax.jit(learn), (layer, ridge, learnt, array(np.float32, rows, shape.features), labels))

    _, size = next(feeding.pieces(2**20, "gpu"))
    layer, _, learnt, rows, _ = (blocks := update(size)).arguments
    return {
        "stream blocks": blocks,
        "stream row": update(1),
        "stream, forgetting": update(size, forgetting=0.999),
        "stream scores": Call(scoring.forward, (layer, (learnt.fit.coef, learnt.fit.coef), rows)),
    }


def _block(values: Any) -> tiles.Block:
    return tiles.Block(values, array(np.float32, len(values)), array(np.int32, len(values)))


def _on(leaf: Any) -> Any:
    return jax.ShapeDtypeStruct(np.shape(leaf), leaf.dtype)
