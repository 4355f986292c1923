import re
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

import jaxml
from jaxml import linear, metrics, review
from jaxml.linear import blocks, clustering, trees
from jaxml.runtime.backend import Backend
from tests.oracles import documents, tagged, topics

X, Y = tagged(80)
WEIGHTS = np.random.default_rng(0).integers(0, 3, 80)
pytestmark = pytest.mark.filterwarnings("ignore:Only one class")


@pytest.fixture(scope="module")
def many():
    """TF-IDF and sparse labels of 3,000 training rows and 200 new ones, with about 600 labels."""
    texts, tags = topics(3200, 600)
    X, Y = TfidfVectorizer().fit_transform(texts), MultiLabelBinarizer(sparse_output=True).fit_transform(tags)
    return X[:3000], Y[:3000], X[3000:], Y[3000:]


@pytest.fixture(scope="module")
def tree(many):
    with warnings.catch_warnings(action="ignore"):
        return linear.train(*many[:2], tree=True, beam=2)


@pytest.mark.parametrize("rows", [X, documents(80, 300)[0]], ids=["dense", "sparse"])
def test_without_an_intercept_the_scores_are_linearsvcs_on_each_labels_known_rows(rows):
    labels = np.where(np.random.default_rng(1).random(Y.shape) < 0.2, np.nan, Y)
    model = linear.train(
        rows, labels, C=0.7, intercept=False, tol=1e-6, sample_weight=WEIGHTS, dtype="float64"
    )
    for j, column in enumerate(labels.T):
        known = ~np.isnan(column) & (WEIGHTS > 0)
        peer = LinearSVC(C=0.7, fit_intercept=False, tol=1e-10, dual=False)
        peer.fit(sparse.csr_matrix(rows)[known].toarray(), column[known], sample_weight=WEIGHTS[known])
        np.testing.assert_allclose(
            jaxml.decision_function(model, rows)[:, j], peer.decision_function(rows), atol=2e-5
        )
    np.testing.assert_allclose(rows @ model.coef.toarray() + model.bias, jaxml.decision_function(model, rows))


def test_the_default_predicts_about_as_well_as_a_tight_tolerance(many):
    rough, tight = (linear.train(many[0], many[1][:, :40], tol=tol) for tol in (None, 0.01))
    found = [metrics.micro_f1(many[3][:, :40], jaxml.predict(model, many[2])) for model in (rough, tight)]
    assert found[0] > found[1] - 0.03 > 0.7


def test_a_tree_finds_the_labels(many):
    model = linear.train(*many[:2], tree=True)
    assert model.tree == (5, 128)
    assert metrics.precision_at_k(many[3], jaxml.top_labels(model, many[2], k=1), k=1) > 0.9


@pytest.mark.one_layout
@pytest.mark.parametrize(("leaf", "children"), [(128, 40), (8, 4), (7, 3)])
def test_a_beam_as_wide_as_the_tree_equals_scoring_every_label(many, monkeypatch, leaf, children):
    monkeypatch.setattr(trees, "LEAF_LABELS", leaf)
    monkeypatch.setattr(trees, "_MOST_CHILDREN", children)
    model, new = linear.train(many[0][:500], many[1][:500, :300], tree=True, beam=300), many[2][:30]
    scores, (labels, best) = jaxml.decision_function(model, new), jaxml.top_labels(model, new, k=7)
    np.testing.assert_array_equal(best, -np.sort(-scores, axis=1)[:, :7])
    np.testing.assert_array_equal(np.take_along_axis(scores, labels, axis=1), best)
    np.testing.assert_array_equal(jaxml.predict(model, new), scores >= -1)
    np.testing.assert_allclose(
        scores[0], by_definition(model._scorer, new[[0]].toarray()[0]), rtol=1e-4, atol=1e-5
    )


@pytest.mark.one_layout
def test_a_node_that_is_solved_in_several_blocks_equals_one_block(many, monkeypatch):
    monkeypatch.setattr(trees, "LEAF_LABELS", 8)
    monkeypatch.setattr(trees, "SMALLEST_WEIGHT", 0)
    scores, counts = [], []
    for narrowest in (40, 8):
        monkeypatch.setattr(trees, "_NARROWEST", narrowest)
        model = linear.train(many[0][:500], many[1][:500, :300], tree=True, tol=1e-4)
        scores.append(jaxml.decision_function(model, many[2][:30]))
        counts.append(trees.block_count(300))
    assert (model.tree, counts) == ((38, 8), [39, 43])
    np.testing.assert_allclose(*scores, rtol=5e-3, atol=5e-3)


