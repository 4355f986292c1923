from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxml import kernels, svm
from jaxml.matrices.rows import Rows
from jaxml.runtime import devices, threads
from jaxml.solvers import schedule, sweeps
from jaxml.solvers.plan import plan
from tests.oracles import tagged


@pytest.mark.parametrize("layout", [schedule.CPU, replace(schedule.GPU, lanes=16)])
@pytest.mark.parametrize("counts", [[0], [1, 0, 8, 9], [3000] * 15 + [5]])
def test_a_sweep_gives_each_label_its_own_product(layout, counts):
    rng = np.random.default_rng(0)
    K = rng.random((3000, 40), np.float32)
    weights = [(rng.permutation(3000)[:count], rng.normal(size=count)) for count in counts]
    with threads.scope(jax.devices()[0]):
        products = sweeps.products(jax.device_put(K), weights, layout)
    np.testing.assert_allclose(products, [values @ K[rows] for rows, values in weights], rtol=0, atol=1e-11)


def test_labels_share_sweeps_and_end_as_they_do_alone(monkeypatch):
    X, Y = tagged(rows=300)
    Y, sizes, products = np.hstack([np.roll(Y, shift, axis=0) for shift in range(7)]), [], sweeps.products
    monkeypatch.setattr(
        sweeps, "products", lambda K, each, layout: sizes.append(len(each)) or products(K, each, layout)
    )
    monkeypatch.setattr(devices, "seats", tuple)  # one thread for all labels
    shared = svm.train(X, Y, devices="cpu")
    assert sum(sizes) == Y.shape[1]
    assert max(sizes) == schedule.CPU.sweep_labels

    sizes.clear()
    monkeypatch.setattr(schedule, "CPU", replace(schedule.CPU, visits=1))
    alone = svm.train(X, Y, devices="cpu")
    assert max(sizes) == 1
    np.testing.assert_array_equal(svm.decision_function(shared, X), svm.decision_function(alone, X))


@pytest.mark.parametrize("budget", [700 << 20, 4 << 30])
def test_one_label_sets_no_memory_aside_for_others_to_wait_in(monkeypatch, budget):
    rows = Rows(np.zeros((20_000, 6), np.float32), np.zeros(20_000, np.float32), np.arange(20_000))
    monkeypatch.setattr(devices, "seats", tuple)

    def planned(labels):
        return plan(budget, 0, kernels.RBF(1.0), rows, labels, jax.devices("cpu")[:1])

    one = planned(1)
    assert planned(100).schedule.sweep_labels > 1
    monkeypatch.setattr(schedule, "CPU", replace(schedule.CPU, visits=1))
    assert (one.bytes, one.cached_rows) == (planned(1).bytes, planned(1).cached_rows)
