"""What every contender is asked to solve, and its kernel matrix by NumPy and SciPy alone."""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from bench.machine import cores

# Rows of the matrix per product: enough for BLAS to reach its speed, few enough to stay in cache.
_TILE = 256
_thread_pools = functools.cache(ThreadpoolController)  # finding them takes milliseconds


@dataclass(frozen=True)
class Problem:
    data: str  # as `bench.data.load` takes it
    gamma: float = 1 / 16
    C: float = 1.0
    tol: float = 1e-3
    kernel: str = "rbf"  # or "poly": (gamma x.z)^3

    @property
    def set_name(self) -> str:
        return Path(self.data.split(",")[0]).stem

    @property
    def gamma_text(self) -> str:
        return f"1/{1 / self.gamma:g}" if self.gamma < 1 else f"{self.gamma:g}"

    def __str__(self) -> str:
        return f"{self.set_name} ({self.kernel}, gamma {self.gamma_text}, C {self.C:g})"


class Expansion(NamedTuple):
    """One label's support vectors and their signed coefficients."""

    support: np.ndarray
    coef: np.ndarray


class KernelWith:
    """Kernel values against the rows `Z`, computed in their precision on every core, held in float64."""

    def __init__(self, problem: Problem, Z: Any) -> None:
        self._problem, self._centre = problem, None
        if problem.kernel == "rbf" and not sparse.issparse(Z):
            self._centre = Z.mean(axis=0)  # keeps the norm expansion accurate in float32
            Z = Z - self._centre
        self._columns, self._norms = Z.T.tocsr() if sparse.issparse(Z) else Z.T, _squared_norms(Z)

    def __len__(self) -> int:
        return len(self._norms)

    def __call__(self, X: Any) -> np.ndarray:
        """(rows of X, rows of Z)"""
        if X.shape[0] <= _TILE:
            return self._tile(X).astype(np.float64)
        K = np.empty((X.shape[0], len(self)))

        def fill(start: int) -> None:
            K[start : start + _TILE] = self._tile(X[start : start + _TILE])

        with _thread_pools().limit(limits=1, user_api="blas"), ThreadPoolExecutor(cores()) as pool:
            list(pool.map(fill, range(0, len(K), _TILE)))
        return K

    def _tile(self, X: Any) -> np.ndarray:
        X = X if self._centre is None else X - self._centre
        values = X @ self._columns
        values = values.toarray() if sparse.issparse(values) else values
        if self._problem.kernel == "poly":
            values *= self._problem.gamma
            return values * values * values
        values *= 2
        values -= _squared_norms(X)[:, None]
        values -= self._norms
        values *= self._problem.gamma
        return np.exp(values, out=values)


def _squared_norms(X: Any) -> np.ndarray:
    return np.asarray(X.multiply(X).sum(axis=1)).ravel() if sparse.issparse(X) else (X * X).sum(axis=1)


def expand(problem: Problem, X: Any, X_train: Any, expansions: list[Expansion]) -> np.ndarray:
    """(rows of X, labels): each label's kernel expansion without its bias, summed in float64."""
    used = np.unique(np.concatenate([support for support, _ in expansions]))
    coef = np.zeros((len(used), len(expansions)))
    for label, (support, values) in enumerate(expansions):
        coef[np.searchsorted(used, support), label] = values
    kernel, step = KernelWith(problem, X_train[used]), _TILE * cores() * 2
    parts = (kernel(X[at : at + step]) @ coef for at in range(0, X.shape[0], step))
    return np.concatenate(list(parts))


def objectives(problem: Problem, X: Any, expansions: list[Expansion]) -> np.ndarray:
    """Each label's dual objective with LIBSVM's sign, which scikit-learn does not report."""
    used = np.unique(np.concatenate([support for support, _ in expansions]))
    sums = expand(problem, X[used], X, expansions)
    return np.array(
        [
            coef @ sums[np.searchsorted(used, support), label] / 2 - np.abs(coef).sum()
            for label, (support, coef) in enumerate(expansions)
        ]
    )
