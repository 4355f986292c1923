"""python -m bench.tuning [quality] [linear] [speed]"""

import itertools
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

from bench import data, machine
from bench.svm import sampling
from bench.tables import Record, Table
from jaxml import kernels, metrics, svm
from jaxml.selection import folds

PARTS = ("quality", "linear", "speed")
SETS = ("yeast", "scene", "emotions", "enron", "medical", "eukaryotego", "bibtex", "corel5k", "rcv1subset1")
# The timed grid surrounds scikit-learn's defaults, which on rows of norm 1 are a gamma of about 1 and C = 1.
GAMMAS, CS, FOLDS = (0.25, 0.5, 1.0), (1.0, 4.0, 16.0), 3
LIBSVM_LABELS = 8

# Runs in LibMultiLabel's own interpreter, whose pinned dependencies need not agree with ours.
_LINEAR = """
import sys
import numpy as np
from scipy import sparse
from libmultilabel import linear

X, Y, X_test = (sparse.csr_matrix(sparse.load_npz(f"{sys.argv[1]}/{n}.npz")) for n in ("X", "Y", "X_test"))
np.random.seed(0)
model = getattr(linear, sys.argv[2])(Y, X, options="-B 1 -m 1", verbose=False)
np.save(f"{sys.argv[1]}/scores.npy", linear.predict_values(model, X_test))
"""


def prepared(name: str) -> data.Split:
    """Dense features standardised by the training rows; sparse rows normalised."""
    X, Y, X_test, Y_test = data.load(name)
    transform = normalize if sparse.issparse(X) else StandardScaler().fit(X).transform
    return data.Split(transform(X), Y, transform(X_test), Y_test)


def quality(sets: Sequence[str], record: Record) -> None:
    figures = {
        "micro F1": "{micro_f1:.3f}",
        "macro F1": "{macro_f1:.3f}",
        "log loss": "{log_loss:.4f}",
        "of frequencies": "{base_log_loss:.4f}",
        "Brier": "{brier:.4f}",
        "of frequencies ": "{base_brier:.4f}",
    }
    for metric in ("micro_f1", "macro_f1"):
        columns = {"set": "{set:11}", **figures, "gamma, C, DEC": "{gamma:g}, {C:g}, {dec_alpha:g}"}
        table, rows = Table(f"svm.tune(metric={metric!r}) on the test splits", columns), []
        for name in sets:
            rows.append({"set": name, "metric": metric} | _tuned(prepared(name), metric))
            _report(table, record, "quality", rows[-1])
        _report(table, record, "quality", {"metric": metric} | _mean(rows))


def _tuned(split: data.Split, metric: str) -> dict[str, float]:
    model = svm.tune(split.X_train, split.Y_train, metric=metric, progress=False)
    results: Any = model.results
    chosen = {key: results[key][results["rank"].argmin()] for key in ("gamma", "C", "dec_alpha")}
    # Half a row of each class keeps the baseline finite for a label that training never saw.
    frequencies = (split.Y_train.sum(axis=0) + 0.5) / (len(split.Y_train) + 1)
    losses = _losses(split.Y_test, svm.predict_proba(model, split.X_test).astype(np.float64))
    base = {f"base_{key}": value for key, value in _losses(split.Y_test, frequencies).items()}
    return _f1(split.Y_test, svm.predict(model, split.X_test)) | losses | base | chosen


