"""The copied trees are LightGBM's, and they take part in `fit` as any base model does."""

import builtins

import jax
import lightgbm
import numpy as np
import pandas as pd
import pytest

import jaxml
from jaxml import review
from jaxml.auto import copied_trees
from jaxml.engines import Tiled
from jaxml.model.forest import Forest


def rows(count, seed, categories):
    """A number with gaps, one without, and a category with gaps."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(count, 2)), rng.integers(categories, size=count)])
    X[rng.random((count, 3)) < [0.2, 0, 0.1]] = np.nan
    return X


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("engine", ["numpy", "jax"])
def test_the_copies_give_lightgbms_scores_with_missing_values_and_unseen_categories(dtype, engine):
    X = rows(3000, 0, 70).astype(dtype)
    labels = [np.isnan(X[:, 0]) | (X[:, 1] > 1), (X[:, 2] % 3 == 0) ^ (X[:, 0] > 0), np.isnan(X[:, 2])]
    settings = {"objective": "binary", "num_leaves": 15, "min_data_per_group": 5, "verbosity": -1}
    boosters = [lightgbm.train(settings, lightgbm.Dataset(X, y, categorical_feature=[2]), 30) for y in labels]
    forest = copied_trees.forest([list(copied_trees.copied(b, 30)) for b in boosters], np.zeros(3, dtype), 3)
    assert len(forest.categories) > 2
    new = np.vstack([rows(500, 1, 200), [[0, np.nan, -1], [1e30, -1e30, 1e6]], X[:100]]).astype(dtype)
    expected = np.column_stack([booster.predict(new, raw_score=True) for booster in boosters])
    with jax.enable_x64(dtype == "float64"):
        scores = forest.scores(new, engine=Tiled.of(len(new), None, None) if engine == "jax" else None)
    np.testing.assert_allclose(scores, expected, atol=1e-5 if dtype == "float32" else 1e-12)


@pytest.fixture(scope="module")
def rules():
    X = pd.DataFrame(np.random.default_rng(0).random((600, 5)), columns=list("abcde"))
    return X, np.column_stack([(X.a > 0.7) & (X.b < 0.5), X.c > 0.4]).astype(float)


def has_trees(model):
    return any(isinstance(scorer, Forest) for scorer in model._scorer.scorers)


def test_trees_learn_rules_and_are_explained(rules):
    X, Y = rules
    model = jaxml.fit(X[:400], Y[:400])
    assert has_trees(model)
    assert np.mean(jaxml.predict(model, X[400:]) == Y[400:]) > 0.98
    row = {"a": 0.9, "b": 0.1, "c": 0.9, "d": 0.9, "e": 0.1}
    assert review.explain(model, row, 0).features["name"][0] == "a"


@pytest.mark.parametrize("by", ["unknown cells", "weights"])
def test_trees_pass_over_unknown_cells_and_rows_of_no_weight(rules, by):
    X, Y = rules
    given, ignored = Y[:400].copy(), np.arange(400) % 3 > 0
    given[ignored] = np.nan if by == "unknown cells" else 1 - given[ignored]
    model = jaxml.fit(X[:400], given, sample_weight=~ignored if by == "weights" else None)
    assert has_trees(model)
    assert np.mean(jaxml.predict(model, X[400:]) == Y[400:]) > 0.94


def test_without_openmp_fit_goes_on_and_a_saved_forest_still_predicts(rules, monkeypatch, tmp_path):
    jaxml.save(model := jaxml.fit(*rules), tmp_path / "model")
    usual = builtins.__import__

    def failing(name, *arguments, **options):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return usual(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", failing)
    with pytest.warns(UserWarning, match="apt install libgomp1"):
        assert not has_trees(jaxml.fit(*rules))
    loaded = jaxml.load(tmp_path / "model")
    np.testing.assert_array_equal(jaxml.predict(loaded, rules[0]), jaxml.predict(model, rules[0]))
