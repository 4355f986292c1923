"""Metrics of the best labels and ROC AUC, against scikit-learn and their definitions written as loops."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics as oracle

from jaxml import metrics

RNG = np.random.default_rng(0)
Y = (RNG.random((60, 9)) < np.linspace(0.5, 0.1, 9)).astype(float)
Y[0] = 0
SCORES, WEIGHTS = RNG.normal(size=Y.shape) + Y, RNG.integers(0, 4, len(Y))
AT_K = metrics.precision_at_k, metrics.recall_at_k, metrics.ndcg_at_k


def top(scores, k):
    columns = np.argsort(-scores, axis=1)[:, :k]
    return columns, np.take_along_axis(scores, columns, 1)


def by_definition(Y, scores, k, values):
    """Each row's precision, recall and nDCG, with a value for each label."""
    rows = []
    for truth, row in zip(Y, scores, strict=True):
        ranked = [label for label in np.argsort(-row) if not np.isnan(truth[label])][:k]
        gains, true = truth[ranked] * values[ranked], int(np.nansum(truth))
        gain = sum(value / np.log2(place + 2) for place, value in enumerate(gains))
        ideal = sum(1 / np.log2(place + 2) for place in range(min(k, true)))
        rows.append([gains.sum() / k, gains.sum() / (true or 1), gain / (ideal or 1)])
    return np.average(rows, axis=0, weights=WEIGHTS)


@pytest.mark.parametrize("k", [1, 3, 12])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scores_and_top_labels_give_the_definition(k, form):
    truth = np.where(np.arange(Y.size).reshape(Y.shape) % 11 == 0, np.nan, Y)
    expected = by_definition(truth, SCORES, k, np.ones(9))
    for scores in SCORES, top(SCORES, k + 1):
        found = [metric(form(truth), scores, k=k, sample_weight=WEIGHTS) for metric in AT_K]
        assert found == pytest.approx(expected)
    assert metrics.ndcg_at_k(form(Y), SCORES, k=k) == pytest.approx(oracle.ndcg_score(Y, SCORES, k=k))


def test_propensity_scoring_is_relative_to_the_best_ranking():
    chances = metrics.propensities(sparse.csr_array(Y))
    assert chances == pytest.approx(1 / (1 + (np.log(60) - 1) * 2.5**0.55 * (Y.sum(axis=0) + 1.5) ** -0.55))
    expected = by_definition(Y, SCORES, 3, 1 / chances) / by_definition(Y, Y / chances, 3, 1 / chances)
    options = {"k": 3, "propensities": chances, "sample_weight": WEIGHTS}
    assert [metric(Y, top(SCORES, 3), **options) for metric in AT_K] == pytest.approx(expected)


def test_a_tie_counts_against_the_relevant_label():
    assert metrics.precision_at_k([[1, 0, 0]], [[0, 0, 0]], k=2) == 0


@pytest.mark.parametrize("average", ["macro", "micro", "samples", None])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_roc_auc_is_scikit_learns_with_ties_and_weights(average, form):
    rows = Y.any(axis=1)
    truth, scores, options = (
        Y[rows],
        SCORES[rows].round(),
        {"average": average, "sample_weight": WEIGHTS[rows]},
    )
    expected = oracle.roc_auc_score(truth, scores, **options)
    assert metrics.roc_auc(form(truth), form(scores), **options) == pytest.approx(expected)
    columns, values = top(SCORES[rows], 3)
    np.put_along_axis(spread := np.full(truth.shape, -9.0), columns, values, 1)
    expected = oracle.roc_auc_score(truth, spread, **options)
    assert metrics.roc_auc(form(truth), (columns, values), **options) == pytest.approx(expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_roc_auc_skips_unknown_cells_and_labels_of_one_class(form):
    truth, scores = [[1, 0, 1], [0, 0, 1], [np.nan, 0, 1]], [[1, 0, 1], [0, 2, 0], [5, 1, 0]]
    np.testing.assert_equal(metrics.roc_auc(form(truth), form(scores), average=None), [1, np.nan, np.nan])
    assert metrics.roc_auc(form(truth), form(scores)) == 1


def test_a_million_labels_cost_only_the_stored_cells():
    truth = sparse.eye_array(20_000, 1_000_000, format="csr")
    pair = np.arange(20_000)[:, None] + [1, 0], np.tile([2.0, 1.0], (20_000, 1))
    tracemalloc.start()
    found = (
        [metric(truth, pair, k=2) for metric in AT_K],
        metrics.roc_auc(truth, pair),
        metrics.micro_f1(truth, truth),
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == (pytest.approx([0.5, 1, 1 / np.log2(3)]), pytest.approx(1, abs=1e-4), 1)
    assert peak < 300e6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.precision_at_k(Y, top(SCORES, 2), k=3), "Ask top_labels for 3"),
        (lambda: metrics.precision_at_k(Y, top(SCORES, 5)[::-1]), "in that order"),
        (lambda: metrics.precision_at_k(Y[:, :4], top(SCORES, 5)), "from 0 to 3"),
        (lambda: metrics.precision_at_k(Y, SCORES, propensities=np.full(9, 2)), "at most 1"),
        (lambda: metrics.ranking_loss(Y, top(SCORES, 5)), "needs all"),
        (lambda: metrics.roc_auc(Y, SCORES, average="mean"), "'macro'"),
    ],
)
def test_mistaken_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
