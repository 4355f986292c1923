"""Every learner at its defaults, beside scikit-learn. It runs when no benchmark is named."""

import functools
import time
import warnings
from typing import Any

from sklearn.metrics import f1_score

from bench import data
from bench.runs import Row, Run

OURS = ("svm.train", "ridge.train", "linear.train", "elm.train", "fit")
PEERS = ("SVC", "LinearSVC")


def measured(name: str, learner: str) -> Row:
    import jaxml

    warnings.simplefilter("ignore")
    X, Y, X_test, Y_test = data.scaled(name)
    train: Any
    if learner in PEERS:
        from sklearn import multiclass, svm

        train, predict = multiclass.OneVsRestClassifier(getattr(svm, learner)(), n_jobs=-1).fit, None
    else:
        train, predict = functools.reduce(getattr, learner.split("."), jaxml), jaxml.predict
    times = []
    for _ in range(2):
        start = time.perf_counter()
        model = train(X, Y)
        times.append(time.perf_counter() - start)
    labels = model.predict(X_test) if predict is None else predict(model, X_test)
    return {"first": times[0], "warm": times[1], "f1": f1_score(Y_test, labels, average="micro")}


def defaults(run: Run) -> None:
    """Training time and test micro F1, on scaled features."""
    columns = {"Set".ljust(11): "{set}", "Learner".ljust(12): "{learner}", "First fit, s": "{first:.2f}"}
    columns |= {"Second fit, s": "{warm:.2f}", "Micro F1": "{f1:.3f}"}
    names, table = run.sets("yeast"), run.table("defaults", "Each learner at its defaults", columns)
    for name in names:
        for learner in (*OURS, *PEERS):
            found = run.in_turns({learner: functools.partial(run.fresh, measured, name, learner)})
            table.add({"set": name, "learner": learner} | found[learner])


PARTS = {"defaults": defaults}
