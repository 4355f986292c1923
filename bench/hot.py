"""The functions that an accelerator spends its time in, with the shapes that a problem gives them."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np

from jaxml import elm, kernels, ridge, svm
from jaxml.elm import pieces, step
from jaxml.kernels.centring import Centring
from jaxml.kernels.rows import Rows
from jaxml.matrices import stored, tiles
from jaxml.matrices.matrix import KernelMatrix
from jaxml.matrices.products import CSR, Wide
from jaxml.reduction import batches, hull
from jaxml.runtime import buffers
from jaxml.runtime.backend import VMAPPED, Backend
from jaxml.solvers import cholesky, linear_batches, programs
from jaxml.solvers.plan import SolverPlan, plan
from jaxml.svm.labels import held_bytes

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


def planned(shape: Shape, budget: int, devices: Sequence[Any]) -> SolverPlan:
    """What `svm.train` would plan for dense float32 rows of this shape. No array is allocated."""
    values = np.broadcast_to(np.float32(0), shape[:2])
    rows = Rows(values, values[:, 0], np.arange(shape.rows, dtype=np.int32))
    centring, backend = (
        Centring("float32", shape.features),
        Backend(tuple(devices), tuple(devices), budget, VMAPPED),
    )
    matrix = KernelMatrix(KERNEL, centring, rows, backend)
    return plan(matrix, shape.labels, held_bytes(matrix, shape.labels))


def training(shape: Shape, layout: SolverPlan) -> dict[str, Call]:
    """The calls of a fit under `layout`. The first argument of all but the tile is what stays resident."""
    size, schedule, side = layout.size, layout.schedule, layout.matrix.side(layout.size)
    devices, height, index = layout.matrix.backend.devices, layout.cached_rows or size, array(np.int64)
    held = array(np.float32, height, size // (len(devices) if layout.sharded else 1))
    block, values = _block(array(np.float32, side, shape.features)), array(np.float32, side, side)
    write = Call(buffers.write_mirrored, (held, values, index, index, index))
    if layout.sharded or layout.block:
        write = Call(buffers.write, (held, values, array(np.int64, side), index))
    place = stored.by_columns(devices) if layout.sharded else devices[0]

    def on_matrix(function: Any, arguments: tuple[Any, ...]) -> Call:
        jitted = programs.jit(function, schedule, place) if layout.sharded else jax.jit(function)
        return Call(jitted, programs.placed(arguments, place))

    chunk = programs.advance_arguments(layout.block or size, np.float32, schedule, bool(layout.block))
    return {
        "kernel tile": Call(jax.jit(tiles.evaluate), (KERNEL, block, block)),
        "tile write": write,
        "solver chunk": on_matrix(programs.advance_function(schedule, bool(layout.block)), chunk),
        "gradient check": on_matrix(
            schedule.add_passes, programs.sweep_arguments((height, size), np.float32, schedule)
        ),
    }


def update(layout: SolverPlan) -> Call:
    """A round's update of every lane's gradient, apart from the rest of the round."""
    size, lanes, slots = layout.size, layout.schedule.lanes, layout.schedule.working_set
    changes = array(np.int32, lanes, slots), array(np.float64, lanes, slots), array(np.int32, lanes)
    function = jax.vmap(layout.schedule.add_rows, in_axes=(None, 0, 0, 0, 0))
    return Call(jax.jit(function), (array(np.float32, size, size), array(np.float64, lanes, size), *changes))


def others(shape: Shape, side: int, hidden: int) -> dict[str, Call]:
    """Sparse and pairwise tiles, prediction, reduction, and the other learners."""
    dense, index = _block(array(np.float32, side, shape.features)), array(np.int32, 64 * side)
    text = replace(
        dense,
        values=Wide(
            CSR(array(np.float32, 64 * side), index, array(np.int32, side + 1)), array(np.int32, 10 * side)
        ),
    )
    scores, evaluate = array(np.float32, side, shape.labels), jax.jit(tiles.evaluate)
    number = array(np.int32, 128)
    goals = hull.HullProblem(number, array(bool, 128, 304), number, number, array(np.float32, 128))
    hulls = array(np.float32, 4, 304, 304), array(np.float32, 4, 304), goals
    return (
        {
            "sparse tile": Call(evaluate, (KERNEL, text, text)),
            "pairwise tile": Call(evaluate, (kernels.Laplacian(gamma=1.0), dense, dense)),
            "prediction tile": Call(jax.jit(tiles.add_product), (scores, scores, KERNEL, dense, dense)),
            "hulls by quota": Call(jax.jit(hull.grower(batches.WIDTH, False)), hulls),
            "hulls by epsilon": Call(jax.jit(hull.grower(batches.WIDTH, True)), hulls),
        }
        | _streaming(shape, hidden)
        | _ridge(side)
        | _linear()
        | _differentiated(shape._replace(rows=side))
    )


def _ridge(side: int) -> dict[str, Call]:
    tile = array(np.float32, side // 2, side // 2)
    return {
        "ridge product": Call(jax.jit(cholesky.product), (tile, tile)),
        "ridge factor": Call(cholesky._inverse_factor, (tile, tile, array(np.float32, side // 2))),
    }


def _linear() -> dict[str, Call]:
    rows, labels, entries = VMAPPED.linear_rows, 128, 16384
    by_label, by_cell, index = (
        array(np.float32, labels),
        array(np.float32, rows, labels),
        array(np.int32, entries),
    )
    cells = array(np.int32, 4096), index, index, array(np.float32, entries)
    visits = array(np.int8, rows, labels), by_cell, array(np.float32, rows)
    arguments = array(np.float32, 65536, labels), (by_label,) * 3, cells, visits, array(np.float32)
    return {"linear batch": Call(linear_batches.steps, arguments)}


def _differentiated(shape: Shape) -> dict[str, Call]:
    """The gradient of each learner's scores by its rows."""
    learners = {
        "svm": functools.partial(svm.train, kernel=KERNEL),
        "ridge": functools.partial(ridge.train, kernel=KERNEL, alpha=0.3, landmarks=None),
        "elm": functools.partial(elm.train, n_hidden=256),
    }

    def total(train: Any, X: Any, Y: Any) -> Any:
        with mock.patch.object(Backend, "forced_layout", VMAPPED):
            return svm.decision_function(train(X, Y), X).sum()

    arguments = array(np.float32, shape.rows, shape.features), array(np.int8, shape.rows, shape.labels)
    return {
        f"{name} gradient": Call(jax.jit(jax.grad(functools.partial(total, train))), arguments)
        for name, train in learners.items()
    }


