import tracemalloc

import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import jaxml
from jaxml import elm, linear, metrics
from jaxml.linear import streaming
from tests.oracles import documents

X, Y = documents(700, 400)
WEIGHTS = np.random.default_rng(0).integers(0, 3, 700)
pytestmark = pytest.mark.one_layout


def adagrad(X, Y, weights):
    """Each row's logits before it is learnt, in dense float64."""
    rows = X.toarray() / np.maximum(np.linalg.norm(X.toarray(), axis=1, keepdims=True), 1e-300)
    (coef, squares), scores = np.zeros((2, X.shape[1] + 1, Y.shape[1])), []
    for row, y, weight in zip(np.column_stack([rows, np.ones(len(Y))]), Y, weights, strict=True):
        scores.append(row @ coef)
        gradient = np.outer(row, weight * np.nan_to_num(expit(scores[-1]) - y))
        squares += gradient**2
        coef -= 1.5 * gradient / np.sqrt(squares + streaming._FLOOR)
    return np.array(scores)


@pytest.mark.parametrize("size", [1, 45, 700])
def test_any_blocks_give_the_scores_of_plain_adagrad(size):
    labels, state, scores = (
        np.where(np.random.default_rng(1).random(Y.shape) < 0.1, np.nan, Y),
        linear.init(400, 3),
        [],
    )
    for start in range(0, 700, size):
        block = slice(start, start + size)
        state, made = linear.prequential(state, X[block], labels[block], sample_weight=WEIGHTS[block])
        scores.append(made)
    np.testing.assert_allclose(np.vstack(scores), adagrad(X, labels, WEIGHTS), atol=1e-3)
    whole = linear.update(linear.init(400, 3), X, labels, sample_weight=WEIGHTS)
    assert linear.running_metrics(state) == pytest.approx(linear.running_metrics(whole))
    assert (state.threshold, state.rows_seen) == (whole.threshold, 700)


def test_the_running_metrics_count_what_predict_gave_before_each_row():
    state, answers = linear.init(400, 3, min_labels=1), []
    for row in range(100):
        answers.append(linear.predict(state, X[[row]])[0])
        state = linear.update(state, X[[row]], Y[[row]])
    assert linear.running_metrics(state)["micro_f1"] == pytest.approx(metrics.micro_f1(Y[:100], answers))


def test_an_earlier_state_stays_as_it_was_and_a_saved_one_goes_on(tmp_path):
    state = linear.init(400, 3)
    for block in slice(300), slice(300, 302):
        state = linear.update(state, X[block], Y[block])
    before = jaxml.predict_proba(state, X)
    jaxml.save(state, tmp_path / "state.jaxml")
    after = [linear.update(one, X[302:], Y[302:]) for one in (state, jaxml.load(tmp_path / "state.jaxml"))]
    np.testing.assert_array_equal(jaxml.predict_proba(state, X), before)
    np.testing.assert_array_equal(*(jaxml.decision_function(one, X) for one in after))


def test_late_tags_are_learnt_as_if_earlier_rows_lacked_them():
    names = [f"tag{j:02}" for j in range(20)]
    tags = [
        [names[j] for j in np.flatnonzero(row)] + [names[3 + i % 17]] * (i >= 300) for i, row in enumerate(Y)
    ]
    late = linear.update(
        linear.update(linear.init(400, 3, label_names=names[:3]), X[:300], tags[:300]), X[300:], tags[300:]
    )
    known = linear.update(linear.init(400, 20, label_names=names), X, tags)
    assert late.label_names == tuple(names)
    np.testing.assert_allclose(jaxml.decision_function(late, X), jaxml.decision_function(known, X), atol=1e-4)


def test_a_row_costs_nothing_for_the_features_that_it_lacks():
    rows = sparse.random_array((2000, 10**9), density=5e-8, format="csr", rng=0)
    state = linear.update(linear.update(linear.init(10**9, 3), rows, np.ones((2000, 3))), rows[[0]], Y[:1])
    tracemalloc.start()
    linear.predict(linear.update(state, rows[[1]], Y[:1]), rows[[2]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**19


def test_a_long_row_and_no_rows_are_learnt_and_bad_ones_refused():
    state = linear.init(3000, 3)
    assert (
        linear.update(linear.update(state, np.ones((1, 3000)), Y[:1]), np.ones((0, 3000)), Y[:0]).rows_seen
        == 1
    )
    with pytest.raises(ValueError, match="NaN"):
        linear.update(state, np.full((1, 3000), np.nan), Y[:1])
    with pytest.raises(ValueError, match="overflow"):
        linear.update(linear.init(1, 3, normalize=False), [[1e30]], Y[:1])


@pytest.mark.parametrize("learner", [linear, elm], ids=["linear", "elm"])
def test_lists_of_tags_keep_their_columns_from_call_to_call(learner):
    def after(labels, **names):
        state = (
            linear.init(3, 2, **names)
            if learner is linear
            else elm.init(jax.random.key(0), 3, 2, n_hidden=8, **names)
        )
        for row, own in zip(np.eye(3), labels, strict=True):
            state = learner.update(state, row[None], [own])
        return jaxml.decision_function(state, np.eye(3))

    expected = after([[0, 1], [0, 0], [1, 0]])
    np.testing.assert_allclose(after([["dog"], [], ["cat"]], label_names=["cat", "dog"]), expected, atol=1e-5)
    np.testing.assert_allclose(after([{1}, set(), {0}]), expected, atol=1e-5)
    with pytest.raises(ValueError, match="Pass label_names"):
        after([["cat", "dog"]] * 3)


def test_a_traced_state_is_refused_by_name():
    with pytest.raises(ValueError, match="state cannot be traced"):
        jax.jit(jaxml.decision_function)(linear.init(3, 2), np.eye(3))
