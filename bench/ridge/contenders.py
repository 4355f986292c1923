"""Each function is one measurement, for a fresh process. It imports only what it times.

Times include compilation, and exclude imports and loading the data.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import f1_score

from bench import data, processes
from bench.runs import Row

LANDMARKS = 4096
ALPHAS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_BLOCK_ROWS, _FEATURES, _LABELS = 50_000, 20, 10


def _since(start: float) -> Row:
    return {"seconds": time.perf_counter() - start, "gib": processes.peak_bytes() / 2**30}


def _trained(train: Any, *arguments: Any, **options: Any) -> tuple[Any, Row]:
    start = time.perf_counter()
    model = train(*arguments, progress=False, **options)
    return model, _since(start) | {"model": repr(model)}


def ours(name: str, gamma: float | None = None, copies: int = 1, **options: Any) -> Row:
    """`copies` multiplies the labels. Each further copy has its rows in another order, so none repeats."""
    import jaxml
    from jaxml import kernels, ridge

    X, Y, X_test, Y_test = data.scaled(name)
    rng = np.random.default_rng(0)
    Y = np.hstack([Y, *(rng.permutation(Y) for _ in range(copies - 1))])
    model, figures = _trained(ridge.train, X, Y, kernel=kernels.RBF(gamma) if gamma else "auto", **options)
    given = jaxml.predict(model, X_test)[:, : Y_test.shape[1]]
    sizes = {"rows": len(Y), "held_rows": len(model.held_out_rows), "landmarks": model.landmarks}
    scores = jaxml.decision_function(model, X_test[:200])
    return figures | sizes | {"f1": f1_score(Y_test, given, average="micro"), "scores": scores}


def nystroem(name: str, gamma: float) -> Row:
    """Its one threshold comes from its own held-out scores, and finding that is not timed."""
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeCV

    X, Y, X_test, Y_test = data.scaled(name)
    mean = Y.mean(axis=0, dtype=np.float32)
    start = time.perf_counter()
    features = Nystroem(gamma=gamma, n_components=LANDMARKS, random_state=0).fit(X)
    F = features.transform(X)
    model = RidgeCV(ALPHAS, fit_intercept=False).fit(F, Y - mean)
    figures = _since(start)
    inverse = np.linalg.inv((F.T @ F).astype(np.float64) + model.alpha_ * np.eye(LANDMARKS)).astype(F.dtype)
    held_out = Y - (Y - mean - model.predict(F)) / (1 - np.einsum("ij,ij->i", F @ inverse, F))[:, None]
    order = np.argsort(-held_out, axis=None)
    f1 = Y.ravel()[order].cumsum() / (np.arange(1, Y.size + 1) + Y.sum())
    given = model.predict(features.transform(X_test)) + mean >= held_out.ravel()[order[f1.argmax()]]
    return figures | {"f1": f1_score(Y_test, given, average="micro"), "alpha": float(model.alpha_)}


def kernel_ridge(name: str, gamma: float, alpha: float) -> Row:
    from sklearn.kernel_ridge import KernelRidge

    X, Y, X_test, _ = data.scaled(name)
    mean = Y.mean(axis=0, dtype=np.float32)
    start = time.perf_counter()
    model = KernelRidge(alpha=alpha, kernel="rbf", gamma=gamma).fit(X, Y - mean)
    return _since(start) | {"scores": model.predict(X_test[:200]) + mean}


def _synthetic(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    directions = np.random.default_rng(0).normal(size=(_FEATURES, _LABELS)).astype(np.float32) / 4
    X = np.random.default_rng([1, seed]).standard_normal((rows, _FEATURES), np.float32)
    return X, np.sin(X @ directions) > 0.5


def streamed(rows: int) -> Row:
    """The time includes making the blocks, twice."""
    import jaxml
    from jaxml import ridge

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (_synthetic(min(_BLOCK_ROWS, rows - at), 1 + at) for at in range(0, rows, _BLOCK_ROWS))

    model, figures = _trained(ridge.train_blocks, blocks, landmarks=1024)
    X, Y = _synthetic(5000, 0)
    sizes = {"rows": rows, "held_rows": len(model.held_out_rows), "landmarks": model.landmarks}
    return figures | sizes | {"f1": f1_score(Y, jaxml.predict(model, X), average="micro")}


def many_labels(rows: int, labels: int, asked: int) -> Row:
    """Each row lies near one of 1,000 centres, and has five draws from that centre's labels.

    The top labels are predicted for the first `asked` rows.
    """
    import jaxml
    from jaxml import ridge

    rng = np.random.default_rng(0)
    centre, each = rng.integers(1000, size=rows), labels // 1000
    X = (rng.normal(size=(1000, 32))[centre] + rng.normal(size=(rows, 32)) / 2).astype(np.float32)
    tags = centre[:, None] * each + rng.integers(each, size=(rows, 5))
    Y = sparse.csr_array(
        (np.ones(tags.size, bool), (np.arange(rows).repeat(5), tags.ravel())), (rows, labels)
    )
    model, figures = _trained(ridge.train, X, Y)
    start = time.perf_counter()
    best = jaxml.predict(model, X[:asked], top_k=5, sparse_output=True)
    predicting = _since(start)
    own = np.mean(best.indices.reshape(asked, 5) // each == centre[:asked, None])
    return figures | {"gib": predicting["gib"], "predict_seconds": predicting["seconds"], "own_centre": own}
