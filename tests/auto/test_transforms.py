import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, stats

import jaxml
from jaxml import datasets, kernels, ridge
from jaxml.auto import relevance
from jaxml.auto.blocks import BlockStore
from jaxml.auto.learners import KernelRidge, LinearSVM
from jaxml.auto.search import Search
from jaxml.auto.transforms import Transform
from jaxml.features import text
from jaxml.features.numbers import Numbers
from jaxml.features.steps import Computation
from jaxml.runtime.arrays import dense


def as_blocks(X):
    return {Numbers.fit(X, "none"): X}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_relevance_is_the_mean_squared_slope(numbers, form):
    X, Y = numbers
    expansion = ridge.train(form(X), Y, kernel=kernels.Exponential(0.3), alpha=0.1)._scorer

    def scores(x, own):
        distances = jnp.linalg.norm(jnp.where(own[:, None], 1, x - X), axis=1)
        return jnp.where(own, 0, jnp.exp(-0.3 * distances)) @ expansion.coef

    slopes = jax.jit(jax.vmap(jax.jacobian(scores)))(X, np.eye(100, dtype=bool))
    exact, found = (
        np.square(slopes).sum(axis=(0, 1)),
        relevance.measure(expansion, form(X), np.random.default_rng(0)),
    )
    np.testing.assert_allclose(found / found.sum(), exact / exact.sum(), rtol=0.2)


def test_quantile_transformed_measurements_are_their_ranks_with_ties_in_the_middle():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.exp(3 * rng.normal(size=900)), rng.poisson(0.7, 900)])
    found = Transform.fit(as_blocks(X), quantiles=True).matrix()
    ranks = stats.zscore(stats.rankdata(X, axis=0))
    np.testing.assert_allclose(found - found.mean(axis=0), ranks, atol=0.05)


def test_a_bag_of_counts_is_the_same_dense_and_sparse_and_drops_unused_columns():
    counts = np.random.default_rng(0).poisson(0.05, (50, 80)).astype(float)
    for form in np.asarray, sparse.csr_array:
        found = Transform.fit(as_blocks(form(counts))).matrix().toarray()
        lengths = np.maximum(np.linalg.norm(counts, axis=1, keepdims=True), 1)
        np.testing.assert_allclose(found, counts[:, counts.any(axis=0)] / lengths)


def test_blocks_made_in_turn_are_those_of_one_preparation(table):
    data = datasets.read(table.assign(more=table.text.str[::-1]), labels="tags", ignore="user")
    store = BlockStore(data._table, data._labels, None)
    made = store.blocks(("pairs", "characters"))
    assert len(store.schema.text_columns) == 2
    whole = datasets.prepare(data, scale="none", terms=["pairs", "characters"])
    assert store.features({"characters", "pairs"}, []).blocks == whole._features.blocks
    again = Computation(data._table)
    for block, X in made.items():
        np.testing.assert_array_equal(dense(again(block)), dense(X))


def test_each_text_is_tokenised_once_to_train_and_once_to_predict(table, later, monkeypatch):
    seen, fold = [], text.NORMALISERS["fold"]
    monkeypatch.setitem(text.NORMALISERS, "fold", lambda one: seen.append(one) or fold(one))
    learners = [LinearSVM(analysers=("pairs", "characters")), KernelRidge(analysers=("pairs",))]
    monkeypatch.setattr(Search, "explore", lambda search, analysers: search.repeat(learners))
    model = jaxml.fit(table, "tags", groups="user")
    assert len(seen) == len(table)
    jaxml.predict(model, later)
    assert len(seen) == len(table) + len(later)
