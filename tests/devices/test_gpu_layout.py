"""The vmapped layout at its real sizes, against LIBSVM and float64 algebra, on a card if there is one."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

from bench.gpu_stages import generated
from jaxml import elm, kernels, svm
from jaxml.matrices import products
from jaxml.runtime import backend, devices
from jaxml.solvers import lanes, programs, schedule, solver

X, Y, X_TEST, _ = generated(600, 12, 4)
KERNEL = kernels.RBF(gamma=0.5)


@pytest.fixture(autouse=True)
def plans(monkeypatch):
    """Switches the layout on, and lists the plans that are then used."""
    seen, solve = [], solver.Solver.solve
    monkeypatch.setattr(backend.Backend, "forced_layout", backend.VMAPPED)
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
    assert (plans[0].schedule.lanes, plans[0].schedule.working_set, plans[0].block) == (4, 512, 0)


def test_finished_lanes_are_refilled(plans, monkeypatch):
    monkeypatch.setattr(schedule, "VMAPPED", dataclasses.replace(schedule.VMAPPED, lanes=4))
    many = np.hstack([Y, 1 - Y, Y[::-1, :1]])
    assert_libsvm(svm.train(X, many, kernel=KERNEL), X, many, X_TEST)
    assert plans[0].schedule.lanes == 4


@pytest.mark.slow
def test_lanes_narrow_as_labels_finish(monkeypatch):
    monkeypatch.setattr(
        schedule, "VMAPPED", dataclasses.replace(schedule.VMAPPED, working_set=32, calls_per_turn=1)
    )
    rows, labels, test_rows, _ = generated(600, 12, 12)
    seen, advance = [], lanes.advance
    monkeypatch.setattr(
        lanes,
        "advance",
        lambda K, busy, *a, **k: seen.append((len(busy), a[1].lanes)) or advance(K, busy, *a, **k),
    )
    assert_libsvm(svm.train(rows, labels, kernel=KERNEL), rows, labels, test_rows)
    assert {width for _, width in seen} == {16, 8}
    assert all(width == 8 for busy, width in seen if busy <= 8)


@pytest.mark.parametrize(("budget", "count"), [("0.8MiB", 1), ("3.5MiB", 2)])
def test_a_matrix_that_does_not_fit_gives_libsvms_models(plans, monkeypatch, budget, count):
    monkeypatch.setattr(schedule, "VMAPPED", dataclasses.replace(schedule.VMAPPED, working_set=32))
    rows, labels, test_rows, _ = generated(1000, 12, 3)
    assert_libsvm(svm.train(rows, labels, kernel=KERNEL, memory_budget=budget), rows, labels, test_rows)
    assert plans[0].block
    assert plans[0].schedule.lanes == count


def test_sparse_kernels_are_computed_on_the_device_symmetric_and_repeatable(monkeypatch):
    text = sparse.random_array((len(X), 5000), density=0.005, format="csr", rng=0)
    seen, wide = [], products.Wide.of
    monkeypatch.setattr(products.Wide, "of", lambda block: seen.append(block.shape) or wide(block))
    assert_libsvm(svm.train(text, Y, kernel=KERNEL), text, Y, text[:100] * 0.9)
    assert seen
    first, second = (np.asarray(kernels.matrix(KERNEL, text)) for _ in range(2))
    np.testing.assert_array_equal(first, first.T)
    np.testing.assert_array_equal(first, second)


def test_a_polished_reduction_gives_libsvms_models():
    assert_libsvm(
        svm.train(X, Y, kernel=KERNEL, reduction=svm.ExtremePoints(keep=0.2, polish=True)), X, Y, X_TEST
    )


def test_products_keep_every_bit_of_float32():
    """TF32 would be off by about 1e-4 of the largest value."""
    rows = np.random.default_rng(0).standard_normal((256, 256)).astype(np.float32)
    exact = rows.astype(np.float64) @ rows.T
    np.testing.assert_allclose(kernels.matrix(kernels.Linear(), rows), exact, atol=3e-6 * exact.max(), rtol=0)


def test_the_stream_stays_on_the_device_and_is_the_ridge_solution():
    form = sparse.csr_array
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
