import copy
import tracemalloc

import jax
import numpy as np
import pytest
from scipy import sparse

from jaxml import kernels, svm
from jaxml.matrices.products import CSR, HostSparse, ordered_product
from jaxml.runtime.backend import Backend
from tests.oracles import KERNELS, dense, libsvm_scores


def words(lengths, features=200, seed=0):
    """Rows with these numbers of non-zeros, too narrow for SciPy's product to be chosen."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(len(lengths), features)) / 4
    return sparse.csr_array(values * rng.permuted(np.arange(features) < np.c_[lengths], axis=1))


@pytest.mark.parametrize("name", ["rbf", "linear", "polynomial", "sigmoid"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_skipping_zeros_gives_the_dense_values_for_rows_of_every_length(name, dtype, tolerance):
    kernel, oracle = KERNELS[name]
    thin, thick = words([0, 0, *range(40), 200, 0]), words([150] * 20, seed=1)
    assert HostSparse.pays(thin)
    assert not HostSparse.pays(thick)
    for left, right in ((thin, thin), (thin, thick), (thick, thin), (dense(thin), thin), (thin[:2], thin)):
        K = kernels.matrix(kernel, left, right, dtype=dtype)
        np.testing.assert_allclose(K, oracle(left, right), atol=tolerance, rtol=tolerance)


def test_a_block_of_long_rows_among_short_ones_loses_no_non_zero():
    kernel, oracle = KERNELS["rbf"]
    rows = words([90] * 750 + [1] * 1400)
    assert HostSparse.pays(rows)
    K = np.asarray(kernels.matrix(kernel, rows))
    np.testing.assert_allclose(K, oracle(rows, rows), atol=1e-5)
    top = np.asarray(kernels.matrix(kernel, rows[:1300], rows))
    np.testing.assert_allclose(top, oracle(rows[:1300], rows), atol=1e-5)
    others = ~np.eye(*top.shape, dtype=bool)  # only K knows which rows are the same, and makes those exact
    np.testing.assert_allclose(top[others], K[:1300][others], atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-5), pytest.param("float64", 1e-12, marks=pytest.mark.slow)]
)
def test_very_wide_rows_give_the_dense_values_and_equal_rows_round_alike(dtype, tolerance):
    rng, (kernel, oracle) = np.random.default_rng(0), KERNELS["linear"]
    columns = rng.zipf(1.2, 1100 * 30) % 50_000  # a few common terms, and thousands of rare ones
    rows = sparse.csr_array((rng.random(len(columns)) / 8, (np.arange(1100).repeat(30), columns)))
    rows = sparse.vstack([rows, rows[:3], rows[:1] * 0], format="csr")
    K = np.asarray(kernels.matrix(kernel, rows, dtype=dtype))
    np.testing.assert_allclose(K, oracle(rows, rows), atol=tolerance)
    np.testing.assert_array_equal(K[:3], K[1100:1103])
    for count in (5, 40):
        top = kernels.matrix(kernel, rows[:count], rows, dtype=dtype)
        np.testing.assert_allclose(top, K[:count], atol=tolerance)


@pytest.mark.parametrize("form", [sparse.csr_array, dense])
@pytest.mark.one_layout
def test_a_lone_row_scores_as_libsvm_does_when_labels_share_few_support_vectors(form):
    rows = words([12] * 300)
    Y = np.eye(100, dtype=int).repeat(3, axis=0)[:, :30]
    model = svm.train(form(rows), Y, kernel=kernels.Linear(), C=0.1, tol=1e-5)
    assert np.count_nonzero(model.dual_coef) < 0.2 * model.dual_coef.size
    expected = libsvm_scores(dense(rows), Y, dense(rows)[:3], kernel="linear", C=0.1)
    for row in range(3):
        scores = svm.decision_function(model, form(rows[[row]]))
        assert scores.dtype == np.float32
        np.testing.assert_allclose(scores, expected[[row]], atol=1e-4)


@pytest.mark.parametrize(("height", "width"), [(300, 300), (112, 400), (520, 96)])
def test_mirrored_tiles_of_any_shape_rebuild_a_symmetric_matrix(height, width):
    values = np.random.default_rng(0).random((1200, 1200))
    values += values.T
    matrix = Backend.of().zeros((650, 650), values.dtype)
    for top in range(0, 650, height):
        for left in range(0, min(top + height, 650), width):
            with jax.enable_x64(True):
                matrix.write_mirrored(values[top : top + height, left : left + width], top, left, 650)
    np.testing.assert_array_equal(matrix.values, values[:650, :650])


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize("budget", [3_000_000, 4_600_000, 5_500_000])
def test_prediction_from_sparse_support_vectors_stays_within_its_budget(wordy_model, count, budget):
    rows = words([130] * count, features=600, seed=1)
    expected = svm.decision_function(copy.deepcopy(wordy_model), rows, memory_budget=budget)  # compiles
    fresh = copy.deepcopy(wordy_model)
    tracemalloc.start()
    scores = svm.decision_function(fresh, rows, memory_budget=budget)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(scores, expected)
    assert peak < budget


@pytest.fixture(scope="module")
def wordy_model():
    labels = np.random.default_rng(0).random((1500, 3)) < 0.5
    return svm.train(words([130] * 1500, features=600), labels)


@pytest.mark.one_layout
@pytest.mark.parametrize("lengths", [[0] * 6, [1] * 6, [0, 199, 0, 3, 8, 9], [200] * 6, [200]], ids=str)
def test_the_ordered_product_is_scipys_however_uneven_the_rows(lengths):
    rows, weights = words(lengths).astype(np.float32), np.random.default_rng(0).random((200, 5), np.float32)
    np.testing.assert_allclose(ordered_product(CSR.of(rows, room=8), weights), rows @ weights, rtol=1e-5)
