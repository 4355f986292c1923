"""Fits on badly scaled tables, beside float64 LIBSVM and float64 algebra."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from jaxml import elm, kernels, ridge, svm

# The most that a score may differ, at a tolerance of 0.001, beside the largest score or 1.
MOST_GAP = 0.02
_ROWS, _NEW_ROWS = 200, 40


def table(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Normal columns that decide two labels, of which up to three are then spoilt."""
    count = _ROWS + _NEW_ROWS
    X = rng.normal(size=(count, rng.choice([6, 24])))
    Y = (X[:, :2] + np.sin(2 * X[:, 2:4]) + 0.3 * rng.normal(size=(count, 2)) > 0).astype(int)
    for j in rng.choice(X.shape[1], rng.integers(1, 4), replace=False):
        size, some = 10 ** rng.uniform(1, 9), rng.random(count) < rng.uniform(0.02, 0.5)
        X[:, j] = (
            X[:, j] + size,
            some * rng.integers(1990, 2025, count),
            np.floor(rng.lognormal(2, 2.5, count)),
            X[:, j] + some * size,
            X[:, j] + rng.integers(0, 5, count) * size**0.5,
            X[:, j] * 1e-33,
            np.full(count, size),
        )[rng.integers(7)]
    return X, Y


def trial(seed: int) -> tuple[str, float, bool]:
    """The learner, its largest gap to the oracle, and whether it warned or refused."""
    rng = np.random.default_rng(seed)
    X, Y = table(rng)
    name, learner = list(_LEARNERS.items())[seed % len(_LEARNERS)]
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            found, expected = learner(rng, X, Y[:_ROWS])
        except ValueError as error:
            if "float64" not in str(error):  # a refusal has to offer the way out
                raise
            return name, 0.0, True
    return name, float(np.abs(found - expected).max() / max(1, np.abs(expected).max())), bool(said)


def _kernel(rng: np.random.Generator, X: np.ndarray) -> tuple[Any, Any, np.ndarray]:
    """A kernel, the rows dense or sparse, and the kernel's values from differences in float64."""
    kinds = (kernels.RBF, "sqeuclidean"), (kernels.Exponential, "euclidean"), (kernels.Laplacian, "cityblock")
    (kind, metric), gamma = kinds[rng.choice(3, p=[0.6, 0.3, 0.1])], 10 ** rng.uniform(-3.5, -0.5)
    rows = sparse.csr_array(X) if rng.random() < 0.25 else X
    return kind(gamma), rows, np.exp(-gamma * cdist(X, X[:_ROWS], metric))


def _svm(rng: np.random.Generator, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (kernel, rows, K), C = _kernel(rng, X), 10 ** rng.uniform(-1, 3)
    found = svm.decision_function(svm.train(rows[:_ROWS], Y, kernel=kernel, C=C), rows)
    machines = (SVC(kernel="precomputed", C=C, tol=1e-6).fit(K[:_ROWS], y) for y in Y.T)
    return found, np.column_stack([machine.decision_function(K) for machine in machines])


def _ridge(rng: np.random.Generator, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (kernel, rows, K), alpha, mean = _kernel(rng, X), 10 ** rng.uniform(-3, 0), Y.mean(axis=0)
    landmarks = rows[:_ROWS] if rng.random() < 0.3 else None  # all rows as landmarks give the exact model
    model = ridge.train(rows[:_ROWS], Y, kernel=kernel, alpha=alpha, landmarks=landmarks)
    expected = K @ np.linalg.solve(K[:_ROWS] + alpha * np.eye(_ROWS), Y - mean) + mean
    return svm.decision_function(model, rows), expected


def _elm(rng: np.random.Generator, X: np.ndarray, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    state = elm.train(X[:_ROWS], Y, n_hidden=32)
    weights, bias, centre = (
        np.asarray(getattr(state._layer, n), np.float64) for n in ("weights", "bias", "centre")
    )
    H = np.maximum((X - centre.sum(axis=0)) @ weights + bias, 0) * state._layer.output_scale
    H[:, -1] = state._layer.intercept
    coef = np.linalg.solve(H[:_ROWS].T @ H[:_ROWS] + state.ridge * np.eye(32), H[:_ROWS].T @ (2 * Y - 1))
    return elm.decision_function(state, X), H @ coef


_LEARNERS = {"svm": _svm, "ridge": _ridge, "elm": _elm}
