from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

import jaxml
from jaxml import datasets, elm, linear, ridge, svm

TRAINING_ROWS, NEW_ROWS = 120, 40
LEARNERS = {
    "svm": lambda X, Y: svm.tune(X, Y, gamma=0.2, C=1.0, class_weight=None),
    "ridge": ridge.train,
    "elm": lambda X, Y: elm.train(X, Y, n_hidden=32),
    "linear": lambda X, Y: linear.train(X, Y),
    "fit": jaxml.fit,
}


class Case(NamedTuple):
    model: Any
    X: Any  # new rows, as plain Python or NumPy
    scores: np.ndarray


@pytest.fixture(scope="session")
def cases():
    """A model of each learner for a matrix, and one for a table with numbers, a category and text."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(TRAINING_ROWS + NEW_ROWS, 4))
    Y = pd.DataFrame(X + 0.4 * rng.normal(size=X.shape) > 0.4, columns=["b", "a", "d", "c"])
    rows = [
        {
            "size": None if i % 9 == 0 else row[0],
            "colour": "red" if row[1] > 0.4 else "blue",
            "note": f"the {'cat' if row[2] > 0.4 else 'dog'} sat on a {'mat' if row[3] > 0.4 else 'rug'} {i}",
        }
        for i, row in enumerate(X.tolist())
    ]
    data = datasets.read(rows[:TRAINING_ROWS], labels=Y[:TRAINING_ROWS], text="note")
    preparation, found = datasets.prepare(data, terms=["pairs", "characters"]), {}
    for name, train in LEARNERS.items():
        found[f"{name}-matrix"] = train(X[:TRAINING_ROWS], Y[:TRAINING_ROWS]), X[TRAINING_ROWS:]
        model = (
            train(data) if name == "fit" else preparation.attach(train(preparation.transform(data), data.Y))
        )
        found[f"{name}-table"] = model, rows[TRAINING_ROWS:]
    return {
        name: Case(model, new, jaxml.decision_function(model, new)) for name, (model, new) in found.items()
    }


@pytest.fixture(params=[f"{name}-{form}" for name in LEARNERS for form in ("matrix", "table")])
def case(request, cases):
    return cases[request.param]
