import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse, stats

from jaxml import datasets, kernels, ridge
from jaxml.auto import scales, views
from jaxml.auto.features import Store


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_importances_are_the_mean_squared_slopes(numbers, form):
    X, Y = numbers
    expansion = ridge.train(form(X), Y, kernel=kernels.Exponential(0.3), alpha=0.1)._expansion

    def scores(x, own):
        distances = jnp.linalg.norm(jnp.where(own[:, None], 1, x - X), axis=1)
        return jnp.where(own, 0, jnp.exp(-0.3 * distances)) @ expansion.coef

    slopes = jax.jit(jax.vmap(jax.jacobian(scores)))(X, np.eye(100, dtype=bool))
    exact, found = (
        np.square(slopes).sum(axis=(0, 1)),
        scales.importances(expansion, form(X), np.random.default_rng(0)),
    )
    np.testing.assert_allclose(found / found.sum(), exact / exact.sum(), rtol=0.2)


def test_evened_measurements_are_their_ranks_with_ties_in_the_middle():
    rng = np.random.default_rng(0)
    parts = {views.NUMBERS: np.column_stack([np.exp(3 * rng.normal(size=900)), rng.poisson(0.7, 900)])}
    found = views.fit(parts, evened=True, weights={}).features(parts)
    ranks = stats.zscore(stats.rankdata(parts[views.NUMBERS], axis=0))
    np.testing.assert_allclose(found - found.mean(axis=0), ranks, atol=0.05)


def test_a_bag_of_counts_is_the_same_dense_and_sparse_and_drops_unused_columns():
    counts = np.random.default_rng(0).poisson(0.05, (50, 80)).astype(float)
    parts = [{views.NUMBERS: form(counts)} for form in (np.asarray, sparse.csr_array)]
    for own in parts:
        found = views.fit(own, evened=False, weights={}).features(own).toarray()
        lengths = np.maximum(np.linalg.norm(counts, axis=1, keepdims=True), 1)
        np.testing.assert_allclose(found, counts[:, counts.any(axis=0)] / lengths)


def test_sources_prepared_in_turn_join_to_the_preparation_of_all(table):
    data = datasets.read(table.assign(more=table.text.str[::-1]), labels="tags", ignore="user")
    store = Store(data, None)
    store.parts(("pairs", "characters"))
    assert len(store.text_columns) == 2
    whole = datasets.prepare(data, scale="none", terms=["pairs", "characters"])
    assert store.preparation({"characters", "pairs"}) == whole
