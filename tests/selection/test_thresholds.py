import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from jaxml import metrics, thresholds
from jaxml.data.labels import as_signs
from jaxml.model.rule import decide
from jaxml.selection.sweep import METRICS, best_global
from jaxml.selection.thresholds import METHODS


def messy(seed):
    """Tied scores, unknown cells, an unknown row and label, an empty label and weights of zero."""
    rng = np.random.default_rng(seed)
    Y = (rng.random((30, 6)) < 0.3).astype(float)
    scores = np.round(Y + rng.normal(size=Y.shape), 1).astype(np.float32)
    Y[:, 0] = 0
    Y[rng.random(Y.shape) < 0.15] = Y[0] = Y[:, 1] = np.nan
    return Y, scores, rng.integers(3, size=30).astype(float)


def every_prediction(scores, min_labels):
    return [decide(scores, cut, min_labels) for cut in [*np.unique(scores), np.inf]]


@pytest.mark.parametrize("min_labels", [0, 1, 2, 9])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(3))
def test_the_global_cut_equals_a_search_of_every_cut(seed, metric, min_labels):
    Y, scores, weights = messy(seed)
    sign = -1 if metric == "hamming_loss" else 1

    def merit(predicted):
        return sign * getattr(metrics, metric)(Y, predicted, sample_weight=weights)

    best = max(map(merit, every_prediction(scores, min_labels)))
    cuts = thresholds.tune(
        Y, scores, metric=metric, method="global", min_labels=min_labels, sample_weight=weights
    )
    assert merit(decide(scores, cuts, min_labels)) == pytest.approx(best)
    assert best_global(as_signs(Y), scores, weights, metric, min_labels) == pytest.approx(
        (cuts[0], sign * best, best)
    )


@pytest.mark.parametrize("min_labels", [0, 1, 3])
def test_cardinality_is_matched_as_closely_as_any_cut_can(min_labels):
    Y, scores, weights = messy(0)

    def miss(predicted):
        return abs(weights @ np.nansum(predicted - Y, axis=1))

    cuts = thresholds.tune(Y, scores, method="cardinality", min_labels=min_labels, sample_weight=weights)
    assert miss(decide(scores, cuts, min_labels)) == min(map(miss, every_prediction(scores, min_labels)))


@pytest.mark.parametrize("metric", METRICS)
def test_a_weight_repeats_or_drops_its_row(metric):
    Y, scores, weights = messy(1)
    rows = np.repeat(np.arange(30), weights.astype(int))
    weighted = thresholds.tune(Y, scores, metric=metric, min_labels=1, sample_weight=weights)
    np.testing.assert_allclose(weighted, thresholds.tune(Y[rows], scores[rows], metric=metric, min_labels=1))


def test_weights_that_sum_to_one_do_not_make_labels_rare():
    Y, scores, _ = messy(2)
    np.testing.assert_allclose(thresholds.tune(Y, scores, sample_weight=1 / 32), thresholds.tune(Y, scores))


@pytest.mark.parametrize("metric", METRICS)
def test_labels_on_different_scales_keep_their_own_cuts(metric):
    Y = np.random.default_rng(0).random((200, 3)) < 0.3
    scores = Y * np.array([1, 0.01, 50]) + [0, -7, 300]
    np.testing.assert_array_equal(scores >= thresholds.tune(Y, scores, metric=metric), Y)


def test_rare_labels_do_better_on_new_rows_than_at_their_own_best_cuts():
    rng = np.random.default_rng(0)
    Y = rng.random((4300, 150)) < 0.01
    scores = 2 * Y + rng.normal(size=Y.shape)
    seen, new = slice(300), slice(300, None)
    own = [thresholds.tune(Y[seen, [j]], scores[seen, [j]], method="global")[0] for j in range(Y.shape[1])]
    for metric in ("micro_f1", "macro_f1"):
        cuts, measure = thresholds.tune(Y[seen], scores[seen], metric=metric), getattr(metrics, metric)
        assert measure(Y[new], scores[new] >= cuts) > measure(Y[new], scores[new] >= own) + 0.01


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("truth", [0, 1])
def test_constant_labels_and_scores_get_finite_cuts_that_are_right(truth, metric, method):
    Y, scores = np.full((4, 2), truth), np.zeros((4, 2), np.float32)
    cuts = thresholds.tune(Y, scores, metric=metric, method=method)
    assert np.isfinite(cuts).all()
    np.testing.assert_array_equal(decide(jnp.asarray(scores), cuts, 0), Y)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_are_told_apart(dtype, method):
    scores = np.array([[1], [np.nextafter(dtype(1), dtype(2))]], dtype)
    assert decide(scores, thresholds.tune([[0], [1]], scores, method=method), 0).tolist() == [[0], [1]]


def test_thresholds_follow_the_columns_of_the_scores():
    Y, scores, _ = messy(0)
    expected = thresholds.tune(Y, scores)
    frames = [pd.DataFrame(matrix, columns=list("abcdef")) for matrix in (Y, scores)]
    np.testing.assert_allclose(thresholds.tune(frames[0], frames[1][list("bcdefa")]), np.roll(expected, -1))
    np.testing.assert_array_equal(thresholds.tune(sparse.csr_array(Y), scores), expected)


@pytest.mark.parametrize(
    ("Y", "scores", "options", "message"),
    [
        ([[1, 0]], [[1, np.inf]], {}, r"scores\[0, 1\] is inf"),
        ([[1, 0]], [[1]], {}, "same rows and labels"),
        ([[np.nan]], [[1]], {}, "no known label"),
        ([[1]], [[1]], {"metric": "f1"}, "micro_f1"),
        ([[1]], [[1]], {"method": "best"}, "per_label"),
        ([[1]], [[1]], {"min_labels": -1}, "min_labels"),
    ],
)
def test_bad_input_is_refused(Y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        thresholds.tune(Y, scores, **options)
