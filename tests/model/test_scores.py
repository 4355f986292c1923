import jax.numpy as jnp
import numpy as np
import pytest

from jaxml.model.scores import Scores


@pytest.mark.parametrize("form", [np.asarray, jnp.asarray])
@pytest.mark.parametrize("k", [1, 3, 7, 20])
def test_the_top_is_the_start_of_a_stable_sort_however_many_scores_tie(form, k):
    values = np.random.default_rng(0).integers(0, 3, (50, 7)).astype(np.float32)
    order = np.argsort(-values, axis=1, kind="stable")[:, :k]
    for top in Scores(form(values)).top(k), Scores(form(values)).top(k + 2).top(k):
        np.testing.assert_array_equal(top.labels, order)
        np.testing.assert_array_equal(top.values, np.take_along_axis(values, order, axis=1))
