import gc
import re
import tracemalloc

import jax
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from jaxml import kernels, svm
from jaxml.matrices.matrix import KernelMatrix
from jaxml.matrices.stored import RowCache
from jaxml.runtime import memory
from jaxml.runtime.backend import Backend
from tests.oracles import KERNELS, documents, libsvm_scores, tagged

X, Y = tagged(rows=2000)
# These watch the host. `make gpu-compile` holds the vmapped layout to its plan.
on_host = pytest.mark.one_layout


def peak_bytes(call):
    """The most that the host holds at once, which on a CPU includes the matrix, the cache and the blocks."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "name",
    [
        "rbf",
        pytest.param("sparse", marks=[pytest.mark.one_layout, pytest.mark.slow]),
        *(pytest.param(name, marks=pytest.mark.one_layout) for name in ("laplacian", "precomputed")),
    ],
)
def test_rows_on_demand_give_the_model_of_the_whole_matrix(name):
    rows, labels = documents(rows=2000) if name == "sparse" else (X, Y)
    kernel, oracle = KERNELS.get(name, KERNELS["rbf"])
    if name == "precomputed":
        kernel, rows = kernels.Precomputed(), oracle(X, X)
    weights, labels = (
        np.arange(2000) % 11 / 5,
        np.where(np.arange(2000)[:, None] % 7 == [0, 1, 2], np.nan, labels),
    )
    options = {"kernel": kernel, "sample_weight": weights, "dtype": "float64", "tol": 1e-6}
    whole, tiled = (
        svm.train(rows, labels, **options),
        svm.train(rows, labels, memory_budget="12MiB", **options),
    )
    assert tiled.report.converged.all()
    np.testing.assert_allclose(tiled.report.objective, whole.report.objective, rtol=1e-9)
    np.testing.assert_allclose(
        svm.decision_function(tiled, rows), svm.decision_function(whole, rows), atol=2e-5
    )


@pytest.mark.slow
@on_host
def test_training_stays_within_a_budget_far_below_the_matrix():
    assert (
        peak_bytes(lambda: svm.train(X, Y, memory_budget="4MiB"))
        < 4 * 2**20
        < peak_bytes(lambda: svm.train(X, Y))
    )
    scores = svm.decision_function(svm.train(X, Y, memory_budget="4MiB"), X)
    np.testing.assert_allclose(scores, libsvm_scores(X, Y, X), atol=1e-2)


@on_host
@pytest.mark.parametrize(
    "fit",
    [
        lambda: svm.train(X, Y),
        lambda: svm.train(X, Y, memory_budget="12MiB"),
        lambda: svm.tune(X, Y, C=[1.0], gamma=[0.1]),
        lambda: svm.solve_dual(np.eye(1000), np.ones(1000), -1, 1),
    ],
    ids=["whole", "blocks", "tune", "dual"],
)
def test_the_matrix_is_freed_by_the_time_that_a_fit_returns(fit):
    fit()
    gc.disable()  # a chance collection would hide the fault
    tracemalloc.start()
    try:
        fit()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < peak / 10


@on_host
def test_tuning_has_one_matrix_at_a_time_when_two_do_not_fit():
    rows = np.random.default_rng(0).normal(size=(1500, 8))
    labels, options = rows[:, :2] > 0, {"C": [1.0], "gamma": [0.05, 5.0], "memory_budget": "15MiB"}
    assert 4 * 1500**2 < peak_bytes(lambda: svm.tune(rows, labels, **options)) < 15 * 2**20


@on_host
def test_the_default_budget_follows_the_free_memory(monkeypatch):
    monkeypatch.setattr(memory, "free", lambda device: 5 * 2**20)
    assert peak_bytes(lambda: svm.train(X, Y[:, :1], C=0.1)) < 5 * 2**20
    assert peak_bytes(lambda: svm.train(X, Y[:, :1], C=0.1, memory_budget="1TiB")) < 5 * 2**20


@pytest.mark.one_layout
def test_a_budget_that_cannot_work_is_refused_at_once_with_one_that_does(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Backend, "zeros")
        with pytest.raises(ValueError, match="memory_budget") as refusal:
            svm.train(X, Y, memory_budget=1000)
    needed = int(re.search(r"needs at least (\d+) bytes", str(refusal.value))[1])
    assert needed < 2 * 2**20
    assert svm.train(X, Y[:, :1], C=0.1, memory_budget=needed).report.converged.all()


def test_the_cache_serves_rows_that_it_holds(monkeypatch):
    asked, computed, sweep, fill = [], [], RowCache.sweep, KernelMatrix.fill
    monkeypatch.setattr(RowCache, "sweep", lambda c, rows: asked.append((rows > 0).sum()) or sweep(c, rows))
    monkeypatch.setattr(
        KernelMatrix,
        "fill",
        lambda m, out, slots, rows: computed.append(len(rows)) or fill(m, out, slots, rows),
    )
    svm.train(X, Y, memory_budget="15MiB")
    assert 0 < sum(computed) < 0.7 * sum(asked)


def test_limits_apply_without_the_whole_matrix_too():
    with pytest.warns(ConvergenceWarning, match="max_steps=50"):
        assert svm.train(X, Y, memory_budget="4MiB", max_steps=50).report.steps.tolist() == [50] * 3
    with pytest.warns(ConvergenceWarning, match="precision limit"):
        svm.train(X, Y[:, :1], memory_budget="4MiB", tol=1e-14)


@pytest.mark.slow
@on_host
def test_many_rows_are_predicted_in_tiles():
    model, many = svm.train(X, Y), tagged(rows=100_000)[0]
    scores = svm.decision_function(model, many, memory_budget="8MiB")
    np.testing.assert_allclose(scores[::997], svm.decision_function(model, many[::997]), atol=1e-4)
    assert peak_bytes(lambda: svm.decision_function(model, many, memory_budget="8MiB")) < 8 * 2**20
    with pytest.raises(ValueError, match=r"Prediction needs at least \d+ bytes"):
        svm.predict(model, many, memory_budget=1000)


@pytest.mark.parametrize("free", [12 * 2**20, 1000])
def test_a_device_with_less_room_than_it_said_goes_on_in_parts(monkeypatch, free):
    zeros, sizes = Backend.zeros, []

    def crowded(self, shape, dtype):
        sizes.append(4 * shape[0] * shape[1])
        if sizes[-1] > free:
            raise (ValueError if len(sizes) % 2 else jax.errors.JaxRuntimeError)(
                "RESOURCE_EXHAUSTED: Out of memory while trying to allocate"
            )
        return zeros(self, shape, dtype)

    monkeypatch.setattr(Backend, "zeros", crowded)
    if free == 1000:
        with pytest.raises(MemoryError, match="Stop other programs"):
            svm.train(X, Y[:, :1])
        return
    model = svm.train(X, Y[:, :1])
    assert sizes[0] > free
    np.testing.assert_allclose(svm.decision_function(model, X), libsvm_scores(X, Y[:, :1], X), atol=1e-2)
