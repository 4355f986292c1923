"""The peers: one `SVC` for each label, on every core."""

import itertools
import warnings
from typing import Any

import numpy as np
import psutil
from scipy import sparse
from threadpoolctl import threadpool_info

from bench import data
from bench.machine import cores
from bench.svm import problem as problems
from bench.svm import sampling
from bench.svm.learner import Learner
from bench.svm.problem import Expansion, Problem
from bench.svm.sampling import Clock

# The trial that chooses a peer's setup. More rows predict the full fit better, and take longer.
_TRIAL_ROWS, _TRIAL_LABELS = 1500, 4
# A trial shorter than this many seconds is easily upset, so it is run twice.
_TRIAL_REPEAT_WITHIN = 0.3
# With a smaller share of non-zeros an array is far slower and larger, so it is not tried.
_DENSE_WORTH_TRYING = 0.01
# The most bytes of a test matrix at once. Each part costs one more call per label.
_TEST_MATRIX_BYTES = 2**30


class Libsvm(Learner):
    """LIBSVM releases the interpreter's lock, so threads run one label on each core."""

    dtype: Any = np.float64

    def __init__(self, problem: Problem, clock: Clock, *, dense: bool = False, workers: int = 0) -> None:
        super().__init__(problem, clock)
        self.dense, self.workers, self.svc = dense, workers or cores(), self.estimator()
        self.kernel = problem.kernel

    @staticmethod
    def estimator() -> Any:
        from sklearn.svm import SVC

        return SVC

    @staticmethod
    def worker_counts() -> list[int]:
        return [cores()]

    def cache_megabytes(self, rows: int) -> float:
        """Room for the whole matrix, or else an equal share of half of what is free."""
        return min(4 * rows**2 + 2**26, psutil.virtual_memory().available / 2 / self.workers) / 2**20

    def convert(self, X: Any) -> Any:
        return (X.toarray() if self.dense and sparse.issparse(X) else X).astype(self.dtype, copy=False)

    def fit(self, X: Any, Y: np.ndarray) -> Any:
        options = {"kernel": self.kernel, "gamma": self.problem.gamma, "C": self.problem.C}
        options |= {"tol": self.problem.tol, "cache_size": self.cache_megabytes(len(Y))}
        return self._each(lambda y: self.svc(**options).fit(X, y), Y.T.astype(self.dtype, order="C"))

    def scores(self, model: Any, X: Any) -> np.ndarray:
        # Threads cost more than they save on one row.
        workers = self.workers if X.shape[0] > 1 else 1
        return np.column_stack(self._each(lambda svc: svc.decision_function(X), model, workers))

    def objectives(self, model: Any, X: Any) -> np.ndarray:
        coefs = (
            svc.dual_coef_.toarray() if sparse.issparse(svc.dual_coef_) else svc.dual_coef_ for svc in model
        )
        expansions = [
            Expansion(svc.support_.astype(int), coef[0].astype(np.float64))
            for svc, coef in zip(model, coefs, strict=True)
        ]
        return problems.objectives(self.problem, X.astype(np.float32), expansions)

    def facts(self, model: Any) -> dict[str, Any]:
        return {
            "setup": f"{'dense' if self.dense else 'sparse'}, {self.workers} at a time",
            "support": np.mean([len(svc.support_) for svc in model]),
            "blas": sorted({pool["architecture"] for pool in threadpool_info() if pool.get("architecture")}),
        }

    def _each(self, work: Any, items: Any, workers: int = 0) -> list[Any]:
        from sklearn import config_context

        def unchecked(item: Any) -> Any:
            with config_context(assume_finite=True):  # or every label would read all of X once more
                return work(item)

        return self.clock.each(unchecked, items, workers or self.workers)


class Precomputed(Libsvm):
    """All labels read one matrix. It is computed in float32 and held in float64, which `SVC` requires."""

    dtype = np.float32

    def __init__(self, problem: Problem, clock: Clock, **setup: Any) -> None:
        super().__init__(problem, clock, **setup)
        self.kernel = "precomputed"

    def fit(self, X: Any, Y: np.ndarray) -> Any:
        if (needed := 8 * len(Y) ** 2) > psutil.virtual_memory().available:
            raise MemoryError(f"the matrix needs {needed / 2**30:.1f} GiB")
        self.matrix = problems.KernelWith(self.problem, X)
        return super().fit(self.matrix(X), Y)

    def scores(self, model: Any, X: Any) -> np.ndarray:
        step, of_matrix = max(1, _TEST_MATRIX_BYTES // (8 * len(self.matrix))), super().scores
        parts = (self.matrix(X[at : at + step]) for at in range(0, X.shape[0], step))
        return np.concatenate([of_matrix(model, part) for part in parts])


class Intelex(Libsvm):
    """It has threads of its own, so several labels at a time may or may not be faster than one."""

    dtype = np.float32

    @staticmethod
    def estimator() -> Any:
        from sklearnex.svm import SVC

        # Off the main thread it warns that it will use every core, which is what we want.
        warnings.filterwarnings("ignore", "'Threading' parallel backend")
        return SVC

    @staticmethod
    def worker_counts() -> list[int]:
        return sorted({1, cores()})


PEERS = {"libsvm": Libsvm, "precomputed": Precomputed, "intelex": Intelex}


def fastest_setups(problem: Problem, names: list[str]) -> dict[str, dict[str, Any]]:
    """For each peer, the form of the rows and the labels at a time that were fastest on a few rows."""
    X, Y, _, _ = data.load(problem.data)
    rows = np.random.default_rng(0).permutation(len(Y))[:_TRIAL_ROWS]
    X, Y = X[rows], Y[rows][:, sampling.draw(Y[rows], max(_TRIAL_LABELS, cores())).labels]
    forms = [True]
    if sparse.issparse(X):
        forms = [False, True] if X.nnz >= _DENSE_WORTH_TRYING * X.shape[0] * X.shape[1] else [False]
    return {name: _fastest_setup(PEERS[name], problem, forms, X, Y) for name in names}


def _fastest_setup(peer: type[Libsvm], problem: Problem, forms: list[bool], X: Any, Y: Any) -> dict[str, Any]:
    setups = [{"dense": dense, "workers": n} for dense, n in itertools.product(forms, peer.worker_counts())]

    def seconds(setup: dict[str, Any]) -> float:
        learner = peer(problem, Clock(), **setup)
        rows = learner.convert(X)
        learner.fit(rows[-2:], np.eye(2))  # the first call loads libraries
        first = learner.clock.time(lambda: learner.fit(rows, Y))[1]
        if first > _TRIAL_REPEAT_WITHIN:
            return first
        return min(first, learner.clock.time(lambda: learner.fit(rows, Y))[1])

    return min(setups, key=seconds) if len(setups) > 1 else setups[0]
