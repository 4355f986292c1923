"""The command's time from start to exit, beside a scikit-learn script.

Both read multi-label LIBSVM text, train an RBF SVM for each label at the same settings, and save it.
The script gets dense rows, on which LIBSVM is faster, and is tried on one core and on all. After one
untimed round, the first run of `jaxml train` starts from an empty compilation cache. Later runs take turns,
and the median is reported.
"""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import dump_svmlight_file

from bench import data, processes
from bench.runs import Run

PEER = """
import pickle, sys
from sklearn.datasets import load_svmlight_file
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import SVC

X, tags = load_svmlight_file(sys.argv[1], multilabel=True)
model = OneVsRestClassifier(SVC(), n_jobs=int(sys.argv[3]))
model.fit(X.toarray(), MultiLabelBinarizer().fit_transform(tags))
with open(sys.argv[2], "wb") as stream:
    pickle.dump(model, stream)
"""
COLUMNS = {
    "Whole process, start to exit": "{name}",
    "Runs": "{runs}",
    "Seconds": "{seconds:.2f}",
    "Range": "{least:.2f} to {most:.2f}",
    "CPU seconds": "{cpu:.2f}",
}


def timed(arguments: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU, which Windows does not report."""
    before, start = os.times(), time.perf_counter()
    ended = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=processes.ROOT, capture_output=True
    )
    seconds, after = time.perf_counter() - start, os.times()
    if ended.returncode:
        raise SystemExit(ended.stderr.decode(errors="replace"))
    return seconds, sum(after[2:4]) - sum(before[2:4])


def summary(name: str, runs: list[tuple[float, float]]) -> dict[str, object]:
    clock, cpu = zip(*runs, strict=True)
    middle = {"seconds": statistics.median(clock), "cpu": statistics.median(cpu)}
    return {"name": name, "runs": len(runs), "least": min(clock), "most": max(clock), **middle}


def largest_difference(file: str, ours: str, theirs: str) -> float:
    """Between the two saved models' scores on the training rows, to show that the work was the same."""
    import jaxml

    X = jaxml.datasets.read(file).X
    expected = pickle.loads(Path(theirs).read_bytes()).decision_function(X.toarray())
    return float(np.abs(jaxml.svm.decision_function(jaxml.load(ours), X) - expected).max())


def start(run: Run) -> None:
    """jaxml train on a LIBSVM file, and jaxml --help."""
    for name in run.sets("yeast"):
        _measure(run, name)


def _measure(run: Run, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dump_svmlight_file(
            *data.load(name)[:2], file := f"{folder}/train.svm", multilabel=True, zero_based=False
        )
        environment = processes.unrestrained(os.environ) | {"JAXML_CACHE_DIR": f"{folder}/cache"}
        # Both sides get bytecode, as after pip install. Without it the time goes to parsing the libraries.
        environment |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        ours, theirs = f"{folder}/model.jaxml", f"{folder}/model.pickle"
        train = ["-m", "jaxml", "train", file, "-o", ours]
        lines = {
            "jaxml train, later runs": train,
            "scikit-learn, one core": ["-c", PEER, file, theirs, "1"],
            "scikit-learn, all cores": ["-c", PEER, file, theirs, "-1"],
            "jaxml --help": ["-m", "jaxml", "--help"],
        }
        for arguments in lines.values():
            timed(arguments, environment | {"JAXML_CACHE_DIR": ""})
        runs = {"jaxml train, first run": [timed(train, environment)]}
        for _ in range(run.options.repeats):
            for line, arguments in lines.items():
                runs.setdefault(line, []).append(timed(arguments, environment))
        table = run.table("start", name, COLUMNS)
        for row in map(summary, runs, runs.values()):
            table.add(row)
        difference = largest_difference(file, ours, theirs)
    print(f"\nThe models' scores differ by at most {difference:.1e}.")


PARTS = {"start": start}
