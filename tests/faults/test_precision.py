"""Badly scaled tables give float64's answer, or a warning."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import jaxml
from bench.stress import scaling
from jaxml import datasets, elm, kernels, svm
from tests.oracles import libsvm_scores, tagged


def with_years():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(600, 6))
    Y = (X[:, :2] + 0.5 * rng.normal(size=(600, 2)) > 0).astype(int)
    X[:, 5] = (rng.random(600) < 0.4) * rng.integers(1990, 2025, 600)
    return X, Y


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_of_zeros_and_years_gives_libsvms_scores(form, tmp_path):
    X, Y = with_years()
    model, expected = (
        svm.train(form(X), Y, kernel=kernels.RBF(1e-3), C=100),
        libsvm_scores(X, Y, X, gamma=1e-3, C=100),
    )
    jaxml.save(model, tmp_path / "model")
    assert model.report.converged.all()
    np.testing.assert_allclose(
        svm.decision_function(jaxml.load(tmp_path / "model"), form(X)), expected, atol=0.01
    )
    np.testing.assert_allclose(jax.jit(svm.decision_function)(model, X), expected, atol=0.01)


@pytest.mark.parametrize("call", [kernels.matrix, jax.jit(kernels.matrix)], ids=["concrete", "traced"])
def test_the_public_matrix_keeps_those_distances_too(call):
    X, _ = with_years()
    np.testing.assert_allclose(
        call(kernels.RBF(1e-3), X), np.exp(-1e-3 * cdist(X, X, "sqeuclidean")), atol=1e-5
    )


def test_distances_that_the_cast_has_lost_are_not_called_converged():
    X, Y = with_years()
    X[:, 5] = X[:, 0] + 1.7e9 * (X[:, 5] > 0)
    with pytest.warns(ConvergenceWarning, match="float64"), pytest.warns(UserWarning, match="rounds off"):
        assert not svm.train(X, Y, kernel=kernels.RBF(0.1)).report.converged.any()
    model = svm.train(X, Y, kernel=kernels.RBF(0.1), dtype="float64")
    K = np.exp(-0.1 * cdist(X, X, "sqeuclidean"))
    np.testing.assert_allclose(
        svm.decision_function(model, X), libsvm_scores(K, Y, K, kernel="precomputed"), atol=0.01
    )


@pytest.mark.slow
def test_a_sample_of_spoilt_tables():
    trials = [scaling.trial(seed) for seed in range(24)]
    assert [trial for trial in trials if trial[1] > scaling.MOST_GAP and not trial[2]] == []
    assert sum(warned for _, _, warned in trials) <= 8


@pytest.mark.parametrize("noise", [1e-33, 1e-17])
def test_a_column_of_rounding_noise_counts_as_constant(noise):
    (X, Y), dead = tagged(), noise * np.random.default_rng(1).normal(size=(120, 1))
    noisy, clean = np.hstack([X, dead]), np.hstack([X, 0 * dead])
    scores = [elm.decision_function(elm.train(rows, Y, n_hidden=16), rows) for rows in (noisy, clean)]
    np.testing.assert_allclose(*scores, atol=1e-5)
    for scale in ("auto", "standard", "range"):
        data = datasets.read(pd.DataFrame(noisy, columns=list("abcdefg")), labels=Y)
        assert np.abs(datasets.prepare(data, scale=scale).transform(data.X)[:, -1]).max() < 10 * noise


def test_a_measurement_in_large_units_is_not_taken_for_noise():
    X, Y = tagged()
    data = datasets.read(np.hstack([X, 1e-19 * (2 + X[:, :1])]), labels=Y)
    assert datasets.prepare(data).transform(data.X)[:, -1].std() == pytest.approx(1)


def test_a_gamma_whose_square_overflows_is_only_narrow():
    X = np.arange(12.0).reshape(6, 2)
    np.testing.assert_array_equal(kernels.matrix(kernels.Exponential(1e200), X, dtype="float64"), np.eye(6))
