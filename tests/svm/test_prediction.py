import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jaxml import kernels, svm
from tests.oracles import KERNELS, dense, documents, tagged

X, Y = tagged()


@pytest.fixture(scope="module")
def model():
    return svm.train(X, Y, kernel=kernels.RBF(0.3), C=10)


def test_labels_are_the_scores_from_zero_or_else_the_best_one(model):
    scores = svm.decision_function(model, X)
    expected, empty = scores >= 0, (scores < 0).all(axis=1)
    assert 0 < empty.sum() < len(X)
    np.testing.assert_array_equal(svm.predict(model, X, min_labels=0), expected)
    expected[empty, scores[empty].argmax(axis=1)] = True
    np.testing.assert_array_equal(svm.predict(model, X), expected)


def test_top_k_min_labels_and_thresholds_can_be_chosen_at_prediction(model):
    scores = svm.decision_function(model, X)
    best_two = scores >= np.sort(scores, axis=1)[:, [1]]
    np.testing.assert_array_equal(svm.predict(model, X, top_k=2), best_two)
    np.testing.assert_array_equal(svm.predict(model, X, min_labels=2), best_two | (scores >= 0))
    assert svm.predict(model, X, top_k=9).all()
    cuts = scores[7]
    np.testing.assert_array_equal(svm.predict(model, X, threshold=cuts, min_labels=0), scores >= cuts)


def test_ties_go_to_the_earlier_label():
    twins = svm.train(X, Y[:, [0, 0, 0]])
    assert svm.predict(twins, X, top_k=2).tolist() == [[1, 1, 0]] * len(X)


@pytest.mark.parametrize("trained_on", [sparse.csr_array, dense])
def test_a_row_scores_the_same_however_it_is_stored(trained_on):
    rows, labels = documents()
    model = svm.train(trained_on(rows), labels, kernel=kernels.RBF(0.3))
    new = documents(rows=20, seed=1)[0]
    expected = KERNELS["rbf"][1](new, rows[model.support]) @ model.dual_coef + model.bias
    backwards = np.concatenate(
        [np.arange(*ends)[::-1] for ends in zip(new.indptr, new.indptr[1:], strict=False)]
    )
    unsorted = sparse.csr_array(
        (new.data[backwards], new.indices[backwards].astype(np.int64), new.indptr), new.shape
    )
    halves = sparse.csr_array(
        (np.repeat(new.data / 2, 2), np.repeat(new.indices, 2), 2 * new.indptr), new.shape
    )
    for form in (new, dense(new), unsorted, halves, new.tocsc(), jnp.asarray(dense(new))):
        np.testing.assert_allclose(svm.decision_function(model, form), expected, atol=2e-5)
    np.testing.assert_array_equal(unsorted.indices, new.indices[backwards])
    for row in (0, 5):  # the first has no non-zeros
        np.testing.assert_allclose(svm.decision_function(model, new[[row]]), expected[[row]], atol=2e-5)
    np.testing.assert_allclose(jax.jit(svm.decision_function)(model, dense(new)), expected, atol=2e-5)


@pytest.mark.parametrize("name", [*KERNELS, "precomputed"])
def test_jit_and_vmap_give_the_same_scores_and_labels(name):
    kernel, oracle = KERNELS.get(name, (kernels.Precomputed(), KERNELS["rbf"][1]))
    rows = oracle(X, X) if name == "precomputed" else X
    model = svm.train(rows, Y, kernel=kernel)
    scores = svm.decision_function(model, rows)
    np.testing.assert_allclose(jax.jit(svm.decision_function)(model, rows), scores, atol=1e-4)
    labels = jax.jit(jax.vmap(lambda part: svm.predict(model, part)))(rows.reshape(4, 30, -1))
    np.testing.assert_array_equal(labels.reshape(120, 3), svm.predict(model, rows))


def test_the_gradient_of_a_score_matches_its_formula(model):
    vectors, coef, x = X[model.support], model.dual_coef[:, 0], X[:1] + 0.1
    expected = -0.6 * (KERNELS["rbf"][1](x, vectors)[0] * coef) @ (x - vectors)
    slope = jax.grad(lambda rows: svm.decision_function(model, rows)[0, 0])(x)
    np.testing.assert_allclose(slope[0], expected, atol=1e-4)


def test_a_pickled_float64_model_keeps_its_values_and_dtype():
    model = svm.train(X, Y, dtype="float64")
    scores = svm.decision_function(model, X)
    again = svm.decision_function(pickle.loads(pickle.dumps(model)), X)
    assert again.dtype == np.float64
    np.testing.assert_array_equal(again, scores)


def test_dataframe_columns_are_matched_by_name_or_refused():
    table = pd.DataFrame(X, columns=list("abcdef"))
    model = svm.train(table, pd.DataFrame(Y, columns=list("xyz")))
    assert (model.feature_names, model.label_names) == (tuple("abcdef"), tuple("xyz"))
    np.testing.assert_array_equal(
        svm.decision_function(model, table.iloc[:, ::-1]), svm.decision_function(model, X)
    )
    with pytest.raises(ValueError, match="missing: 'a'; new: 'g'"):
        svm.predict(model, table.rename(columns={"a": "g"}))


def test_no_rows_give_empty_results(model):
    assert svm.decision_function(model, X[:0]).shape == svm.predict(model, X[:0]).shape == (0, 3)


def test_batches_of_any_size_need_few_compilations(model, compilations):
    many = tagged(rows=300)[0]
    with compilations() as seen:
        for count in range(1, 300, 7):
            svm.predict(model, many[:count])
    assert len(seen) <= 5


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (X[:, :5], {}, r"takes \(rows, 6 features\)"),
        (X * np.nan, {}, "is NaN"),
        (X * 1e30, {}, "overflows"),
        (X, {"top_k": 0}, "top_k is 0"),
        (X, {"top_k": 1, "threshold": 0}, "top_k replaces"),
        (X, {"threshold": [0, 0]}, "one per label"),
        (X, {"threshold": np.nan}, "threshold is NaN"),
    ],
)
def test_bad_input_is_refused_with_its_cause(model, rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        svm.predict(model, rows, **options)


def test_numbered_columns_in_another_order_are_matched_or_refused(model):
    table = pd.DataFrame(X)
    backwards = table[table.columns[::-1]]
    with pytest.raises(ValueError, match="numbered out of order"):
        svm.decision_function(model, backwards)
    trained = svm.train(backwards, Y, kernel=kernels.RBF(0.3), C=10)
    np.testing.assert_allclose(
        svm.decision_function(trained, table), svm.decision_function(trained, backwards), atol=1e-6
    )


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", "c"]])
def test_a_series_of_thresholds_or_costs_is_matched_by_its_index(names):
    costs = pd.Series([1.0, 2.0, 9.0], names)
    model, plain = (
        svm.train(X, pd.DataFrame(Y, columns=names), class_weight=c) for c in (costs[::-1], costs.to_numpy())
    )
    np.testing.assert_array_equal(model.bias, plain.bias)
    cuts = pd.Series([-99, 99, 99], names)[::-1]
    assert svm.predict(model, X, threshold=cuts).sum(axis=0).tolist() == [len(X), 0, 0]
    with pytest.raises(ValueError, match="does not list each label once"):
        svm.predict(model, X, threshold=cuts[1:])
