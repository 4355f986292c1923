"""A file of `fit` holds no training row unless it was allowed to."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import jaxml
from jaxml.model.expansion import Expansion
from jaxml.runtime.arrays import dense
from jaxml.storage import container


def made(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 6))
    Y = np.column_stack([np.square(X[:, :3]).sum(axis=1) > 2.4, X[:, 3] * X[:, 4] > 0])
    if kind == "repeated rows":
        return np.repeat(X[:50], 2, axis=0), np.repeat(Y[:50], 2, axis=0)
    if kind == "table":
        return pd.DataFrame(X).add_prefix("x").assign(town=rng.choice(list("abc"), 100)), Y
    if kind == "numbers":
        return X, Y
    pairs = rng.integers(6, size=(300, 2))
    Y = np.column_stack([pairs.sum(axis=1) % 2, pairs[:, 0] == pairs[:, 1]])
    if kind == "counts":
        return sparse.csr_array(np.hstack([*np.eye(6)[pairs.T], rng.random((300, 60)) < 0.02])), Y
    return [
        f"left{a} and{rng.integers(9)} but{rng.integers(9)} so{rng.integers(9)} right{b}" for a, b in pairs
    ], Y


def stored_matrices(path):
    arrays = container.unpacked(path)[2]
    for name, array in arrays.items():
        if name.endswith(".indptr"):
            parts = (arrays[name.replace("indptr", part)] for part in ("data", "indices", "indptr"))
            yield sparse.csr_array(tuple(parts)).toarray()
        elif array.ndim == 2:
            yield from (array, array.T)


def forms_of_rows(model, X):
    """Yield the raw rows, each base model's features, and those as its kernel centres them."""
    table = model._table(X, np.dtype(np.float64))
    yield dense(table.numbers)
    for scorer, features in zip(model._scorer.scorers, model._features.transform(table)[0], strict=True):
        yield dense(features)
        if isinstance(scorer, Expansion):
            yield scorer.centring.rows(scorer.kernel, scorer.checked(features)[0]).dense()


@pytest.mark.filterwarnings("ignore:.*duplicates of only")
@pytest.mark.parametrize("keep_rows", [False, True])
@pytest.mark.parametrize("kind", ["numbers", "repeated rows", "table", "counts", "texts"])
def test_training_rows_are_in_the_file_only_with_keep_rows(kind, keep_rows, tmp_path, without_trees):
    X, Y = made(kind)
    jaxml.save(model := jaxml.fit(X, Y, keep_rows=keep_rows), path := tmp_path / "model")
    found = max(
        (
            cdist(rows, np.pad(stored, [(0, 0), (0, rows.shape[1] - stored.shape[1])])).min(axis=1) < 1e-4
        ).mean()
        for rows in forms_of_rows(model, X)
        for stored in [*stored_matrices(path), np.full((1, rows.shape[1]), np.inf)]
        if len(stored) and 0 < stored.shape[1] <= rows.shape[1]
    )
    assert found == keep_rows
    assert model._holds_rows == keep_rows


def test_quantiles_are_too_few_to_list_a_column(numbers, tmp_path):
    salaries = np.exp(3 * numbers[0])
    jaxml.save(jaxml.fit(salaries, numbers[1]), tmp_path / "model")
    stored = np.concatenate([array.ravel() for array in container.unpacked(tmp_path / "model")[2].values()])
    assert np.isin(salaries, stored).mean() < 0.15
