"""The GPU's layout against LIBSVM and float64 algebra, on the default device: a card if there is one."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

from bench.gpu_stages import generated
from jaxml import elm, kernels, svm
from jaxml.matrices.products import NonZeros
from jaxml.runtime import devices
from jaxml.solvers import programs, schedule, solver

X, Y, X_TEST, _ = generated(600, 12, 4)
KERNEL = kernels.RBF(gamma=0.5)


@pytest.fixture(autouse=True)
def plans(monkeypatch):
    """Switches the layout on, and lists the plans that are then used."""
    seen, solve = [], solver.Solver.solve
    monkeypatch.setattr(devices, "on_host", lambda _: False)
    monkeypatch.setattr(
        solver.Solver, "solve", lambda self, *rest: seen.append(self.plan) or solve(self, *rest)
    )
    return seen


def assert_libsvm(model, X, Y, X_test, atol=3e-3):
    expected = [SVC(gamma=KERNEL.gamma, tol=1e-6).fit(X, y).decision_function(X_test) for y in Y.T]
    assert model.report.converged.all()
    np.testing.assert_allclose(svm.decision_function(model, X_test), np.transpose(expected), atol=atol)


@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-3), ("float64", 1e-6)])
def test_lanes_over_a_dense_resident_matrix_give_libsvms_models(plans, dtype, tol):
    assert_libsvm(svm.train(X, Y, kernel=KERNEL, dtype=dtype, tol=tol), X, Y, X_TEST, max(3 * tol, 1e-4))
    assert (plans[0].schedule.lanes, plans[0].schedule.fixed_trips, plans[0].block) == (4, True, 0)


def test_finished_lanes_are_refilled(plans, monkeypatch):
    monkeypatch.setattr(schedule, "GPU", dataclasses.replace(schedule.GPU, lanes=4))
    many = np.hstack([Y, 1 - Y, Y[::-1, :1]])
    assert_libsvm(svm.train(X, many, kernel=KERNEL), X, many, X_TEST)
    assert plans[0].schedule.lanes == 4


@pytest.mark.parametrize(("budget", "lanes"), [("0.6MiB", 1), ("1.7MiB", 4)])
def test_a_matrix_that_does_not_fit_gives_libsvms_models(plans, monkeypatch, budget, lanes):
    monkeypatch.setattr(schedule, "GPU", dataclasses.replace(schedule.GPU, working_set=32))
    assert_libsvm(svm.train(X, Y[:, :3], kernel=KERNEL, memory_budget=budget), X, Y[:, :3], X_TEST)
    assert plans[0].block
    assert plans[0].schedule.lanes == lanes


def test_sparse_kernels_are_computed_on_the_device(monkeypatch):
    text = sparse.random_array((len(X), 5000), density=0.002, format="csr", rng=0)
    seen, dense = [], NonZeros.dense
    monkeypatch.setattr(NonZeros, "dense", lambda self: seen.append(self.shape) or dense(self))
    assert_libsvm(svm.train(text, Y, kernel=KERNEL), text, Y, text[:100] * 0.9)
    assert seen


def test_a_polished_reduction_gives_libsvms_models():
    assert_libsvm(
        svm.train(X, Y, kernel=KERNEL, reduction=svm.ExtremePoints(keep=0.2, polish=True)), X, Y, X_TEST
    )


def test_products_keep_every_bit_of_float32():
    """TF32 would be off by about 1e-4 of the largest value."""
    rows = np.random.default_rng(0).standard_normal((256, 256)).astype(np.float32)
    exact = rows.astype(np.float64) @ rows.T
    np.testing.assert_allclose(kernels.matrix(kernels.Linear(), rows), exact, atol=3e-6 * exact.max(), rtol=0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_stream_stays_on_the_device_and_is_the_ridge_solution(form):
    rows, labels, _, _ = generated(3400, 12, 4)
    state = elm.train(form(rows[1:]), labels[1:], n_hidden=40, input_scale=1.0)
    state = elm.update(state, form(rows[:1]), labels[:1])
    H = elm.hidden(state, rows).astype(np.float64)
    coef = np.linalg.solve(H.T @ H + state.ridge * np.eye(40), H.T @ (2.0 * labels - 1))
    np.testing.assert_allclose(elm.decision_function(state, form(rows)), H @ coef, atol=2e-4)
    assert all(leaf.devices() == set(devices.resolve()) for leaf in jax.tree.leaves(state))


def test_a_chunk_runs_without_a_transfer(monkeypatch):
    chunks, compiled = [], programs.advance

    def guarded(advance, K, *arguments):
        assert isinstance(K, jax.Array)
        with jax.transfer_guard("disallow"):
            chunks.append(advance(K, *arguments))
        return chunks[-1]

    monkeypatch.setattr(programs, "advance", lambda *key: functools.partial(guarded, compiled(*key)))
    assert svm.train(X, Y, kernel=KERNEL).report.converged.all()
    assert chunks
