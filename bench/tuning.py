"""svm.tune: its quality on scaled features, and its speed beside the same fits made one by one."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.svm import SVC

from bench import data, machine
from bench.quality.sets import measured
from bench.runs import Figure, Row, Run
from bench.svm import sampling
from jaxml import IterativeStratifiedKFold, kernels, svm

# The timed grid surrounds scikit-learn's defaults, which on rows of norm 1 are a gamma of about 1 and C = 1.
GAMMAS, CS, FOLDS = (0.25, 0.5, 1.0), (1.0, 4.0, 16.0), 3
LIBSVM_LABELS = 8


def quality(run: Run) -> None:
    """The defaults on each training split, scored on the test split."""
    columns = {"Set".ljust(11): "{set}", "Micro F1": "{micro_f1:.3f}", "Log loss": "{log_loss:.4f}"}
    columns |= {"Seconds": "{seconds:.1f}", "Tuned for macro F1": "{macro_f1:.3f}"}
    names, table = run.sets(*data.NINE), run.table("quality", "svm.tune on the test splits", columns)
    if len(rows := [table.add({"set": name} | run.fresh(_tuned, name)) for name in names]) > 1:
        table.add(
            {key: np.mean([row[key] for row in rows]) for key in rows[0] if key != "set"} | {"set": "mean"}
        )


def _tuned(name: str) -> Row:
    (X, Y, X_test, Y_test), start = data.scaled(name), time.perf_counter()
    model, seconds = svm.tune(X, Y), time.perf_counter() - start
    macro = measured(Y_test, svm.predict(svm.tune(X, Y, metric="macro_f1"), X_test))["macro_f1"]
    row = measured(Y_test, svm.predict(model, X_test), svm.predict_proba(model, X_test))
    return row | {"seconds": seconds, "macro_f1": macro}


def speed(run: Run) -> None:
    """A 3 x 3 grid with 3 folds and the refit."""
    for name in run.sets("bibtex"):
        run.figures("speed", f"Seconds on {name}, for gamma in {GAMMAS} and C in {CS}", _times(name))


def _times(name: str) -> Iterator[Figure]:
    X, Y, _, _ = data.scaled(name)
    splits = list(IterativeStratifiedKFold(FOLDS).split(X, Y))
    grid = {"gamma": GAMMAS, "C": CS, "class_weight": None, "cv": splits, "progress": False}

    def seconds(work: Callable[[], Any]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def one_by_one() -> None:
        for gamma, C, (train, test) in itertools.product(GAMMAS, CS, splits):
            fitted = svm.train(X[train], Y[train], kernel=kernels.RBF(gamma), C=C, progress=False)
            svm.decision_function(fitted, X[test])
        svm.train(X, Y, kernel=best.kernel, C=best.C, progress=False)

    start, best = time.perf_counter(), svm.tune(X, Y, **grid)
    yield Figure("Seconds for `svm.tune`, with compilation", time.perf_counter() - start)
    # Both sides of the next comparison have compiled, and tune alone also fits thresholds and sigmoids.
    svm.decision_function(svm.train(X[splits[0][0]], Y[splits[0][0]], progress=False), X[splits[0][1]])
    exact = grid | {"early_dropping": False, "search_tol": 1e-3}
    yield Figure(
        "Warm, without early dropping and with `search_tol=1e-3`", seconds(lambda: svm.tune(X, Y, **exact))
    )
    yield Figure("The 28 fits one by one with `svm.train`, and the folds' scores", seconds(one_by_one))
    yield Figure(
        f"One LIBSVM fit on all cores, estimated from {LIBSVM_LABELS} labels", _libsvm_seconds(X, Y, best)
    )


def _libsvm_seconds(X: Any, Y: np.ndarray, best: svm.Model) -> float:
    """At the chosen setting, with a cache that holds the whole matrix."""
    sample = sampling.draw(Y, LIBSVM_LABELS)
    clock, kernel = sampling.Clock(sample), best.kernel

    def fit(label: int) -> None:
        SVC(C=best.C, gamma=kernel.gamma, cache_size=1000).fit(X, Y[:, label])

    return clock.time(lambda: clock.each(fit, sample.labels, machine.cores()))[1]


PARTS = {"speed": speed, "quality": quality}
