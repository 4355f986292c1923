"""The learners that are compared, behind one interface: `learn(X, Y)` and `predict(X)`."""

from typing import Any

import jax
import numpy as np
from scipy import linalg, sparse, special
from sklearn.neighbors import NearestNeighbors

from jaxml import elm


def dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


class Jaxml:
    def __init__(self, X: Any, n_labels: int, seed: int = 0, **settings: Any) -> None:
        sample = None if settings.get("layer") == "paper" else X
        self.state = elm.init(jax.random.key(seed), X.shape[1], n_labels, sample=sample, **settings)

    def learn(self, X: Any, Y: np.ndarray) -> None:
        self.state = elm.update(self.state, X, Y)  # it returns once the device has finished

    def predict(self, X: Any) -> np.ndarray:
        return elm.predict(self.state, X)


class Pyoselm:
    """Its first block needs at least `n_hidden` rows."""

    def __init__(self, n_hidden: int) -> None:
        from pyoselm import OSELMRegressor

        self.model = OSELMRegressor(n_hidden=n_hidden, activation_func="sigmoid", use_woodbury=True)

    def learn(self, X: np.ndarray, Y: np.ndarray) -> None:
        self.model.partial_fit(X, 2.0 * Y - 1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(self.model.predict(X)) >= 0


class NumpyRLS:
    """The paper's recursion with ridge 1, tuned: in-place BLAS on one triangle, no checks, no threshold.

    It runs in float64, since this form of the recursion is not safe in float32.
    """

    def __init__(self, n_features: int, n_labels: int, n_hidden: int) -> None:
        rng = np.random.default_rng(0)
        self.weights, self.bias = rng.uniform(-1, 1, (n_features, n_hidden)), rng.random(n_hidden)
        self.covariance, self.coef = np.eye(n_hidden, order="F"), np.zeros((n_hidden, n_labels), order="F")

    def learn(self, X: np.ndarray, Y: np.ndarray) -> None:
        # Every product goes through SciPy's BLAS: alternating with NumPy's sets two thread pools competing.
        blas = linalg.blas
        H = special.expit(blas.dgemm(1.0, X, self.weights.T, trans_b=True) + self.bias)
        errors = 2.0 * Y - 1 - blas.dgemm(1.0, H, self.coef)
        if len(H) == 1:
            gain = blas.dsymv(1.0, self.covariance, H[0])
            step = 1 / (1 + blas.ddot(gain, H[0]))
            blas.dsyr(-step, gain, a=self.covariance, overwrite_a=True)
            blas.dger(step, gain, errors[0], a=self.coef, overwrite_a=True)
            return
        spread = blas.dsymm(1.0, self.covariance, H, side=1)
        upper, _ = linalg.lapack.dpotrf(blas.dgemm(1.0, spread, H, trans_b=True) + np.eye(len(H)))
        gain, news = (blas.dtrsm(1.0, upper, part, trans_a=True) for part in (spread, errors))
        blas.dsyrk(-1.0, gain, 1.0, self.covariance, trans=True, overwrite_c=True)
        blas.dgemm(1.0, gain, news, 1.0, self.coef, trans_a=True, overwrite_c=True)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return special.expit(X @ self.weights + self.bias) @ self.coef >= 0


class River:
    """One logistic regression per label, with river's defaults."""

    def __init__(self) -> None:
        from river import linear_model, multioutput

        self.model = multioutput.PerOutputClassifier(linear_model.LogisticRegression())

    def learn(self, X: np.ndarray, Y: np.ndarray, *, test_first: bool = False) -> None:
        for x, y in zip(self._rows(X), Y.astype(bool).tolist(), strict=True):
            if test_first:
                self.model.predict_one(x)
            self.model.learn_one(x, dict(enumerate(y)))

    def predict(self, X: np.ndarray) -> np.ndarray:
        return np.array([list(self.model.predict_one(x).values()) for x in self._rows(X)])

    @staticmethod
    def _rows(X: np.ndarray) -> list[dict[int, float]]:
        return [dict(zip(np.flatnonzero(row).tolist(), row[row != 0].tolist(), strict=True)) for row in X]


class MLkNN:
    """Zhang and Zhou (2007), with their 10 neighbours and Laplace smoothing, in scikit-learn's interface."""

    neighbours = 10

    def fit(self, X: np.ndarray, Y: np.ndarray) -> None:
        self.index, self.Y = NearestNeighbors(n_neighbors=self.neighbours).fit(X), Y
        votes = Y[self.index.kneighbors(return_distance=False)].sum(axis=1, dtype=int)
        counts = np.ones((2, self.neighbours + 1, Y.shape[1]))
        np.add.at(counts, (Y, votes, np.arange(Y.shape[1])), 1)
        prior = (1 + Y.sum(axis=0)) / (2 + len(Y))
        likelihood = counts / counts.sum(axis=1, keepdims=True)
        self.verdicts = prior * likelihood[1] > (1 - prior) * likelihood[0]

    def predict(self, X: np.ndarray) -> np.ndarray:
        votes = self.Y[self.index.kneighbors(X, return_distance=False)].sum(axis=1, dtype=int)
        return self.verdicts[votes, np.arange(self.Y.shape[1])]
