"""Feature relevance: the diagonal of a recursive feature machine (Radhakrishnan et al.)."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from jaxml import kernels
from jaxml.auto.transforms import Transform, column_squares, keeping_lengths
from jaxml.data.checks import Matrix
from jaxml.model.expansion import Expansion

# The slopes are taken at this many rows. Their noise, about 4%, shrinks further under the power below.
_PROBES = 1024
# The probes are taken a few at a time, so that their slopes make no more numbers than this.
_NUMBERS_AT_ONCE = 2**23
# A feature's scale is its relevance to this power. A higher one trusts the first fit more.
_POWER = 0.4


def measure(expansion: Expansion, X: Matrix, rng: np.random.Generator, probes: int = _PROBES) -> Any:
    """Return each feature's mean squared slope of all labels' scores, up to one factor.

    `expansion` has the exponential kernel and was fitted on X. Each probe adds the labels up with random
    signs, whose square has the same mean as the sum of squares. So the labels cost next to nothing.
    """
    X = X - X.mean(axis=0) if isinstance(X, np.ndarray) else X
    coef = np.asarray(expansion.coef)
    vectors, total = X[expansion.support].astype(coef.dtype), np.zeros(X.shape[1])
    rows = X[rng.permutation(max(X.shape[0], probes))[:probes] % X.shape[0]].astype(coef.dtype)
    near = np.asarray(kernels.matrix(expansion.kernel, rows, vectors, dtype=coef.dtype))
    step = max(1, _NUMBERS_AT_ONCE // max(vectors.shape))
    for start in range(0, probes, step):
        values, part = near[start : start + step], rows[start : start + step]
        # The kernel's slope along x - z is its value over the distance, and the distance is -log(value).
        apart = (values > 0) & (values < 1)
        pulls = np.divide(values, -np.log(np.where(apart, values, 0.5))) * apart
        pulls *= rng.choice(np.array([-1, 1], coef.dtype), (len(values), coef.shape[1])) @ coef.T
        own = sparse.diags_array(pulls.sum(axis=1)) @ part
        slopes = vectors.T @ pulls.T - own.T
        total += np.einsum("jp,jp->j", slopes, slopes)
    return total / probes


def applied(transform: Transform, relevance: np.ndarray, X: Matrix) -> Transform:
    """Return the transform with each feature scaled by its relevance. X is its result before that."""
    top = relevance.max()
    factors = (relevance / top) ** _POWER if top > 0 else np.ones_like(relevance)
    if transform.is_sparse:
        factors = np.sqrt(keeping_lengths(factors**2, column_squares(X), transform.group_spans()))
    return transform.rescaled(factors)
