"""What every contender is asked to solve, and its kernel matrix by NumPy and SciPy alone."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from bench.machine import cores

# Rows of the matrix per product: enough for BLAS to reach its speed, few enough to stay in cache.
_TILE = 256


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

    def __str__(self) -> str:
        gamma = f"1/{1 / self.gamma:g}" if self.gamma < 1 else f"{self.gamma:g}"
        return f"{self.set_name} ({self.kernel}, gamma {gamma}, C {self.C:g})"


class Expansion(NamedTuple):
    """One label's support vectors and their signed coefficients."""

    support: np.ndarray
    coef: np.ndarray


def kernel_matrix(problem: Problem, X: Any, Z: Any, dtype: Any = np.float64) -> np.ndarray:
    """(rows of X, rows of Z), computed in the precision of X on every core and stored as `dtype`."""
    if problem.kernel == "rbf" and not sparse.issparse(X):
        centre = Z.mean(axis=0)  # keeps the norm expansion accurate in float32
        X, Z = X - centre, Z - centre
    xx, zz = squared_norms(X), squared_norms(Z)
    columns = Z.T.tocsr() if sparse.issparse(Z) else Z.T
    K = np.empty((X.shape[0], Z.shape[0]), dtype)

    def fill(start: int) -> None:
        rows = slice(start, start + _TILE)
        products = X[rows] @ columns
        products = products.toarray() if sparse.issparse(products) else products
        K[rows] = from_products(problem, products, xx[rows, None], zz)

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
        list(pool.map(fill, range(0, len(K), _TILE)))
    return K


def from_products(problem: Problem, products: np.ndarray, xx: Any, zz: Any) -> np.ndarray:
    """Kernel values from x.z, |x|^2 and |z|^2. Overwrites `products`."""
    if problem.kernel == "poly":
        products *= problem.gamma
        return products * products * products
    products *= 2
    products -= xx
    products -= zz
    products *= problem.gamma
    return np.exp(products, out=products)


def squared_norms(X: Any) -> np.ndarray:
    return np.asarray(X.multiply(X).sum(axis=1)).ravel() if sparse.issparse(X) else (X * X).sum(axis=1)


def expand(problem: Problem, X: Any, X_train: Any, expansions: list[Expansion]) -> np.ndarray:
    """(rows of X, labels): each label's kernel expansion without its bias, summed in float64."""
    used = np.unique(np.concatenate([support for support, _ in expansions]))
    coef = np.zeros((len(used), len(expansions)))
    for label, (support, values) in enumerate(expansions):
        coef[np.searchsorted(used, support), label] = values
    vectors, step = X_train[used], _TILE * cores() * 2
    parts = (kernel_matrix(problem, X[at : at + step], vectors) @ coef for at in range(0, X.shape[0], step))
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
