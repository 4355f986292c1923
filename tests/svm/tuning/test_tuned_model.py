import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score, log_loss
from sklearn.preprocessing import StandardScaler

from jaxml import svm

ONE = {"gamma": 0.2, "C": 1.0, "class_weight": None}


@pytest.fixture
def model(problem):
    return svm.tune(*problem, min_labels=0, **ONE)


def test_one_rule_links_scores_probabilities_and_labels(problem, model):
    X, _ = problem
    scores, (slope, intercept) = svm.decision_function(model, X), model.calibration
    probabilities = svm.predict_proba(model, X)
    np.testing.assert_allclose(probabilities, expit(slope * scores + intercept), atol=1e-6)
    np.testing.assert_array_equal(svm.predict(model, X), scores >= model.thresholds)
    np.testing.assert_array_equal(
        svm.predict(model, X), probabilities >= expit(slope * model.thresholds + intercept)
    )
    np.testing.assert_allclose(jax.jit(svm.predict_proba)(model, X), probabilities, atol=1e-5)
    assert svm.predict_proba(model, X[:0]).shape == (0, 4)


def test_top_k_ranks_raw_scores_whatever_the_thresholds(problem, model):
    X, _ = problem
    best = svm.decision_function(model, X).argmax(axis=1)
    np.testing.assert_array_equal(svm.predict(model, X, top_k=1), np.eye(4)[best])
    assert svm.predict(model, X, top_k=9).all()


def test_an_uncalibrated_model_says_how_to_get_probabilities(problem):
    plain = svm.train(*problem)
    assert plain.calibration is plain.results is plain.metric is None
    with pytest.raises(ValueError, match=r"not calibrated.*svm\.tune"):
        svm.predict_proba(plain, problem[0])


def test_costs_move_the_scores_and_leave_the_probabilities_calibrated(problem, model):
    X, Y = problem
    costly = svm.tune(X, Y, **ONE | {"class_weight": [1, 1, 1, 20]})
    moved = (svm.decision_function(costly, X) - svm.decision_function(model, X)).mean(axis=0)
    np.testing.assert_allclose(moved[:3], 0, atol=2e-3)
    assert moved[3] > 0.05
    np.testing.assert_allclose(svm.predict_proba(costly, X).mean(axis=0), Y.mean(axis=0), atol=0.05)


@pytest.mark.parametrize("metric", ["micro_f1", "macro_f1", "example_f1", "hamming_loss"])
def test_a_label_with_one_positive_gets_ordinary_thresholds_and_probabilities(problem, metric):
    X, Y = problem
    Y = np.column_stack([Y, np.arange(120) == 7, np.arange(120) != 9])
    tuned = svm.tune(X, Y, metric=metric, **ONE)
    assert np.abs(tuned.thresholds).max() < 3
    probabilities = svm.predict_proba(tuned, X)
    assert 0 < probabilities[:, 4].mean() < 0.03
    assert 0.97 < probabilities[:, 5].mean() < 1
    assert svm.predict(tuned, X)[:, 4].sum() <= 3


def test_constant_labels_get_their_frequency_and_leave_the_others_alone(problem, splits):
    X, Y = problem
    options = ONE | {"cv": splits, "min_labels": 0}
    with pytest.warns(UserWarning, match="labels 4, 5") as caught:
        tuned = svm.tune(X, np.column_stack([Y, np.zeros(120), np.ones(120)]), **options)
    assert len(caught) == 1
    alone = svm.tune(X, Y, **options)
    np.testing.assert_allclose(tuned.thresholds[:4], alone.thresholds, atol=1e-5)
    np.testing.assert_allclose(svm.predict_proba(tuned, X)[:, :4], svm.predict_proba(alone, X), atol=1e-4)
    np.testing.assert_allclose(
        svm.predict_proba(tuned, X)[:, 4:], [[0.5 / 121, 120.5 / 121]] * 120, rtol=1e-4
    )
    assert (svm.predict(tuned, X)[:, 4:] == [0, 1]).all()


