"""The hot functions as they would be handed to CUDA, which needs neither a card nor its libraries."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from bench import hlo, hot
from jaxml.matrices import tiles
from jaxml.matrices.products import Wide
from jaxml.runtime import devices

SHAPE = hot.Shape(30993, 120, 101)


def exported(call):
    with jax.enable_x64(True):
        return jax.export.export(call.function, platforms=["cuda"])(*call.arguments).mlir_module()


def reduced_products(module):
    products = re.findall(r"stablehlo\.(?:dot_general|dot|convolution)\b.*", module)
    return [line for line in products if "[HIGHEST, HIGHEST]" not in line or re.search(r"x(b?f16|f8)", line)]


@functools.cache
def calls():
    whole, blocks = (hot.planned(SHAPE, budget, devices.resolve()) for budget in (2**35, 2**31))
    assert (bool(whole.block), bool(blocks.block)) == (False, True)
    in_blocks = {f"{name} in blocks": call for name, call in hot.training(SHAPE, blocks).items()}
    return hot.training(SHAPE, whole) | in_blocks | hot.others(SHAPE, 4096, 32)


def test_every_product_is_in_full_precision_and_nothing_calls_back_to_the_host():
    modules = {name: exported(call) for name, call in calls().items()}
    for name, module in modules.items():
        assert not reduced_products(module), name
        assert not re.search(r"callback|stablehlo\.(infeed|outfeed|send|recv)", module), name
    for name in ("kernel tile", "gradient check", "prediction tile", "stream blocks", "stream row"):
        assert "stablehlo.dot_general" in modules[name]


@pytest.mark.parametrize(
    ("precision", "dtype"), [(None, np.float32), ("high", np.float32), ("highest", jnp.bfloat16)]
)
def test_a_reduced_precision_product_is_caught(precision, dtype):
    square = hot.Call(jax.jit(lambda x: jnp.matmul(x, x, precision=precision)), (hot.array(dtype, 8, 8),))
    assert reduced_products(exported(square))


@pytest.mark.parametrize("name", ["solver chunk", "solver chunk in blocks"])
def test_only_the_update_has_an_open_trip_count(name):
    program = str(calls()[name].trace().jaxpr)
    assert (program.count("scan[") >= 2, program.count("while[")) == (True, 1)


def test_nothing_is_summed_by_atomics_in_a_sparse_tile_or_in_the_solver():
    for name in ("sparse tile", "solver chunk", "gradient check"):
        assert "scatter-add" not in str(calls()[name].trace().jaxpr), name


def test_a_sparse_tile_takes_no_more_memory_when_the_rows_are_wider():
    def scratch(width):
        rows = sparse.csr_array(
            (np.ones(4000), np.arange(4000) * (width // 4000), np.arange(0, 4001, 40)), (100, width)
        )
        block = tiles.Block(Wide.of(rows.astype(np.float32)), np.ones(100, np.float32), np.arange(100))
        return (
            jax.jit(tiles.evaluate)
            .lower(hot.KERNEL, block, block)
            .compile()
            .memory_analysis()
            .temp_size_in_bytes
        )

    assert scratch(10**7) == scratch(10**4) < 4 * 100 * 10**4


def test_launches_are_counted_through_loops_and_branches():
    def program(x):
        x = jax.lax.fori_loop(0, 5, lambda _, x: jnp.sort(x) * 2, x)
        x = jax.lax.cond(x[0] > 0, jnp.sort, jnp.cumsum, x)
        return jax.lax.while_loop(lambda x: x.sum() < 9, lambda x: x * 2, x)

    body = hlo.launches(jax.jit(program).lower(hot.array(np.float32, 4096)).compile().as_text())
    assert ([loop.trips for loop in body.loops], body.branches) == ([5, None], 1)
    assert body.loops[0].kernels >= 3  # the counter, the sort and the product


@pytest.mark.parametrize(
    ("name", "phases"),
    [
        ("kernel tile", ["kernel_matrix"]),
        ("solver chunk", ["svm_pair_steps"]),
        ("gradient check", ["svm_gradient_sweep"]),
        ("hulls by quota", ["reduction_hulls"]),
        ("ridge factor", ["ridge_factor"]),
        ("stream blocks", ["elm_least_squares", "stream_threshold", "stream_metrics"]),
    ],
)
def test_a_profile_can_name_each_phase(name, phases):
    module = exported(calls()[name])
    assert [phase for phase in phases if phase not in module] == []
