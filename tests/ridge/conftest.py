from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxml import kernels

GAMMA, ALPHA = 0.2, 0.3


class Problem(NamedTuple):
    X: np.ndarray
    Y: np.ndarray
    X_new: np.ndarray


def make(rows):
    """Every test has these widths, so that they share their compiled programs."""
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows + 40, 6)) * (rng.random((rows + 40, 6)) < 0.8)
    Y = np.sin(X @ rng.normal(size=(6, 4)) / 2) + rng.normal(size=(len(X), 4)) / 4 > [0, 0.3, 0.6, -0.3]
    return Problem(X[:rows], Y[:rows].astype(float), X[rows:])


@pytest.fixture(scope="session")
def problem():
    """Three tiles of the smallest side, the last partly filled."""
    return make(300)


@pytest.fixture(scope="session")
def sized():
    return make


@pytest.fixture(scope="session")
def fixed():
    return {"kernel": kernels.RBF(GAMMA), "alpha": ALPHA, "dtype": "float64"}


@pytest.fixture(scope="session")
def oracle():
    """The scores at `fixed` from the normal equations, label by label on the known rows."""

    def scores(X, Y, X_new, *, Z=None, weights=None, without=()):
        weights = np.ones(len(X)) if weights is None else weights
        columns = []
        for y in Y.T:
            known = ~np.isnan(y) & (weights > 0)
            mean = np.average(y[known], weights=weights[known])
            known[list(without)] = False
            rows, w, vectors = X[known], weights[known], X[known] if Z is None else Z
            K, K_zz, K_new = (
                np.exp(-GAMMA * cdist(A, vectors, "sqeuclidean")) for A in (rows, vectors, X_new)
            )
            if Z is None:
                coef = np.linalg.solve(K + np.diag(ALPHA / w), y[known] - mean)
            else:
                coef = np.linalg.solve(K.T * w @ K + ALPHA * K_zz, K.T * w @ (y[known] - mean))
            columns.append(K_new @ coef + mean)
        return np.column_stack(columns)

    return scores


@pytest.fixture(params=["exact", "landmarks"])
def Z(request):
    """None, or landmarks that fill more than one tile."""
    return None if request.param == "exact" else make(140).X


@pytest.fixture
def small_samples(monkeypatch):
    """Lets a few hundred rows stand for more than are ever held out, or read at once."""
    monkeypatch.setattr("jaxml.ridge.plan.HELD_ROWS", 100)
    monkeypatch.setattr("jaxml.ridge.sources._BLOCK_ROWS", 70)
    monkeypatch.setattr("jaxml.ridge.sources._SHARE_ROWS", 50)