def _losses(Y: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Means over cells. As in scikit-learn, probabilities stay one float32 step away from 0 and 1."""
    step = float(np.finfo(np.float32).eps)
    of_truth = np.where(Y > 0, probabilities, 1 - probabilities)
    return {
        "log_loss": -np.log(of_truth.clip(step, 1 - step)).mean(),
        "brier": np.square(1 - of_truth).mean(),
    }


def linear(sets: Sequence[str], python: str, record: Record) -> None:
    if subprocess.run([python, "-c", "import libmultilabel.linear"], capture_output=True).returncode:
        print(f"\nLibMultiLabel is skipped: {python} cannot import it. Pass --libmultilabel PYTHON.")
        return
    columns = {"set": "{set:11}", "micro F1": "{micro_f1:.3f}", "macro F1": "{macro_f1:.3f}"}
    table, rows = Table("LibMultiLabel, C = 1 with a bias", columns | {"method": "{method}"}), []
    for name in sets:
        rows.append({"set": name} | _linear(prepared(name), python))
        _report(table, record, "linear", rows[-1])
    _report(table, record, "linear", _mean(rows))


def _linear(split: data.Split, python: str) -> dict[str, Any]:
    """With its thresholding, or where that fails with plain one-versus-rest."""
    with tempfile.TemporaryDirectory() as folder:
        for name, matrix in zip(("X", "Y", "X_test"), split, strict=False):
            sparse.save_npz(f"{folder}/{name}.npz", sparse.csr_matrix(matrix, dtype=np.float64))
        for method in ("train_thresholding", "train_1vsrest"):
            ended = subprocess.run([python, "-c", _LINEAR, folder, method], capture_output=True, text=True)
            if not ended.returncode:
                return _f1(split.Y_test, np.load(f"{folder}/scores.npy") > 0) | {"method": method}
            print(f"{method} failed: {ended.stderr.strip().rpartition(chr(10))[2]}", file=sys.stderr)
    raise SystemExit("LibMultiLabel imports but cannot train. Check its environment.")


def speed(name: str, record: Record) -> None:
    X, Y, _, _ = prepared(name)
    owner = folds.assign(np.where(Y > 0, 1, -1), FOLDS)
    splits = [(np.flatnonzero(owner != fold), np.flatnonzero(owner == fold)) for fold in range(FOLDS)]
    grid = {"gamma": GAMMAS, "C": CS, "class_weight": None, "cv": splits, "progress": False}
    title = f"{name}: gamma in {GAMMAS}, C in {CS}, {FOLDS} folds and the refit, on {machine.cores()} cores"
    table = Table(title, {"run": "{run:66}", "seconds": "{seconds:.1f}", "CPU seconds": "{cpu_seconds:.1f}"})

    def timed(run: str, work: Callable[[], Any]) -> Any:
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        row = {"run": run, "seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
        _report(table, record, "speed", row)
        return result

    def one_by_one() -> None:
        for gamma, C, (train, test) in itertools.product(GAMMAS, CS, splits):
            fitted = svm.train(X[train], Y[train], kernel=kernels.RBF(gamma), C=C, progress=False)
            svm.decision_function(fitted, X[test])
        svm.train(X, Y, kernel=best.kernel, C=best.C, progress=False)

    best = timed("svm.tune, first call, compiling included", lambda: svm.tune(X, Y, **grid))
    # Both sides of the next comparison have compiled, and tune alone also fits thresholds and sigmoids.
    svm.decision_function(svm.train(X[splits[0][0]], Y[splits[0][0]], progress=False), X[splits[0][1]])
    grid["early_dropping"] = False
    timed("svm.tune, no early dropping", lambda: svm.tune(X, Y, **grid))
    timed("svm.train and decision_function, one by one", one_by_one)
    timed(
        "svm.tune, no early dropping, folds solved as exactly as svm.train",
        lambda: svm.tune(X, Y, search_tol=1e-3, **grid),
    )
    run = (
        f"one LIBSVM fit on all cores, estimated from {min(LIBSVM_LABELS, Y.shape[1])} of {Y.shape[1]} labels"
    )
    _report(table, record, "speed", {"run": run, "seconds": _libsvm_seconds(X, Y, best)})


def _libsvm_seconds(X: Any, Y: np.ndarray, best: svm.Model) -> float:
    """At the chosen setting, with a cache that holds the whole matrix."""
    sample = sampling.draw(Y, LIBSVM_LABELS)
    clock, kernel = sampling.Clock(sample), best.kernel

    def fit(label: int) -> None:
        SVC(C=best.C, gamma=kernel.gamma, cache_size=1000).fit(X, Y[:, label])

    return clock.time(lambda: clock.each(fit, sample.labels, machine.cores()))[1]


def _f1(Y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {"micro_f1": metrics.micro_f1(Y, predicted), "macro_f1": metrics.macro_f1(Y, predicted)}


def _mean(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {"set": "mean"} | {key: np.mean([row[key] for row in rows]) for key in ("micro_f1", "macro_f1")}


def _report(table: Table, record: Record, section: str, row: dict[str, Any]) -> None:
    known = {
        key: None if isinstance(value, float) and np.isnan(value) else value for key, value in row.items()
    }
    table.add(row)
    record.add(section, known)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--set", "sets", multiple=True, help="A data set; repeat for more. By default nine, and bibtex for speed."
)
@click.option("--libmultilabel", "python", default=sys.executable, help="A Python that has LibMultiLabel.")
@click.option("--json", "path", type=click.Path(dir_okay=False, path_type=Path), help="Where results go.")
def main(parts: tuple[str, ...], sets: tuple[str, ...], python: str, path: Path | None) -> None:
    """Measure svm.tune. All parts run unless some are named; "linear" is LibMultiLabel's quality."""
    warnings.filterwarnings("ignore", "Only one class")  # several sets have labels with no training positive
    parts, record = parts or PARTS, Record("tuning", path)
    if "speed" in parts:  # first, so that its first call finds nothing compiled
        speed(sets[0] if sets else "bibtex", record)
    if "quality" in parts:
        quality(sets or SETS, record)
    if "linear" in parts:
        linear(sets or SETS, python, record)


if __name__ == "__main__":
    main()
