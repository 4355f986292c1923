import dataclasses
import functools
import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from jaxml import kernels, svm
from jaxml.solvers import schedule
from tests.oracles import KERNELS, all_coefficients, dense, documents, libsvm_scores, tagged, violation

CLASSIC = {"rbf": kernels.RBF(), "poly": kernels.Polynomial(), "linear": kernels.Linear()}


CASES = list(itertools.product(["yeast", "scene", "enron", "medical"], CLASSIC, [False, True]))
CASES.remove(("yeast", "linear", False))  # it takes as long as all of the others


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kernel", "weighted"), CASES)
def test_scores_match_libsvm_on_real_data(real_data, name, kernel, weighted, monkeypatch):
    if weighted:  # half of the cases take the rounds of a large problem
        monkeypatch.setattr(schedule, "THREADED", dataclasses.replace(schedule.THREADED, whole_rows=0))
    X, Y, X_test, _ = real_data(name)
    by_frequency = np.argsort(Y.sum(axis=0))
    Y = Y[:, by_frequency[[len(by_frequency) // 3, 2 * len(by_frequency) // 3, -1]]]
    weights = np.random.default_rng(0).uniform(0.2, 3, len(Y)) if weighted else None
    costs = [4.0, 2.0, 0.5] if weighted else None
    # LIBSVM gets float64 kernel values that scikit-learn computed, with SVC's default parameters.
    options = {"gamma": 1 / (X.shape[1] * dense(X).var()), "degree": 3, "coef0": 0, "filter_params": True}
    K, K_test = (pairwise_kernels(dense(rows), dense(X), kernel, **options) for rows in (X, X_test))
    expected = libsvm_scores(K, Y, K_test, weights, costs, kernel="precomputed")

    fit = functools.partial(
        svm.train, X, Y, kernel=CLASSIC[kernel], sample_weight=weights, class_weight=costs
    )
    np.testing.assert_allclose(svm.decision_function(fit(), X_test), expected, rtol=0, atol=1e-2)
    exact = svm.decision_function(fit(dtype="float64", tol=1e-6), X_test)
    np.testing.assert_allclose(exact, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("kernel", CLASSIC)
@pytest.mark.parametrize("data", [tagged, documents])
def test_the_defaults_are_those_of_svc(data, kernel):
    (X, Y), X_new = data(), data(rows=40, seed=1)[0]
    scores = svm.decision_function(svm.train(X, Y, kernel=CLASSIC[kernel]), X_new)
    np.testing.assert_allclose(scores, libsvm_scores(dense(X), Y, dense(X_new), kernel=kernel), atol=1e-2)


@pytest.mark.parametrize(("dtype", "tol"), [("float32", 1e-3), ("float64", 1e-9)])
@pytest.mark.parametrize("name", [*KERNELS, "precomputed"])
@pytest.mark.usefixtures("either_round")
def test_the_optimality_conditions_hold_in_float64(name, dtype, tol):
    X, Y = tagged()
    kernel, oracle = KERNELS.get(name, (kernels.Precomputed(), KERNELS["rbf"][1]))
    K = oracle(X, X)
    given = K if name == "precomputed" else X
    model = svm.train(given, Y, kernel=kernel, C=3, dtype=dtype, tol=tol)
    coef = all_coefficients(model, len(X))
    assert model.report.converged.all()
    for label, y in enumerate(2.0 * Y.T - 1):
        assert violation(K, y, coef[:, label], model.bias[label], 3) <= tol
    np.testing.assert_allclose(coef.sum(axis=0), 0, atol=tol / 100)
    np.testing.assert_allclose(svm.decision_function(model, given), K @ coef + model.bias, atol=tol / 5)


@pytest.mark.parametrize("C", [1e-3, 1, 1e3])
@pytest.mark.usefixtures("either_round")
def test_objective_scores_and_bias_match_libsvm_with_rare_positives(C):
    X = tagged(rows=200)[0]
    y = (np.argsort(np.argsort(X[:, 0] + X[:, 1] * X[:, 2])) >= 190).astype(int)
    model = svm.train(X, y[:, None], kernel=kernels.RBF(0.3), C=C, dtype="float64", tol=1e-7)
    theirs = SVC(gamma=0.3, C=C, tol=1e-7).fit(X, y)
    coef, vectors = theirs.dual_coef_[0], theirs.support_vectors_
    objective = coef @ KERNELS["rbf"][1](vectors, vectors) @ coef / 2 - np.abs(coef).sum()
    assert model.report.objective[0] == pytest.approx(objective, rel=1e-6)
    assert model.bias[0] == pytest.approx(theirs.intercept_[0], abs=1e-3)
    np.testing.assert_allclose(svm.decision_function(model, X)[:, 0], theirs.decision_function(X), atol=1e-3)


def test_the_bias_matches_libsvm_when_no_support_vector_is_free():
    X, y = np.array([[0.0], [1], [2], [5]]), np.array([1, 1, 0, 0])
    model = svm.train(X, y[:, None], kernel=kernels.Linear(), C=0.01)
    np.testing.assert_allclose(np.abs(model.dual_coef), 0.01)
    assert model.bias[0] == pytest.approx(SVC(kernel="linear", C=0.01).fit(X, y).intercept_[0], abs=1e-6)


def test_balanced_means_what_it_means_in_svc():
    X, Y = tagged()
    scores = svm.decision_function(svm.train(X, Y, class_weight="balanced"), X)
    np.testing.assert_allclose(scores, libsvm_scores(X, Y, X, class_weight="balanced"), atol=5e-3)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.usefixtures("either_round")
def test_random_problems_keep_the_box_the_equality_and_the_order(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(20, 112))
    X, Y = tagged(rows, seed=seed)
    X = sparse.csr_array(X) if seed % 2 else X
    weights, costs, C = rng.uniform(0.1, 2, rows), rng.uniform(0.5, 4, 3), 10 ** rng.uniform(-1, 2)
    fit = functools.partial(svm.train, kernel=kernels.RBF(2.0), C=C, dtype="float64", tol=1e-8)
    model = fit(X, Y, sample_weight=weights, class_weight=costs)

    alpha = all_coefficients(model, rows) * (2 * Y - 1)
    assert np.all(alpha >= 0)
    assert np.all(alpha <= C * weights[:, None] * np.where(Y, costs, 1) * (1 + 1e-15))
    np.testing.assert_allclose(model.dual_coef.sum(axis=0), 0, atol=1e-11 * C)

    order, labels = rng.permutation(rows), rng.permutation(3)
    shuffled = fit(X[order], Y[order][:, labels], sample_weight=weights[order], class_weight=costs[labels])
    expected = svm.decision_function(model, X)[:, labels]
    np.testing.assert_allclose(svm.decision_function(shuffled, X), expected, atol=1e-6)
