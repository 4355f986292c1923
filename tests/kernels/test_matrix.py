import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jaxml import kernels
from tests.oracles import KERNELS, dense, documents, tagged

X, _ = tagged()
Z = tagged(rows=50, seed=1)[0]


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-13)])
def test_values_match_float64_algebra(name, dtype, tolerance):
    kernel, oracle = KERNELS[name]
    for left, right in ((X, None), (X, Z), (sparse.csr_matrix(X), Z), (X, sparse.coo_array(Z))):
        K = np.asarray(kernels.matrix(kernel, left, right, dtype=dtype))
        assert K.dtype == dtype
        expected = oracle(X, X if right is None else Z)
        np.testing.assert_allclose(K, expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("name", ["rbf", "linear", "polynomial", "sigmoid"])
def test_wide_sparse_rows_match_their_dense_copies(name):
    kernel, oracle = KERNELS[name]
    wide, other = documents()[0], documents(rows=50, seed=1)[0]
    for left in (wide, dense(wide)):
        np.testing.assert_allclose(kernels.matrix(kernel, left, other), oracle(wide, other), atol=1e-5)


def test_the_cost_of_sparse_rows_follows_their_non_zeros():
    narrow = documents()[0]
    wide = sparse.csr_array((narrow.data, narrow.indices * 100_000, narrow.indptr), shape=(120, 500_000_000))
    kernel, oracle = KERNELS["polynomial"]
    kernels.matrix(kernel, narrow)
    tracemalloc.start()
    K = kernels.matrix(kernel, wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(K, oracle(narrow, narrow), rtol=1e-5)
    assert peak < 2**24


def test_a_matrix_of_several_tiles_is_whole_and_symmetric():
    many = tagged(rows=2100)[0]
    kernel, oracle = KERNELS["rbf"]
    K = np.asarray(kernels.matrix(kernel, many))
    np.testing.assert_allclose(K, oracle(many, many), atol=1e-6)
    np.testing.assert_allclose(K, K.T, atol=2e-7)
    np.testing.assert_allclose(kernels.matrix(kernel, many, many[::-1]), K[:, ::-1], atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_offset_costs_float32_no_digits(form):
    kernel, oracle = KERNELS["rbf"]
    np.testing.assert_allclose(kernels.matrix(kernel, form(X + 1e4), form(Z + 1e4)), oracle(X, Z), atol=1e-6)


def test_a_row_is_at_distance_zero_from_itself_however_long():
    assert np.all(np.diag(kernels.matrix(kernels.RBF(1.0), 1e3 * X)) == 1)


def test_a_kernel_that_is_nan_at_zero_never_sees_padding():
    def cosine(x, z):
        return x @ z / jnp.sqrt((x @ x) * (z @ z))

    unit = (X + 1) / np.linalg.norm(X + 1, axis=1, keepdims=True)
    np.testing.assert_allclose(kernels.matrix(cosine, X + 1), unit @ unit.T, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gamma_rules_are_scikit_learns_and_read_the_second_matrix(form):
    for rule, gamma in (("scale", 1 / (6 * Z.var())), ("auto", 1 / 6)):
        expected = kernels.matrix(kernels.RBF(gamma), X, Z)
        np.testing.assert_allclose(kernels.matrix(kernels.RBF(rule), form(X), form(Z)), expected, atol=1e-6)


@pytest.mark.parametrize("name", KERNELS)
def test_it_works_under_jit_and_vmap(name):
    kernel, oracle = KERNELS[name]
    batched = jax.jit(jax.vmap(lambda part: kernels.matrix(kernel, part, Z)))(X.reshape(4, 30, 6))
    np.testing.assert_allclose(batched.reshape(120, 50), oracle(X, Z), atol=1e-5, rtol=1e-5)


def test_gamma_can_be_traced_and_differentiated():
    slope = jax.grad(lambda gamma: kernels.matrix(kernels.RBF(gamma), X, Z).sum())(0.3)
    distances = np.square(X[:, None] - Z).sum(axis=2)
    assert slope == pytest.approx(-(distances * np.exp(-0.3 * distances)).sum(), rel=1e-4)
    scaled = jax.jit(kernels.matrix)(kernels.RBF(), X)
    np.testing.assert_allclose(scaled, kernels.matrix(kernels.RBF(), X), atol=1e-5)


def test_tracing_tiles_long_input():
    many, (kernel, oracle) = tagged(rows=2100)[0], KERNELS["rbf"]
    np.testing.assert_allclose(jax.jit(kernels.matrix)(kernel, many), oracle(many, many), atol=1e-5)


def test_concrete_input_works_inside_the_callers_jit():
    kernel, oracle = KERNELS["rbf"]
    np.testing.assert_allclose(
        jax.jit(lambda s: s * kernels.matrix(kernel, X))(2), 2 * oracle(X, X), atol=1e-5
    )


def test_dataframe_columns_are_matched_by_name():
    left, right = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Z, columns=list("abcdef"))
    np.testing.assert_allclose(
        kernels.matrix(kernels.Linear(), left.iloc[:, ::-1], right), X @ Z.T, atol=1e-5
    )


def test_no_rows_give_an_empty_matrix():
    assert kernels.matrix(kernels.RBF(), X[:0], Z).shape == (0, 50)
    assert kernels.matrix(kernels.RBF(), X, Z[:0]).shape == (120, 0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: kernels.RBF(0), "gamma is 0"),
        (lambda: kernels.RBF("wide"), "gamma is 'wide'"),
        (lambda: kernels.Polynomial(degree=2.5), "degree is 2.5"),
        (lambda: kernels.Sigmoid(coef0=np.nan), "coef0 is nan"),
        (lambda: kernels.matrix("rbf", X), r"kernels.RBF\(\)"),
        (lambda: kernels.matrix(kernels.RBF, X), r"kernels.RBF\(\)"),
        (lambda: kernels.matrix(lambda x, z: x * z, X), "return one number"),
        (lambda: kernels.matrix(kernels.ChiSquared(), -X), "0 or more"),
        (lambda: kernels.matrix(kernels.Precomputed(), X), "nothing to compute"),
        (lambda: kernels.matrix(kernels.RBF(), X, Z[:, :2]), "same features"),
        (lambda: kernels.matrix(kernels.Polynomial(gamma=1e20), X), "overflows"),
        (
            lambda: kernels.matrix(kernels.RBF(), np.zeros((3_000_000, 1))),
            "needs at least 36000000000000 bytes",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