def by_definition(tree, row):
    """Each label's score, from a walk down its own path."""
    scores, weights = np.zeros(tree.n_labels), tree.weights.matrix(max(tree.fanouts)).toarray()
    for depth, (fanout, first, _) in enumerate(tree._depths()):
        for place, label in enumerate(tree.order):
            node, child = divmod(place // int(np.prod(tree.fanouts[depth + 1 :])), fanout)
            lines = slice(*tree.starts[first + node : first + node + 2])
            margin = row[tree.features[lines]] @ weights[lines, child] + tree.bias[first + node, child]
            scores[label] -= max(1 - margin, 0) ** 3
    return scores


@pytest.mark.one_layout
@pytest.mark.parametrize("k", [1, 5, 130, 400, 9999])
def test_a_narrow_beam_still_gives_k_different_labels_with_their_own_scores(tree, many, k):
    labels, best = jaxml.top_labels(tree, many[2][:20], k=k)
    assert {len(set(row)) for row in labels.tolist()} == {min(k, tree.n_labels)}
    np.testing.assert_array_equal(
        np.take_along_axis(jaxml.decision_function(tree, many[2][:20]), labels, 1), best
    )


@pytest.mark.one_layout
def test_a_tree_is_saved_explained_and_given_no_rows(tree, many, tmp_path):
    jaxml.save(tree, tmp_path / "tree.jaxml")
    loaded, new = jaxml.load(tmp_path / "tree.jaxml"), many[2]
    assert jaxml.predict_tags(loaded, new, min_labels=2) == jaxml.predict_tags(tree, new, min_labels=2)
    assert jaxml.predict(tree, new, top_k=3, sparse_output=True).nnz == 600
    assert (jaxml.predict_tags(tree, new[:0]), jaxml.top_labels(tree, new[:0])[0].shape) == ([], (0, 5))
    assert review.explain(tree, new[[0]], int(many[3][[0]].indices[0])).features["effect"].max() > 0.1
    with pytest.raises(ValueError, match="top_labels"):
        jaxml.decision_function(tree, new, memory_budget=10**5)


@pytest.mark.parametrize("has_tree", [False, True])
def test_constant_labels_and_empty_rows_give_finite_scores_in_order(many, has_tree):
    rows = sparse.vstack([many[0][:300], sparse.csr_array((2, many[0].shape[1]))])
    labels = np.pad(many[1][:300, :200].toarray(), ((0, 2), (0, 2)))
    labels[:, -1] = 1
    with pytest.warns(UserWarning, match="Only one class"):
        scores = jaxml.decision_function(linear.train(rows, labels, tree=has_tree), rows)
    assert np.isfinite(scores).all()
    assert (scores[:, -1] == scores.max(axis=1)).all()
    assert (scores[:, -2] < scores[:, labels.any(axis=0)].min(axis=1)).all()


@pytest.mark.one_layout
def test_clusters_follow_the_labels_words():
    rng = np.random.default_rng(0)
    topic = rng.permutation(np.arange(64) // 16)
    vectors = sparse.csr_array((rng.random((64, 80)) < 0.5) * (np.arange(80) // 20 == topic[:, None]) / 3)
    assert (
        np.ptp(topic[clustering.order(vectors, [8], 0, Backend.of("cpu", None))].reshape(4, 16), axis=1) == 0
    ).all()


@pytest.mark.one_layout
def test_nothing_the_size_of_all_rows_or_features_by_all_labels_is_built():
    rows = sparse.random_array((4000, 20_000), density=1e-3, format="csr", dtype=np.float32, rng=0)
    labels = sparse.eye_array(4000, 200_000, format="csr")
    tracemalloc.start()
    model = linear.train(rows, labels)
    found = jaxml.predict(model, rows[:500], top_k=1, sparse_output=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.nnz, len(model.tree)) == (500, 3)
    assert peak < 150e6


@pytest.mark.one_layout
@pytest.mark.parametrize("has_tree", [False, True])
def test_a_budget_is_refused_with_the_bytes_that_are_enough(many, has_tree):
    with pytest.raises(ValueError, match="needs at least") as refused:
        linear.train(*many[:2], tree=has_tree, memory_budget="1MiB")
    needed = int(re.search(r"at least (\d+) bytes", str(refused.value))[1])
    tracemalloc.start()
    model = linear.train(*many[:2], tree=has_tree, memory_budget=needed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < needed + 2**22
    np.testing.assert_array_equal(
        *(jaxml.top_labels(one, many[2])[1] for one in (model, linear.train(*many[:2], tree=has_tree)))
    )


def test_running_out_of_passes_warns(monkeypatch):
    monkeypatch.setattr(blocks, "_MOST_PASSES", 2)
    with pytest.warns(ConvergenceWarning, match="scale"):
        linear.train(X + 50, Y, tol=1e-4)


@pytest.mark.one_layout
@pytest.mark.parametrize("option", [{"tree": "yes"}, {"intercept": 1.0}, {"C": 0}, {"tol": -1}, {"beam": 0}])
def test_a_bad_option_is_named(option):
    with pytest.raises(jaxml.InputError) as refused:
        linear.train(X, Y, **option)
    assert [refused.value.option] == list(option)


@pytest.mark.one_layout
@pytest.mark.parametrize("options", [{"C": 1e-3}, {"sample_weight": np.full(3000, 1 / 3000)}])
def test_a_small_cost_leaves_a_tree_the_weights_that_matter(many, options, monkeypatch):
    def precision():
        model = linear.train(*many[:2], tree=True, **options)
        return metrics.precision_at_k(many[3], jaxml.top_labels(model, many[2], k=1), k=1)

    pruned = precision()
    monkeypatch.setattr(trees, "SMALLEST_WEIGHT", 0)
    assert pruned > 0.9 * precision() > 0.05


@pytest.mark.one_layout
def test_a_tree_predicts_as_many_labels_as_pass_the_threshold(many):
    model, new = linear.train(*many[:2], tree=True), many[2][:5]
    scores = jaxml.decision_function(model, new)
    threshold = np.median(scores)
    assert (scores >= threshold).sum(axis=1).max() > 200
    np.testing.assert_array_equal(jaxml.predict(model, new, threshold=threshold), scores >= threshold)
    assert len(jaxml.predict_tags(model, new, threshold=-np.inf)[0]) == model.n_labels
