import numpy as np
import pytest
from sklearn import metrics as sk

from jaxml import elm, metrics
from jaxml.streams.threshold import BINS, REFRESH_ROWS, best_threshold

MERITS = {
    "micro_f1": sk.f1_score,
    "hamming": sk.accuracy_score,
    "separation": sk.balanced_accuracy_score,
}


@pytest.mark.parametrize("rule", MERITS)
def test_the_threshold_is_the_best_candidate_for_the_scores_made_before_learning(p, rule):
    state, scores = elm.prequential(p.init(threshold=rule), p.X[:96], p.Y[:96], sample_weight=p.weights[:96])

    def merit(cut):
        return MERITS[rule](
            p.Y[:96].ravel(), scores.ravel() >= cut, sample_weight=np.repeat(p.weights[:96], 4)
        )

    assert merit(state.threshold) == pytest.approx(max(map(merit, np.arange(-128, 65) / 128)), abs=1e-6)


def test_equal_candidates_give_the_one_nearest_to_zero():
    histograms = np.zeros((3, 2, BINS), np.float32)
    histograms[1, 0, 10], histograms[1, 1, 97] = 5, 5  # bin 97 starts at -0.5
    histograms[2, 0, 10], histograms[2, 1, 300] = 5, 5
    np.testing.assert_array_equal(best_threshold(histograms, "micro_f1"), [0, -0.5, 0])


def test_with_forgetting_the_threshold_follows_the_latest_rows(p):
    state, scores = elm.prequential(p.init(forgetting=0.995), p.X[:1024], p.Y[:1024])
    weights = 0.995 ** (REFRESH_ROWS * (np.arange(1024)[::-1] // REFRESH_ROWS))[:, None]

    def f1(cut):
        given = scores >= cut
        return 2 * np.sum(weights * given * p.Y[:1024]) / np.sum(weights * (given + p.Y[:1024]))

    assert f1(state.threshold) == pytest.approx(max(map(f1, np.arange(-160, 161) / 128)), abs=1e-6)


@pytest.mark.parametrize("settings", [{}, {"threshold": -0.3, "min_labels": 2}])
def test_running_metrics_equal_an_offline_count_of_predict_then_update(p, settings):
    X, Y, weights = p.X[:150], p.Y[:150], p.weights[:150]
    state, given = p.init(**settings), []
    for i in range(150):
        given.append(elm.predict(state, X[[i]])[0])
        state = elm.update(state, X[[i]], Y[[i]], sample_weight=weights[[i]])
    at_once, _ = elm.prequential(p.init(**settings), X, Y, sample_weight=weights)
    assert at_once.threshold == state.threshold == settings.get("threshold", state.threshold) != 0
    for recent, rows in ((False, slice(None)), (True, slice(-40, None))):
        said = np.array(given)[rows]
        expected = metrics.evaluate(Y[rows], said, sample_weight=weights[rows])
        del expected["macro_f1"]
        expected["rows"] = np.count_nonzero(weights[rows])
        expected["true_positives"] = weights[rows] @ (said * Y[rows]).sum(axis=1)
        expected["false_positives"] = weights[rows] @ (said > Y[rows]).sum(axis=1)
        expected["false_negatives"] = weights[rows] @ (said < Y[rows]).sum(axis=1)
        assert elm.running_metrics(state, recent=recent) == pytest.approx(expected, rel=1e-5)
        assert elm.running_metrics(at_once, recent=recent) == pytest.approx(expected, rel=1e-5)


def test_metrics_are_nan_before_the_first_row(p):
    assert np.isnan(elm.running_metrics(p.init())["hamming_loss"])
    assert elm.running_metrics(p.init(), recent=True)["rows"] == 0
