"""Input that could give a wrong or a slow model without a word."""

import jax
import numpy as np
import pytest
from scipy import sparse

import jaxml
from bench.stress import mutation
from jaxml import elm, kernels, ridge, svm
from tests.oracles import libsvm_scores, tagged


@pytest.mark.parametrize("groups", [None, "pairs"])
def test_copies_of_a_row_do_not_reward_learning_by_heart(groups):
    X, Y = tagged(300)
    order = np.repeat(np.arange(300), 3) if groups is None else np.tile(np.arange(300), 3)
    groups = None if groups is None else order // 2 + 150 * (np.arange(900) // 300)
    model = svm.tune(X[order], Y[order], gamma=[0.5, 1000], C=10, class_weight=None, groups=groups)
    assert model.kernel.gamma == 0.5
    assert model.results["score"].max() < 0.9


def test_a_table_of_few_different_rows_still_tunes():
    X, _Y = tagged(2)
    model = svm.tune(np.tile(X, (20, 1)), np.tile(np.eye(2), (20, 1)), gamma=1, C=10, class_weight=None)
    assert model.results["score"].max() == 1


def test_a_new_ridge_between_partial_fits_is_applied_and_other_changes_are_refused():
    X, Y = tagged()
    learner = jaxml.OnlineELMClassifier(n_hidden=16, input_scale=0.4).partial_fit(X[:60], Y[:60])
    learner.set_params(ridge=100).partial_fit(X[60:], Y[60:])
    expected = elm.train(X, Y, n_hidden=16, input_scale=0.4, ridge=100)
    np.testing.assert_allclose(learner.state_.coef, expected.coef, atol=1e-5)
    with pytest.raises(ValueError, match=r"n_hidden cannot change.*back to 16"):
        learner.set_params(n_hidden=32).partial_fit(X, Y)
    assert learner.state_.rows_seen == 120
    assert learner.fit(X, Y).partial_fit(X, Y).state_.n_hidden == 32


@pytest.mark.parametrize("train", [svm.train, ridge.train])
def test_a_very_wide_model_costs_what_its_non_zeros_do(train, tmp_path):
    X, Y = tagged(300, 1)
    X = sparse.csr_array(X + 1)
    wide = sparse.csr_array((X.data, X.indices + 5_000_000, X.indptr), shape=(300, 10**7))
    options = {"kernel": kernels.RBF(3.0)} | ({"alpha": 1.0} if train is ridge.train else {})
    jaxml.save(train(wide, Y, **options), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 10**5
    other = sparse.csr_array((np.full(300, 0.5), np.zeros(300, int), np.arange(301)), shape=wide.shape)
    padded = [np.column_stack([X.toarray(), np.full(300, value)]) for value in (0, 0.5)]
    expected = jaxml.decision_function(train(padded[0], Y, **options), padded[1])
    np.testing.assert_allclose(
        jaxml.decision_function(jaxml.load(tmp_path / "model"), wide + other), expected, atol=0.01
    )


def test_empty_columns_of_sparse_labels_change_nothing_but_the_size(tmp_path):
    X, Y = tagged()
    wide, used = np.zeros((120, 500), int), [3, 77, 499]
    wide[:, used] = Y
    costs = np.linspace(1, 3, 500)
    with pytest.warns(UserWarning, match="labels 0, 1, 2, 4"):
        jaxml.save(svm.train(X, sparse.csr_array(wide), class_weight=costs), tmp_path / "model")
    model = jaxml.load(tmp_path / "model")
    scores = svm.decision_function(model, X)
    np.testing.assert_allclose(scores[:, used], libsvm_scores(X, Y, X, costs=costs[used]), atol=0.01)
    assert (
        np.flatnonzero(model.dual_coef.any(axis=0)).tolist()
        == np.flatnonzero(scores.max(axis=0) > -9).tolist()
        == used
    )
    np.testing.assert_array_equal(model.report.n_positive, wide.sum(axis=0))
    np.testing.assert_allclose(jax.jit(svm.decision_function)(model, X), scores, atol=1e-4)
    assert (tmp_path / "model").stat().st_size < 120 * 500


def test_a_sample_of_changed_files_is_read_or_refused(tmp_path):
    files = mutation.samples(tmp_path)
    read = [mutation.trial(seed, files, tmp_path) for seed in range(200)]
    assert 20 < sum(read) < 180
