import numpy as np
import pandas as pd
import pytest

import jaxml
from jaxml.auto.learners import BoostedTrees

TOPICS = {
    "billing": "invoice payment charged",
    "login": "password locked account",
    "refund": "return money back",
}


def tickets(rows, seed=0):
    """Three tags follow the text, one follows a skewed number, and one a category."""
    rng, made = np.random.default_rng(seed), []
    for i in range(rows):
        tags = [tag for tag in TOPICS if rng.random() < 0.4]
        words = [word for tag in tags for word in rng.choice(TOPICS[tag].split(), 2)]
        words += [f"word{n}" for n in rng.integers(40, size=5)]
        amount, plan = np.exp(3 * rng.normal()), rng.choice(["free", "paid", "trial"])
        tags += ["large"] * int(amount > 4) + ["sales"] * int(plan == "trial")
        made.append((f"user{i // 3}", " ".join(rng.permutation(words)), amount, str(plan), tags))
    return pd.DataFrame(made, columns=["user", "text", "amount", "plan", "tags"])


@pytest.fixture(scope="session")
def table():
    return tickets(120)


@pytest.fixture(scope="session")
def later():
    return tickets(100, seed=1)


@pytest.fixture(scope="session")
def table_model(table):
    return jaxml.fit(table, "tags", groups="user")


@pytest.fixture(scope="session")
def numbers():
    """100 rows in which 2 of 6 columns decide 3 labels. One shape, so that the tests share their programs."""
    X = np.random.default_rng(0).normal(size=(100, 6))
    return X, np.column_stack([X[:, 0] > 0, X[:, 1] > 0.5, X[:, 0] + X[:, 1] < -0.5]).astype(int)


@pytest.fixture(scope="session")
def numbers_model(numbers):
    return jaxml.fit(*numbers)


@pytest.fixture
def without_trees(monkeypatch):
    """Trees learn `numbers` so well that the search would try little else."""
    monkeypatch.setattr(BoostedTrees, "is_available", lambda self: False)
