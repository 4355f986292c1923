"""What a learner supplies to a model, and what evaluates it when NumPy does not."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from jaxml.data.checks import as_features
from jaxml.model.scores import Scores

# An object from `jaxml.engines`, with a method for the costly part of each scorer that JAX can evaluate.
Engine: TypeAlias = Any
# Up to this many rows, NumPy has the scores before JAX would have compiled or dispatched its program.
FEW_ROWS = 16


class Scorer:
    """Arrays and a formula. A subclass is a `pytree` whose fields declare its arrays."""

    # As a base model, whether its scores are logits. If not, they are on the scale of 0/1 targets.
    gives_logits = False

    @property
    def n_labels(self) -> int:
        raise NotImplementedError

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of columns in each matrix that `scores` takes."""
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype:
        raise NotImplementedError

    @property
    def numpy_rows(self) -> float:
        """The most rows for which NumPy is the better choice, or -1 if the scorer needs JAX."""
        return FEW_ROWS

    @property
    def holds_rows(self) -> bool:
        """Whether training rows can be read from its arrays."""
        return False

    def checked(self, *inputs: Any) -> list[Any]:
        """Return the results of feature steps in the form that `scores` takes."""
        return [as_features(X, self.dtype) for X in inputs]

    def scores(self, *inputs: Any, engine: Engine | None = None) -> Any:
        """Return the (rows, labels) scores of checked features. Without an engine NumPy does all the work."""
        raise NotImplementedError


class SearchingScorer(Scorer):
    """A scorer of so many labels that predictions come from a search for each row's best ones, in NumPy."""

    @property
    def numpy_rows(self) -> float:
        return math.inf

    @property
    def searched(self) -> int:
        """About how many labels a search scores for each row."""
        raise NotImplementedError

    def best(self, *inputs: Any, k: int) -> Scores:
        """Return each row's k best labels among those that the search reaches."""
        raise NotImplementedError
