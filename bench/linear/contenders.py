"""Each function is one measurement, for a fresh process. Times include compilation, and not imports."""

import json
import os
import subprocess
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import jaxml
from bench import data, processes
from bench.runs import Row

_PARTS = ("X", "Y", "X_test", "Y_test")
_WORDS, _OWN_WORDS, _TAGS, _TEST_ROWS = 50, 3, 5, 10_000


def save(split: data.Split, folder: str) -> None:
    for name, matrix in zip(_PARTS, split, strict=True):
        sparse.save_npz(f"{folder}/{name}.npz", sparse.csr_matrix(matrix), compressed=False)


def _loaded(folder: str) -> data.Split:
    return data.Split(*(sparse.load_npz(f"{folder}/{name}.npz") for name in _PARTS))


def _precisions(Y: sparse.csr_matrix, best: np.ndarray) -> Row:
    """In percent, and without jaxml's own metrics."""
    hits = Y[np.arange(len(best))[:, None], best].toarray()
    return {f"p{k}": 100 * float(hits[:, :k].mean(dtype=np.float64)) for k in (1, 3, 5)}


def _ranked(train: Callable[[], Any], X_test: Any, Y_test: Any, predictions: int = 1) -> Row:
    start = time.perf_counter()
    model, trained, seconds = train(), time.perf_counter(), []
    for _ in range(predictions):
        asked = time.perf_counter()
        best, _ = jaxml.top_labels(model, X_test, k=5)
        seconds.append(time.perf_counter() - asked)
    row = {"train": trained - start, "predict": float(np.median(seconds))}
    return row | {"gib": processes.peak_bytes() / 2**30} | _precisions(Y_test, best)


def tree(folder: str, every: int = 1, predictions: int = 1) -> Row:
    (X, Y, X_test, Y_test), train = _loaded(folder), jaxml.linear.train
    X, Y = X[::every], Y[::every]
    return _ranked(lambda: train(X, Y), X_test, Y_test, predictions)


def peer(folder: str, name: str, python: str, predictions: int = 1) -> Row:
    line = [python, str(Path(__file__).with_name("peer.py")), folder, name, str(predictions)]
    printed = subprocess.check_output(line, text=True, env=processes.unrestrained(os.environ))
    row = json.loads(printed.splitlines()[-1])
    return row | _precisions(sparse.load_npz(f"{folder}/Y_test.npz"), np.load(f"{folder}/best.npy"))


def fit(name: str) -> Row:
    (train, test), work = data.fetched(name), jaxml.fit
    names = data.own_file(f"{name}-label-names.csv.xz")
    return _ranked(
        lambda: work(train, label_descriptions=names, metric="precision@5"), test, data.positives(test)
    )


def made_up(rows: int, size: int) -> data.Split:
    """Words and labels are drawn from `size` of each by Zipf's law, and a label adds words of its own."""
    rng, count = np.random.default_rng(0), rows + _TEST_ROWS
    cumulative = np.cumsum(1 / np.arange(1, size + 1))

    def drawn(each: int) -> np.ndarray:
        return cumulative.searchsorted(rng.random((count, each)) * cumulative[-1]).astype(np.int32)

    def marked(columns: np.ndarray) -> sparse.csr_matrix:
        starts = np.arange(0, columns.size + 1, columns.shape[1])
        matrix = sparse.csr_matrix(
            (np.ones(columns.size, np.float32), columns.ravel(), starts), (count, size)
        )
        matrix.sum_duplicates()
        return matrix.sign()

    tags, own = drawn(_TAGS), rng.integers(size, size=(size, _OWN_WORDS), dtype=np.int32)
    X = normalize(marked(np.hstack([drawn(_WORDS), own[tags].reshape(count, -1)])))
    Y = marked(tags)
    return data.Split(X[:rows], Y[:rows], X[rows:], Y[rows:])


def flat(folder: str, by_peer: bool) -> Row:
    """LIBLINEAR's threads would share one random generator, so the peer has a process for each core."""
    warnings.simplefilter("ignore")
    (X, Y, X_test, Y_test), train = _loaded(folder), jaxml.linear.train
    start = time.perf_counter()
    if by_peer:
        models = Parallel(-1)(delayed(LinearSVC(random_state=0).fit)(X, y) for y in Y.T.toarray())
        seconds, labels = time.perf_counter() - start, np.column_stack([m.predict(X_test) for m in models])
    else:
        model = train(X, Y, tree=False)
        seconds, labels = time.perf_counter() - start, jaxml.predict(model, X_test)
    return {"train": seconds, "f1": f1_score(Y_test.toarray(), labels, average="micro")}


def stream(name: str, learner: str) -> Row:
    """Test-then-train on one shuffle of both splits."""
    import jax

    X, Y, X_test, Y_test = data.load(name)
    order = np.random.default_rng(0).permutation(len(Y) + len(Y_test))
    X, Y = (sparse.vstack if sparse.issparse(X) else np.vstack)([X, X_test])[order], np.r_[Y, Y_test][order]
    module, shape, start = getattr(jaxml, learner), (X.shape[1], Y.shape[1]), time.perf_counter()
    state = module.init(jax.random.key(0), *shape, sample=X) if learner == "elm" else module.init(*shape)
    state, _ = module.prequential(state, X, Y)
    return {"rate": len(Y) / (time.perf_counter() - start), "f1": module.running_metrics(state)["micro_f1"]}
