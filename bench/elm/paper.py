"""The experiment of Venkatesan, Er, Wu and Pratama (2016), on its five sets.

scikit-learn's tree and random forest stand in for its PCT, RF-PCT and RFML-C4.5. QWML is left out.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

from bench.data import Split, load
from bench.elm import PAPER_SETS, PAPER_SETTINGS
from bench.elm.learners import Jaxml, MLkNN, NumpyRLS, Pyoselm, River, dense
from bench.runs import Run, installed
from jaxml import elm, metrics

# The paper's training seconds and block counts, taken here as one first block and equal later ones.
_REPORTED = {
    "yeast": (0.114, 51),
    "scene": (2.329, 48),
    "corel5k": (5.365, 93),
    "enron": (0.63, 48),
    "medical": (0.663, 37),
}
_USUAL_BLOCKS, _PAPERS_YEAST = 50, "0.206 ± 0.001"
_OURS = "jaxml, the paper's settings"
_METRICS = ("Hamming", "accuracy", "precision", "recall", "F1", "train s", "test s", "ms per block")
FIRST_BLOCK = UNITS = PAPER_SETTINGS["n_hidden"]
# One set of trees serves all labels, so their cost grows with the label count; corel5k has 374.
FOREST_TREES = 30
SEEDS = 3


def paper(run: Run) -> None:
    """The paper's experiment, and then its times and its cross-validation beside ours."""
    print(__doc__)
    optional, ours = set(filter(installed, ("pyoselm", "river"))), {}
    columns = {"Learner".ljust(27): "{learner}"} | {name: f"{{{name}:.4g}}" for name in _METRICS}
    for name in (names := run.sets(*PAPER_SETS)):
        table = run.table("paper", f"{name}: the published split", columns)
        rows = [table.add({"set": name} | row) for row in _compare(name, optional)]
        ours[name] = next(row for row in rows if row["learner"] == _OURS)
    columns = {"Set".ljust(8): "{set}", "Blocks": "{blocks}", "Seconds in the paper": "{paper:.3f}"}
    table = run.table("paper-times", "Training, on other hardware", columns | {"Here": "{train s:.3f}"})
    for name in filter(_REPORTED.__contains__, names):
        table.add(ours[name] | dict(zip(("paper", "blocks"), _REPORTED[name], strict=True)))
    columns = {"Set".ljust(8): "{set}", "Folds": "{folds}", "In the paper ": "{paper}"}
    columns |= {"Its settings, here": "{settings}", "jaxml's defaults": "{defaults}"}
    table = run.table("paper-folds", "Hamming loss at threshold 0 under cross-validation", columns)
    for name in (name for name in names if run.options.sets or name == "yeast"):
        for folds in 5, 10:
            table.add(_consistency(name, folds) | {"paper": _PAPERS_YEAST if name == "yeast" else None})


def _compare(name: str, optional: set[str]) -> list[dict[str, Any]]:
    X, Y, X_test, Y_test = load(name)
    order = np.random.default_rng(0).permutation(len(Y))  # scene is sorted by class
    data = Split(dense(X)[order], Y[order], dense(X_test), Y_test)
    streaming: dict[str, Callable[[], Any]] = {
        "jaxml defaults": lambda: Jaxml(data.X_train, Y.shape[1]),
        _OURS: lambda: Jaxml(data.X_train, Y.shape[1], **PAPER_SETTINGS),
        "numpy RLS": lambda: NumpyRLS(X.shape[1], Y.shape[1], UNITS),
        "pyoselm": lambda: Pyoselm(UNITS),
        "river": River,
    }
    batch = {
        "ML-kNN": MLkNN(),
        "tree": DecisionTreeClassifier(random_state=0),
        "random forest": RandomForestClassifier(FOREST_TREES, random_state=0, n_jobs=-1),
    }
    rows, blocks = [], _REPORTED.get(name, (0, _USUAL_BLOCKS))[1]
    for learner, make in streaming.items():
        if learner.startswith("jaxml"):
            _stream(make, data, blocks)  # compiling is not timed
        if learner in optional or learner not in ("pyoselm", "river"):
            rows.append({"learner": learner} | _stream(make, data, blocks))
    for learner, model in batch.items():
        start = time.perf_counter()
        model.fit(data.X_train, data.Y_train)
        rows.append({"learner": learner} | _test(model, data, time.perf_counter() - start))
    return rows


def _stream(make: Callable[[], Any], data: Split, n_blocks: int) -> dict[str, float]:
    blocks = [
        np.arange(FIRST_BLOCK),
        *np.array_split(np.arange(FIRST_BLOCK, len(data.Y_train)), n_blocks - 1),
    ]
    start = time.perf_counter()
    learner = make()
    for rows in blocks:
        learner.learn(data.X_train[rows], data.Y_train[rows])
    seconds = time.perf_counter() - start
    return _test(learner, data, seconds) | {"ms per block": 1e3 * seconds / n_blocks}


def _test(learner: Any, data: Split, train_seconds: float) -> dict[str, float]:
    start = time.perf_counter()
    given = learner.predict(data.X_test)
    seconds = time.perf_counter() - start
    result = metrics.evaluate(data.Y_test, given)
    precision, recall = result["example_precision"], result["example_recall"]
    return {
        "Hamming": result["hamming_loss"],
        "accuracy": result["example_accuracy"],
        "precision": precision,
        "recall": recall,
        # The first author's F1: the harmonic mean of the two means, not the mean of each row's F1.
        "F1": 2 * precision * recall / (precision + recall) if recall else 0.0,
        "train s": train_seconds,
        "test s": seconds,
    }


def _consistency(name: str, n_folds: int) -> dict[str, Any]:
    X_train, Y_train, X_test, Y_test = load(name)
    X = (sparse.vstack if sparse.issparse(X_train) else np.vstack)([X_train, X_test])
    Y, row = np.vstack([Y_train, Y_test]), {"set": name, "folds": n_folds}
    for learner, settings in (("defaults", {"threshold": 0.0}), ("settings", PAPER_SETTINGS)):
        losses = [_cross_validate(X, Y, n_folds, seed, settings) for seed in range(SEEDS)]
        row[learner] = f"{np.mean(losses):.4f} ± {np.std(losses, ddof=1):.4f}"
    return row


def _cross_validate(X: Any, Y: np.ndarray, n_folds: int, seed: int, settings: dict[str, Any]) -> float:
    errors = 0
    for train, test in KFold(n_folds, shuffle=True, random_state=seed).split(Y):
        state = elm.train(X[train], Y[train], seed=seed, **settings)
        errors += np.count_nonzero(elm.predict(state, X[test]) != Y[test])
    return errors / Y.size
