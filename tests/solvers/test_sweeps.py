from dataclasses import replace

import jax
import numpy as np
import pytest

from jaxml import kernels, svm
from jaxml.matrices.matrix import KernelMatrix
from jaxml.runtime import limits, threads
from jaxml.runtime.backend import Backend
from jaxml.solvers import schedule, sweeps
from jaxml.solvers.plan import plan
from tests.oracles import tagged


@pytest.mark.parametrize("counts", [[0], [1, 0, 8, 9], [3000] * 15 + [5]])
def test_a_sweep_gives_each_label_its_own_product(counts):
    rng = np.random.default_rng(0)
    K = rng.random((3000, 40), np.float32)
    weights = [(rng.permutation(3000)[:count], rng.normal(size=count)) for count in counts]
    with threads.scope(jax.devices()[0]):
        products = sweeps.products(jax.device_put(K), weights, schedule.of(Backend.of().layout))
    np.testing.assert_allclose(products, [values @ K[rows] for rows, values in weights], rtol=0, atol=1e-11)


@pytest.mark.one_layout
def test_labels_share_sweeps_and_end_as_they_do_alone(monkeypatch):
    X, Y = tagged(rows=300)
    Y, sizes, products = np.hstack([np.roll(Y, shift, axis=0) for shift in range(7)]), [], sweeps.products
    monkeypatch.setattr(
        sweeps, "products", lambda K, each, layout: sizes.append(len(each)) or products(K, each, layout)
    )
    monkeypatch.setattr(limits, "cores", lambda: 1)  # one thread for all labels
    shared = svm.train(X, Y, devices="cpu")
    assert sum(sizes) == Y.shape[1]
    assert max(sizes) == schedule.THREADED.sweep_labels

    sizes.clear()
    monkeypatch.setattr(schedule, "THREADED", replace(schedule.THREADED, turns_per_check=1))
    alone = svm.train(X, Y, devices="cpu")
    assert max(sizes) == 1
    np.testing.assert_array_equal(svm.decision_function(shared, X), svm.decision_function(alone, X))


@pytest.mark.one_layout
@pytest.mark.parametrize("budget", [700 << 20, 4 << 30])
def test_one_label_sets_no_memory_aside_for_others_to_wait_in(monkeypatch, budget):
    X = np.zeros((20_000, 6), np.float32)
    monkeypatch.setattr(limits, "cores", lambda: 1)

    def planned(labels):
        return plan(KernelMatrix.of(kernels.RBF(1.0), X, X.dtype, Backend.of("cpu", budget)), labels, 0)

    one = planned(1)
    assert planned(100).schedule.sweep_labels > 1
    monkeypatch.setattr(schedule, "THREADED", replace(schedule.THREADED, turns_per_check=1))
    assert (one.bytes, one.cached_rows) == (planned(1).bytes, planned(1).cached_rows)
