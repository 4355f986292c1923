"""A base model is one class and one entry in a list."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import jaxml
from jaxml.auto import learners
from jaxml.auto.learners.learner import BaseModel, Learner
from jaxml.auto.transforms import Transform
from jaxml.model.linear import Linear
from jaxml.runtime.arrays import SparseParts


@dataclass(frozen=True, kw_only=True)
class LeastSquares(Learner):
    key = "least_squares"

    alpha: float = 1.0

    def fit(self, task):
        transform = Transform.fit(self.blocks(task))
        X = np.column_stack([transform.matrix(), np.ones(len(task))])

        def solve(rows):
            gram = X[rows].T @ X[rows] + self.alpha * np.eye(X.shape[1])
            return np.linalg.solve(gram, X[rows].T @ (task.labels.signs[rows] > 0)).astype(task.dtype)

        held_out = np.empty(task.labels.shape, task.dtype)
        for fold in np.unique(task.folds):
            held_out[task.folds == fold] = X[task.folds == fold] @ solve(task.folds != fold)
        weights = solve(slice(None))
        return BaseModel(
            self,
            transform.step,
            Linear(SparseParts.of(sparse.csr_array(weights[:-1])), weights[-1]),
            held_out,
        )

    def seconds(self, task):
        return 0.01

    def words(self, task):
        return ["least squares"]

    @classmethod
    def candidates(cls, plan):
        yield cls(analysers=plan.analysers)


def test_a_new_learner_is_tried_kept_saved_and_repeated(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 12))
    Y = X @ rng.normal(size=(12, 3)) > 0
    learners.LEARNERS.insert(0, LeastSquares)
    try:
        model = jaxml.fit(X[:300], Y[:300])
        jaxml.save(model, tmp_path / "model")
        again = jaxml.fit(X[:300], Y[:300], like=jaxml.load(tmp_path / "model"))
    finally:
        learners.LEARNERS.remove(LeastSquares)
    for one in model, again:
        assert "least squares" in one.results["member"][one.results["kept"]]
        assert np.mean(jaxml.predict(one, X[300:]) == Y[300:]) > 0.9
