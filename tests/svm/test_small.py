"""Small problems share one set of compiled programs."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

from jaxml import kernels, svm
from jaxml.matrices import products
from jaxml.runtime.backend import THREADED
from jaxml.solvers import lanes, solver

pytestmark = pytest.mark.one_layout


def problem(rows, features, labels, density):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < density)
    return X / np.sqrt(features * density), X @ rng.normal(size=(features, labels)) > 0


@pytest.mark.parametrize(
    "shape", [(385, 129, 3, 1), (1100, 128, 9, 0.1), (60, 2048, 4, 0.01), (1920, 7, 2, 1)]
)
def test_another_small_shape_compiles_nothing_and_is_libsvms_model(shape, compilations):
    svm.train(*problem(40, 3, 2, 1), devices="cpu")
    X, Y = problem(*shape)
    with compilations() as seen:
        model = svm.train(
            X if shape[3] == 1 else sparse.csr_array(X), Y, kernel=kernels.RBF(0.5), devices="cpu"
        )
    assert seen == []
    expected = SVC(gamma=0.5, tol=1e-6).fit(X, Y[:, 0]).decision_function(X)
    np.testing.assert_allclose(svm.decision_function(model, X)[:, 0], expected, atol=5e-3)


def test_a_hard_label_moves_to_the_problems_own_size(monkeypatch):
    sizes, drive = [], lanes.drive
    monkeypatch.setattr(lanes, "drive", lambda K, *rest: sizes.append(len(K)) or drive(K, *rest))
    monkeypatch.setattr(solver, "_PADDED_STEPS", 10)
    X, Y = problem(100, 5, 1, 1)
    model = svm.train(X, Y, kernel=kernels.RBF(0.5), devices="cpu")
    assert sizes == [THREADED.small_rows, 128]
    expected = SVC(gamma=0.5, tol=1e-6).fit(X, Y[:, 0]).decision_function(X)
    np.testing.assert_allclose(svm.decision_function(model, X)[:, 0], expected, atol=5e-3)


def test_a_small_budget_has_no_room_for_padding_or_chunks(monkeypatch):
    monkeypatch.setattr(products.Chunked, "of", None)
    assert svm.train(*problem(1900, 5, 1, 1), memory_budget="24MiB", devices="cpu").report.converged.all()
