"""What a contender must offer to be measured. Its constructor does the imports, which are not timed."""

from typing import Any

import numpy as np

from bench.svm.problem import Problem
from bench.svm.sampling import Clock


class Learner:
    def __init__(self, problem: Problem, clock: Clock) -> None:
        self.problem, self.clock = problem, clock

    def convert(self, X: Any) -> Any:
        """The rows in the form that this contender reads fastest. Not timed."""
        return X

    def fit(self, X: Any, Y: np.ndarray) -> Any:
        """Returns a model for the other methods."""
        raise NotImplementedError

    def scores(self, model: Any, X: Any) -> np.ndarray:
        """(rows, labels)"""
        raise NotImplementedError

    def objectives(self, model: Any, X: Any) -> np.ndarray:
        """Each label's dual objective, given the training rows."""
        raise NotImplementedError

    def facts(self, model: Any) -> dict[str, Any]:
        """What else goes on record, such as `support`, the mean count of support vectors."""
        raise NotImplementedError
