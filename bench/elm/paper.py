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
from bench.elm import PAPER_SETS, RECIPE, Tables
from bench.elm.learners import Jaxml, MLkNN, NumpyRLS, Pyoselm, River, dense, installed
from jaxml import elm, metrics

# The paper's block counts, taken here as one first block and equal later ones.
BLOCKS = {"yeast": 51, "scene": 48, "corel5k": 93, "enron": 48, "medical": 37}
FIRST_BLOCK = UNITS = RECIPE["n_hidden"]
# One set of trees serves all labels, so their cost grows with the label count; corel5k has 374.
FOREST_TREES = 30
SEEDS = 3
# A seed on corel5k takes about as long as one on all the other sets together.
FEWER_SEEDS = {"corel5k": 2}


def tables() -> Tables:
    print(__doc__)
    optional = {package for package in ("pyoselm", "river") if installed(package)}
    for name in PAPER_SETS:
        yield f"{name}: the published split", _compare(name, optional)
    yield (
        "Hamming loss at threshold 0 under cross-validation",
        [_consistency(name) for name in PAPER_SETS],
    )


def _compare(name: str, optional: set[str]) -> list[dict[str, Any]]:
    X, Y, X_test, Y_test = load(name)
    order = np.random.default_rng(0).permutation(len(Y))  # scene is sorted by class
    data = Split(dense(X)[order], Y[order], dense(X_test), Y_test)
    streaming: dict[str, Callable[[], Any]] = {
        "jaxml defaults": lambda: Jaxml(data.X_train, Y.shape[1]),
        "jaxml recipe": lambda: Jaxml(data.X_train, Y.shape[1], **RECIPE),
        "numpy RLS": lambda: NumpyRLS(X.shape[1], Y.shape[1], UNITS),
        "pyoselm": lambda: Pyoselm(UNITS),
        "river": River,
    }
    batch = {
        "ML-kNN": MLkNN(),
        "tree": DecisionTreeClassifier(random_state=0),
        "random forest": RandomForestClassifier(FOREST_TREES, random_state=0, n_jobs=-1),
    }
    rows = []
    for learner, make in streaming.items():
        if learner.startswith("jaxml"):
            _stream(make, data, BLOCKS[name])  # compiling is not timed
        if learner in optional or learner not in ("pyoselm", "river"):
            rows.append({"learner": learner} | _stream(make, data, BLOCKS[name]))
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


def _consistency(name: str) -> dict[str, Any]:
    X_train, Y_train, X_test, Y_test = load(name)
    X = (sparse.vstack if sparse.issparse(X_train) else np.vstack)([X_train, X_test])
    Y, seeds = np.vstack([Y_train, Y_test]), FEWER_SEEDS.get(name, SEEDS)
    row: dict[str, Any] = {"set": name, "seeds": seeds}
    for learner, settings in (("defaults", {"threshold": 0.0}), ("recipe", RECIPE)):
        for n_folds in (5, 10):
            losses = [_cross_validate(X, Y, n_folds, seed, settings) for seed in range(seeds)]
            row[f"{learner} {n_folds}-fold"] = float(np.mean(losses))
            row[f"sd {learner} {n_folds}"] = float(np.std(losses, ddof=1))
    return row


def _cross_validate(X: Any, Y: np.ndarray, n_folds: int, seed: int, settings: dict[str, Any]) -> float:
    errors = 0
    for train, test in KFold(n_folds, shuffle=True, random_state=seed).split(Y):
        state = elm.train(X[train], Y[train], seed=seed, **settings)
        errors += np.count_nonzero(elm.predict(state, X[test]) != Y[test])
    return errors / Y.size