def test_four_rows_and_a_matrix_of_zeros_can_be_tuned():
    X, Y = [[0], [1], [2], [3]], [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert np.isfinite(svm.predict_proba(svm.tune(X, Y), X)).all()
    with pytest.warns(UserWarning, match="Only one class"):
        empty = svm.tune(X, np.zeros((4, 2)))
    assert not svm.predict(empty, X).any()
    np.testing.assert_allclose(svm.predict_proba(empty, X), 0.1, rtol=1e-5)


def test_rows_with_unknown_labels_count_for_nothing(problem, splits):
    X, Y = problem
    options = ONE | {"cv": splits, "search_tol": 1e-3}
    known = np.arange(120) % 4 > 0
    gaps = svm.tune(X, np.where(known[:, None], Y, np.nan), **options)
    weighted = svm.tune(X, Y, sample_weight=known, **options)
    np.testing.assert_allclose(gaps.thresholds, weighted.thresholds, atol=5e-3)
    np.testing.assert_allclose(svm.predict_proba(gaps, X), svm.predict_proba(weighted, X), atol=5e-3)


def test_min_labels_is_chosen_out_of_fold(problem):
    X, Y = problem
    one_each = np.eye(4)[X[:, :4].argmax(axis=1)]
    assert svm.tune(X, one_each, metric="example_f1", threshold_method="cardinality", **ONE).min_labels == 1
    assert svm.tune(X, Y[:, 2:], **ONE).min_labels == 0
    assert svm.tune(X, Y, min_labels=2, **ONE).min_labels == 2


def test_columns_are_matched_by_name(problem, model):
    X, Y = pd.DataFrame(problem[0], columns=list("abcde")), pd.DataFrame(problem[1], columns=list("wxyz"))
    named = svm.tune(X, Y, min_labels=0, **ONE)
    assert named.label_names == tuple("wxyz")
    np.testing.assert_allclose(
        svm.predict_proba(named, X.iloc[:, ::-1]), svm.predict_proba(model, problem[0]), atol=1e-4
    )
    assert list(pd.DataFrame(named.results)) == ["gamma", "C", "dec_alpha", "score", "folds", "rank"]


@pytest.mark.one_layout
def test_a_pickle_gives_the_same_values_and_dtypes_in_a_new_process(problem):
    X, Y = problem
    models = [svm.tune(X, Y, dtype=dtype, **ONE) for dtype in ("float32", "float64")]
    code = (
        "import pickle, sys; from jaxml import svm; models, X = pickle.load(sys.stdin.buffer); "
        "methods = svm.decision_function, svm.predict, svm.predict_proba; "
        "pickle.dump([f(m, X) for m in models for f in methods], sys.stdout.buffer)"
    )
    ended = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps((models, X)), capture_output=True, check=True
    )
    here = [f(m, X) for m in models for f in (svm.decision_function, svm.predict, svm.predict_proba)]
    for there, expected in zip(pickle.loads(ended.stdout), here, strict=True):
        np.testing.assert_array_equal(there, expected, strict=True)


def test_the_defaults_beat_a_plain_grid_search_and_the_label_frequencies_on_emotions(real_data):
    X, Y, X_test, Y_test = real_data("emotions")
    scaler = StandardScaler().fit(X)
    tuned, X_test = svm.tune(scaler.transform(X), Y), scaler.transform(X_test)
    # scikit-learn's 3 x 3 grid search with a cut at 0 reaches 0.692.
    assert f1_score(Y_test, svm.predict(tuned, X_test), average="micro") > 0.692
    frequencies = np.tile(Y.mean(axis=0), len(Y_test))
    assert log_loss(Y_test.ravel(), svm.predict_proba(tuned, X_test).ravel()) < log_loss(
        Y_test.ravel(), frequencies
    )
