import numpy as np
from scipy import special

from bench.elm.learners import MLkNN, NumpyRLS


def test_the_numpy_baseline_equals_batch_ridge():
    X = np.random.default_rng(0).normal(size=(30, 3))
    learner = NumpyRLS(3, 3, 8)
    for rows in np.split(np.arange(30), [1, 12, 13]):
        learner.learn(X[rows], X[rows] > 0)
    H = special.expit(X @ learner.weights + learner.bias)
    np.testing.assert_allclose(
        learner.coef, np.linalg.solve(H.T @ H + np.eye(8), H.T @ np.sign(X)), atol=1e-12
    )


def test_ml_knn_labels_separate_clusters():
    Y = np.repeat(np.eye(2, dtype=np.uint8), 20, axis=0)
    model = MLkNN()
    model.fit(10 * Y + np.random.default_rng(0).normal(size=Y.shape), Y)
    np.testing.assert_array_equal(model.predict(10 * np.eye(2)), np.eye(2))
