import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxml.runtime import compiled
from jaxml.solvers import dual, keys, programs, reads, schedule

pytestmark = pytest.mark.one_layout


@pytest.mark.parametrize("shift", [-10, 0, 10])
def test_the_largest_key_is_the_largest_eligible_value(shift):
    rng = np.random.default_rng(0)
    values, eligible = rng.permutation(100) / 20 + shift, rng.random(100) < 0.5
    best = keys.pack(jnp.asarray(values), eligible, jnp.arange(100), 100).max()
    assert keys.position(best, 100) == np.where(eligible, values, -np.inf).argmax()
    assert keys.value(best) == pytest.approx(values[eligible].max(), rel=2e-5)


def test_the_compensated_product_is_closer_than_a_running_float32_sum():
    rng = np.random.default_rng(0)
    K = rng.uniform(0.9, 1, (20_001, 8)).astype(np.float32)
    coef = np.repeat(np.float32([100, -100]), [10_000, 10_001])  # sorted by class, so partial sums are huge
    exact = np.array([math.fsum(column) for column in K.T.astype(np.float64) * coef])
    running = np.cumsum(K * coef[:, None], axis=0)[-1]
    assert np.abs(jax.jit(reads.times)(K, coef) - exact).max() < np.abs(running - exact).max() / 20


@pytest.mark.parametrize("laid_out", [schedule.THREADED, schedule.VMAPPED])
@pytest.mark.parametrize("count", [130, 512, 1000, 4737])
def test_the_entering_rows_are_the_worst_of_each_interleaved_group(laid_out, count):
    rng, groups = np.random.default_rng(count), laid_out.working_set // 4
    coef, gradient = np.float32([rng.choice([0, 0.5, 1], count), rng.permutation(count) / 8])
    level, box = gradient.mean(), (np.zeros(count), np.ones(count))
    rows, distances = dual.worst_rows(coef, gradient, level, box, laid_out)
    wishes = np.where(coef < 1, level - gradient, -np.inf), np.where(coef > 0, gradient - level, -np.inf)
    for wish, chosen, distance in zip(wishes, np.reshape(rows, (2, groups)), distances, strict=True):
        best = np.array([wish[group::groups].max() for group in range(groups)])
        np.testing.assert_array_equal(wish[chosen][best > -np.inf], best[best > -np.inf])
        assert distance == pytest.approx(wish.max(), rel=1e-4)


@pytest.mark.parametrize("count", [0, 1, 8, 13, 32])
def test_adding_rows_is_a_product_with_the_weights_before_the_count(count):
    rng = np.random.default_rng(0)
    K, rows, weights = rng.random((50, 70)), rng.permutation(50)[:32], rng.normal(size=32)
    weights[count:] = 0
    total = jax.jit(reads.add_rows)(K, np.ones(70), rows, weights, count)
    np.testing.assert_allclose(total, 1 + weights @ K[rows], atol=1e-5)


@pytest.mark.parametrize("own_matrix", [False, True])
@pytest.mark.parametrize("counts", [[0, 0, 0], [0, 17, 1], [320, 320, 5]])
def test_lanes_add_their_own_rows_and_read_no_pass_without_a_change(counts, own_matrix):
    rng = np.random.default_rng(0)
    K, rows = rng.random((3, 400, 70), np.float32), np.array([rng.permutation(399)[:320] for _ in counts])
    weights = rng.normal(size=(3, 320)) * (np.arange(320) < np.c_[counts])
    expected = [
        1 + w @ K[lane * own_matrix, r] for lane, (r, w) in enumerate(zip(rows, weights, strict=True))
    ]
    for lane, count in enumerate(counts):
        rows[lane, count + -count % reads.ROWS_PER_WIDE_PASS :] = 399
    K[:, 399] = np.nan
    add = jax.jit(jax.vmap(reads.add_rows_in_lanes, in_axes=(0 if own_matrix else None, None, 0, 0, 0)))
    totals = add(K if own_matrix else K[0], np.ones(70), rows, weights, np.array(counts))
    np.testing.assert_allclose(totals, expected, atol=1e-4)


def test_a_lane_that_overflows_leaves_the_others_alone():
    K, rows, weights = np.ones((2, 16, 4), np.float32), np.arange(16), np.ones(16)
    K[1, 3, 0] = np.inf
    totals = jax.jit(jax.vmap(reads.add_rows_in_lanes, (0, None, None, None, None)))(
        K, np.zeros(4), rows, weights, 16
    )
    np.testing.assert_array_equal(totals[0], 16)
    assert not np.isfinite(totals[1, 0])


@pytest.mark.parametrize("size", [1936, 8192])
def test_on_a_cpu_each_program_is_one_kernel_that_reads_the_matrix_in_place(size):
    cpu, dtype = jax.devices("cpu")[0], np.dtype(np.float32)
    for program in (
        programs.advance(size, dtype, schedule.THREADED, cpu, False),
        programs.sweep((size, size), dtype, schedule.THREADED, cpu),
    ):
        entry = program.as_text().split("\nENTRY")[1]
        assert (entry.count(" call("), entry.count(" while("), entry.count(" fusion(")) == (1, 0, 0)
        assert program.memory_analysis().temp_size_in_bytes < size**2 / 10


def test_a_fused_kernel_may_turn_out_to_ignore_an_argument():
    def add(K, rows, count):  # with one row in K, XLA sees that `rows` is not needed
        return jax.lax.fori_loop(0, count, lambda turn, total: total + K[rows[turn]], jnp.zeros(4000))

    total = jax.jit(compiled.fused(add))(np.ones((1, 4000), np.float32), np.zeros(9, np.int32), 3)
    np.testing.assert_array_equal(total, 3)


@pytest.mark.parametrize("laid_out", [schedule.THREADED, schedule.VMAPPED])
def test_a_row_that_is_twice_in_the_set_gets_its_first_value(laid_out):
    rows, repeated = jnp.array([3, 1, 3, 0, 1]), jnp.array([False, False, True, False, True])
    written = laid_out.write(jnp.zeros(5), rows, jnp.arange(1.0, 6), repeated)
    np.testing.assert_array_equal(written, [4, 2, 0, 1, 0])