def _streaming(shape: Shape, hidden: int) -> dict[str, Call]:
    def update(rows: int, **settings: Any) -> Call:
        state = elm.init(jax.random.key(0), shape.features, shape.labels, n_hidden=hidden, **settings)
        layer, ridge, learnt = jax.tree.map(_on, (state._layer, state._ridge, state._learnt))
        labels = array(np.float32, rows, learnt.regression.coef.shape[1] + 1)

        def learn(layer: Any, ridge: Any, learnt: Any, rows: Any, labels: Any) -> Any:
            return step.learn(ridge, learnt, layer.activate(rows), labels, state._settings, VMAPPED)

        return Call(jax.jit(learn), (layer, ridge, learnt, array(np.float32, rows, shape.features), labels))

    size = VMAPPED.stream_pieces[-1]
    layer, _, learnt, rows, _ = (blocks := update(size)).arguments
    return {
        "stream blocks": blocks,
        "stream row": update(1),
        "stream, forgetting": update(size, forgetting=0.999),
        "stream scores": Call(pieces.compiled_outputs, (layer, learnt.regression, rows)),
    }


def _block(values: Any) -> tiles.Block:
    return tiles.Block(values, array(np.float32, len(values)), array(np.int32, len(values)))


def _on(leaf: Any) -> Any:
    return jax.ShapeDtypeStruct(np.shape(leaf), leaf.dtype)
