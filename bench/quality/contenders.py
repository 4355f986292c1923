"""Each contender on one set, for a fresh process. A time covers preparing, choosing, compiling and fitting.

A peer chooses its setting and one threshold on a fifth of the training rows, and is then fitted on all of
them.
"""

import itertools
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import GroupShuffleSplit
from sklearn.svm import SVC, LinearSVC

from bench import processes
from bench.quality import sets
from bench.runs import Row

# From training rows, their labels and other rows, to the scores of those.
Learner = Callable[[Any, np.ndarray, Any], np.ndarray]

# Runs in LibMultiLabel's own interpreter, and times itself so that starting that is not counted.
_LIBMULTILABEL = """
import sys, time
import numpy as np
from scipy import sparse
from libmultilabel import linear

X, Y, others = (sparse.csr_matrix(sparse.load_npz(f"{sys.argv[1]}/{i}.npz")) for i in range(3))
started = time.perf_counter()
model = linear.train_1vsrest(Y, X, options="-B 1", verbose=False)
np.save(f"{sys.argv[1]}/scores.npy", linear.predict_values(model, others))
print(time.perf_counter() - started)
"""


def fit(name: str, options: dict[str, Any], shuffled: bool = False) -> Row:
    import jaxml

    raw, train = sets.load(name), jaxml.fit
    Y = np.random.default_rng(0).permutation(raw.Y) if shuffled else raw.Y
    before, started, cpu = processes.peak_bytes(), time.perf_counter(), time.process_time()
    model = train(raw.X, Y, groups=raw.groups, **options)
    row: Row = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    row |= {"added_gib": (processes.peak_bytes() - before) / 2**30, "estimate": model.estimate}
    # Predicting the k commonest labels for every row, for the best k.
    counts = np.sort(Y.sum(axis=0))[::-1].cumsum()
    row["guessing"] = np.max(2 * counts / (len(Y) * np.arange(1, len(counts) + 1) + counts[-1]))
    return row | sets.measured(
        raw.Y_test, jaxml.predict(model, raw.X_test), jaxml.predict_proba(model, raw.X_test)
    )


def tune(name: str) -> Row:
    from jaxml import svm

    raw = sets.load(name)
    started, cpu = time.perf_counter(), time.process_time()
    X, Y, X_test, Y_test, groups = sets.prepared(raw)
    model = svm.tune(X, Y, groups=groups, progress=False)
    row = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    return row | sets.measured(Y_test, svm.predict(model, X_test), svm.predict_proba(model, X_test))


def svc_grid(name: str) -> Row:
    def learner(gamma: float, C: float) -> Learner:
        return _each_label(lambda X: SVC(C=C, gamma=gamma / (1 if sparse.issparse(X) else X.shape[1])))

    return _with_threshold(name, list(itertools.starmap(learner, itertools.product((0.5, 1, 2), (1, 4, 16)))))


def linear_svc(name: str) -> Row:
    """With characters where the text is all there is."""
    costs = (0.1, 0.3, 1)
    learners = [_each_label(lambda X, C=C: LinearSVC(C=C, random_state=0), "processes") for C in costs]
    return _with_threshold(name, learners, characters=name == "goemotions")


def lightgbm(name: str) -> Row:
    from lightgbm import LGBMClassifier

    return _with_threshold(name, [_each_label(lambda X: LGBMClassifier(n_jobs=1, verbose=-1))])


def libmultilabel(name: str, python: str) -> Row:
    waited = []

    def learner(*matrices: Any) -> np.ndarray:
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            for i, matrix in enumerate(matrices):
                sparse.save_npz(f"{folder}/{i}.npz", sparse.csr_matrix(matrix, dtype=np.float64), False)
            printed = subprocess.check_output([python, "-c", _LIBMULTILABEL, folder], text=True)
            waited.append(time.perf_counter() - started - float(printed.split()[-1]))
            return np.load(f"{folder}/scores.npy")

    row = _with_threshold(name, [learner])
    return row | {"seconds": row["seconds"] - sum(waited)}


def _each_label(make: Callable[[Any], Any], prefer: str = "threads") -> Learner:
    """On all cores. LIBLINEAR's threads would share one random generator, and wait for it."""

    def one(X: Any, y: np.ndarray, others: Any) -> np.ndarray:
        if y.min() == y.max():
            return np.full(others.shape[0], 1e3 if y[0] else -1e3)
        with warnings.catch_warnings(action="ignore"):
            model = make(X).fit(X, y)
            linear = isinstance(model, SVC | LinearSVC)
            return model.decision_function(others) if linear else model.predict(others, raw_score=True)

    return lambda X, Y, others: np.column_stack(
        Parallel(-1, prefer=prefer)(delayed(one)(X, y, others) for y in Y.T)
    )


def _with_threshold(name: str, learners: Sequence[Learner], *, characters: bool = False) -> Row:
    raw, started = sets.load(name), time.perf_counter()
    X, Y, X_test, Y_test, groups = sets.prepared(raw, characters=characters)
    splitter = GroupShuffleSplit(1, test_size=0.2, random_state=0)
    train, held = next(splitter.split(X, groups=np.arange(len(Y)) if groups is None else groups))
    tried = [
        (*_best_threshold(Y[held], learner(X[train], Y[train], X[held])), learner) for learner in learners
    ]
    _, threshold, best = max(tried, key=lambda trial: trial[0])
    scores = best(X, Y, X_test)
    return {"seconds": time.perf_counter() - started} | sets.measured(Y_test, scores >= threshold)


def _best_threshold(Y: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    precision, recall, thresholds = precision_recall_curve(Y.ravel(), scores.ravel())
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    return f1.max(), thresholds[f1.argmax()]
