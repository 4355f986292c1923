import jax
import numpy as np
import pytest

from jaxml import elm


class Problem:
    """One small stream and its float64 oracles. Tests share its shapes, since compiling is their cost."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.X = rng.normal(size=(1200, 6)).astype(np.float32)
        self.Y = (self.X @ rng.normal(size=(6, 4)) + rng.normal(size=(1200, 4)) > 1).astype(np.int8)
        self.weights = rng.uniform(0, 3, 1200) * (rng.random(1200) > 0.1)
        self.probe = rng.normal(size=(50, 6)).astype(np.float32)

    def init(self, n_labels=4, seed=0, **settings):
        return elm.init(jax.random.key(seed), 6, n_labels, **{"n_hidden": 24, "window": 40} | settings)

    def batch_scores(self, state, X, Y, weights=1.0, ridge=None, at=None):
        H = elm.hidden(state, X).astype(np.float64)
        scale = np.sqrt(np.broadcast_to(weights, len(H)))[:, None]
        prior = np.sqrt(state.ridge if ridge is None else ridge) * np.eye(H.shape[1])
        targets = np.vstack([scale * (2.0 * Y - 1), np.zeros((len(prior), Y.shape[1]))])
        coef = np.linalg.lstsq(np.vstack([scale * H, prior]), targets)[0]
        return elm.hidden(state, self.probe if at is None else at) @ coef

    def assert_batch(self, state, X, Y, weights=1.0, ridge=None, atol=2e-5):
        expected = self.batch_scores(state, X, Y, weights, ridge)
        np.testing.assert_allclose(elm.decision_function(state, self.probe), expected, rtol=0, atol=atol)

    @staticmethod
    def feed(state, X, Y, cuts, weights=None):
        """The state and the prequential scores after blocks that end at `cuts` and at the last row."""
        scores = []
        for rows in np.split(np.arange(len(Y)), cuts):
            state, made = elm.prequential(
                state, X[rows], Y[rows], sample_weight=None if weights is None else weights[rows]
            )
            scores.append(made)
        return state, np.vstack(scores)


@pytest.fixture(scope="session")
def p():
    return Problem()
