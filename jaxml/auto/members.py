"""A trained member: a view of the prepared rows, and something that scores it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.auto.recipes import Recipe
from jaxml.auto.views import Parts, View
from jaxml.data.checks import Matrix
from jaxml.matrices.expansion import Expansion
from jaxml.runtime.backend import Backend
from jaxml.runtime.pytrees import pytree, static


@pytree
class Linear:
    """X @ weights + bias"""

    weights: Any  # the (data, indices, indptr) of a CSR matrix, (features, labels)
    bias: Any

    def scores(self, X: Matrix, backend: Backend) -> np.ndarray:
        return (sparse.csr_array(X, dtype=self.bias.dtype) @ self._matrix).toarray() + np.asarray(self.bias)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        data, indices, starts = map(np.asarray, self.weights)
        return sparse.csr_array((data, indices, starts), shape=(len(starts) - 1, len(self.bias)))


@pytree
class Member:
    """Its scores are on the scale of 0/1 targets."""

    recipe: Recipe = static()
    view: View
    scorer: Expansion | Linear

    def scores(self, parts: Parts, backend: Backend) -> np.ndarray:
        return self.scorer.scores(self.view.features(parts), backend)
