"""Choosing the kernel, its width and alpha by held-out squared error, on a problem of bounded size."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.data.labels import Labels
from jaxml.kernels.base import Kernel
from jaxml.kernels.functions import RBF, Exponential
from jaxml.ridge.tiling import Solution
from jaxml.solvers.cholesky import NotPositive

# Each family starts at this gamma, for rows a distance of 1 apart, and at this alpha.
_FAMILIES = ((RBF, 2.0, 1.0), (Exponential, 1.0, 10**-0.5))
# The steps of the two grids. The error is flat enough near its least that finer ones gain nothing.
_GAMMA_STEP, _ALPHA_STEP = 2.0, 10**0.5
# A walk goes at most this far from its start, and ends at a step that gains less than this share.
_MOST_STEPS, _LEAST_GAIN = 12, 2e-4
# The search looks at this many labels, from this many patterns of unknown cells: each needs a factor.
_LABELS, _PATTERNS = 128, 4


class Problem(Protocol):
    def solve(self, alpha: float) -> Solution: ...


class Choice(NamedTuple):
    error: float
    kernel: Kernel
    alpha: float


def most_variable_labels(targets: Labels, pattern: np.ndarray) -> np.ndarray:
    """The labels that make up most of the squared error."""
    negatives, positives = targets.class_weights()
    spread = negatives * positives / np.where(positives > 0, negatives + positives, 1)
    largest = np.argsort(-np.bincount(pattern, spread), kind="stable")[:_PATTERNS]
    spread = np.where(np.isin(pattern, largest), spread, -1)
    labels = np.argsort(-spread, kind="stable")[:_LABELS]
    return labels[: max(1, np.count_nonzero(spread[labels] > 0))]


def _held_out_error(problem: Problem, targets: Labels, alpha: float) -> float:
    """The weighted sum of squares over the known cells, or infinity if the dtype cannot solve it."""
    try:
        scores = problem.solve(alpha).held_out
    except NotPositive:
        return math.inf
    signs = targets.signs
    return float(targets.weights @ np.square((scores - (signs > 0)) * (signs != 0)).sum(axis=1, dtype=float))


def choose_alpha(problem: Problem, targets: Labels, start: float) -> float:
    error = functools.cache(lambda step: _held_out_error(problem, targets, _stepped(start, step)))
    return _stepped(start, _walk(error, 0))


def solved(problem: Problem, alpha: float, *, free: bool) -> tuple[Solution, float]:
    """A `free` alpha rises until the dtype can solve it: it was chosen on a smaller, easier problem."""
    for _ in range(_MOST_STEPS if free else 0):
        try:
            return problem.solve(alpha), alpha
        except NotPositive:
            alpha = _stepped(alpha, 1)
    return problem.solve(alpha), alpha


def first_alpha(targets: Labels, diagonal: Any = 1.0) -> float:
    """Where to start for a kernel with this diagonal. Weights below 1 lower it: they are a scale."""
    used = targets.weights[targets.weights > 0]
    scale = min(float(used.mean()), 1.0) if len(used) else 1.0
    return (float(np.mean(np.abs(diagonal), dtype=float)) or 1.0) * scale


def choose_kernel(
    problem: Callable[[Kernel], Problem], X: Matrix, targets: Labels, alpha: float | None
) -> Choice:
    """The best of each family's best. `alpha` is the caller's, or None."""
    squared = mean_squared_distance(X, targets.weights)
    choices = []
    for family, gamma, start in _FAMILIES:
        first = at_scale(family, gamma, squared)
        choices.append(
            _descend(problem, targets, first, alpha or start * first_alpha(targets), alpha is None)
        )
    return min(choices, key=lambda choice: choice.error)


def at_scale(family: type[RBF | Exponential], gamma: float, squared: float) -> RBF | Exponential:
    """The kernel that has `gamma` once the rows are scaled from this mean squared distance to 1."""
    return family(gamma / squared**family._gamma_power)


def _descend(
    problem: Callable[[Kernel], Problem], targets: Labels, first: RBF | Exponential, alpha: float, free: bool
) -> Choice:
    """Walks along gamma and alpha in turn, until neither moves."""

    def kernel(width: int) -> Kernel:
        return type(first)(first.gamma * _GAMMA_STEP**width)

    @functools.lru_cache(maxsize=2)
    def prepared(width: int) -> Problem:
        return problem(kernel(width))

    @functools.cache
    def error(width: int, step: int) -> float:
        try:
            return _held_out_error(prepared(width), targets, _stepped(alpha, step))
        except NotPositive:
            return math.inf

    width, step, before = 0, 0, None
    while (width, step) != before:
        before = width, step
        step = _walk(functools.partial(error, width), step) if free else 0
        width = _walk(lambda at, step=step: error(at, step), width)  # type: ignore[misc]
    return Choice(error(width, step), kernel(width), _stepped(alpha, step))


def _stepped(alpha: float, steps: int) -> float:
    """Rounded, so that a model says 0.1 and not 0.09999999999999999."""
    return float(f"{alpha * _ALPHA_STEP**steps:.14g}") if steps else alpha


def _walk(error: Callable[[int], float], at: int) -> int:
    """Goes downhill on a grid. From a failure it goes up, where both grids are better conditioned."""
    while math.isinf(error(at)) and at < _MOST_STEPS:
        at += 1
    for direction in (1, -1):
        start = at
        while abs(at + direction) <= _MOST_STEPS and error(at + direction) < (1 - _LEAST_GAIN) * error(at):
            at += direction
        if at != start:
            break
    return at


def mean_squared_distance(X: Matrix, weights: np.ndarray) -> float:
    shares = weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))
    if sparse.issparse(X):  # only the columns in use, since the width may be huge
        cells = sparse.coo_array(X, dtype=np.float64)
        column, share = np.unique(cells.col, return_inverse=True)[1], shares[cells.row]
        mean, empty = np.bincount(column, share * cells.data), 1 - np.bincount(column, share)
        variance = share @ np.square(cells.data - mean[column]) + empty @ np.square(mean)
        variance *= variance > 1e-12 * np.square(mean).sum()  # any less is the rounding of `empty`
    else:
        centred = np.subtract(X, X[0], dtype=np.float64)  # equal rows then leave no rounding
        centred -= np.einsum("i,ij->j", shares, centred)
        variance = np.einsum("i,ij,ij->", shares, centred, centred)
    return 2 * float(variance) if variance > np.finfo(np.float32).tiny else 1.0
