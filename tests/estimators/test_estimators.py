import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from joblib.externals.loky import get_reusable_executor
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from jaxml import MultiLabelSVC, MultiLabelSVCCV, OnlineELMClassifier, elm, kernels, svm

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 5))
SIGNAL = X @ rng.normal(size=(5, 4)) + rng.normal(size=(120, 4))
Y = (SIGNAL > 0.5).astype(int)
TARGETS = {
    "multilabel": Y,
    "binary": np.array(["no", "yes"])[Y[:, 0]],
    "multiclass": np.array(list("dcba"))[SIGNAL.argmax(axis=1)],
}
SMALL = {"gamma": 0.2, "C": [1.0, 4.0]}
each_estimator = pytest.mark.parametrize(
    "estimator",
    [MultiLabelSVC(), MultiLabelSVCCV(**SMALL), OnlineELMClassifier(n_hidden=32)],
    ids=lambda estimator: type(estimator).__name__,
)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize(
    "options", [{}, {"kernel": "poly", "degree": 2, "coef0": 1.0, "C": 0.5, "class_weight": "balanced"}]
)
def test_it_replaces_one_versus_rest_svc(kind, options):
    y = TARGETS[kind]
    ours, theirs = (
        MultiLabelSVC(tol=1e-4, **options).fit(X, y),
        OneVsRestClassifier(SVC(tol=1e-6, **options)).fit(X, y),
    )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


def test_class_weights_of_two_classes_mean_what_they_do_in_svc():
    y, weights = TARGETS["binary"], {"no": 0.5, "yes": 3}
    expected = SVC(gamma=0.2, class_weight=weights, tol=1e-6).fit(X, y).decision_function(X)
    plain = MultiLabelSVC(gamma=0.2, class_weight=weights).fit(X, y)
    np.testing.assert_allclose(plain.decision_function(X), expected, atol=5e-3)
    tuned = MultiLabelSVCCV(gamma=0.2, C=1.0, class_weight=weights).fit(X, y)
    np.testing.assert_allclose(svm.decision_function(tuned.model_, X)[:, 0], expected, atol=5e-3)
    assert tuned.best_params_ == {"gamma": 0.2, "C": 1.0, "class_weight": weights}
    with pytest.raises(ValueError, match="not in y: 'Yes'"):
        MultiLabelSVC(class_weight={"Yes": 2}).fit(X, y)


def test_tuned_thresholds_give_the_same_labels_directly_in_a_pipeline_and_after_pickling():
    scaled = StandardScaler().fit_transform(X)
    model = svm.tune(scaled, Y, min_labels=0, **SMALL)
    pipeline = make_pipeline(StandardScaler(), MultiLabelSVCCV(min_labels=0, **SMALL)).fit(X, Y)
    assert (svm.predict(model, scaled) != svm.predict(model, scaled, threshold=0)).any()
    for fitted in (pipeline, pickle.loads(pickle.dumps(pipeline))):
        np.testing.assert_array_equal(fitted.predict(X), svm.predict(model, scaled))
        np.testing.assert_array_equal(fitted.decision_function(X) >= 0, svm.predict(model, scaled))
        np.testing.assert_allclose(fitted.predict_proba(X), svm.predict_proba(model, scaled), atol=1e-6)


def test_the_best_parameters_rebuild_the_model():
    tuned = MultiLabelSVCCV(class_weight=[svm.DEC(0.5), svm.DEC(2)], **SMALL).fit(X, Y)
    again = MultiLabelSVC(**tuned.best_params_).fit(X, Y)
    np.testing.assert_allclose(
        again.decision_function(X), tuned.decision_function(X) + tuned.model_.thresholds, atol=5e-3
    )
    assert tuned.best_score_ == tuned.cv_results_["score"][tuned.cv_results_["folds"] == 3].max()


def test_a_splitter_sees_the_classes_and_the_groups():
    y = TARGETS["multiclass"]
    for cv, groups in ((StratifiedKFold(4), None), (GroupKFold(4), np.arange(120) % 7)):
        fitted = MultiLabelSVCCV(cv=cv, **SMALL).fit(X, y, groups=groups)
        assert fitted.cv_results_["folds"].max() == 4
        np.testing.assert_allclose(fitted.predict_proba(X).sum(axis=1), 1, atol=1e-6)
        assert fitted.score(X, y) > 0.7


@pytest.mark.parametrize("kernel", ["precomputed", kernels.Precomputed()], ids=["name", "object"])
def test_a_precomputed_kernel_matches_the_built_in_one_under_cross_validation(kernel):
    given = cross_val_score(
        MultiLabelSVC(kernel=kernel), rbf_kernel(X, gamma=0.2), Y, scoring="roc_auc", cv=3
    )
    built_in = cross_val_score(MultiLabelSVC(gamma=0.2), X, Y, scoring="roc_auc", cv=3)
    np.testing.assert_allclose(given, built_in, atol=2e-3)


def test_grid_search_ranks_settings_as_it_does_with_libsvm():
    options = {"cv": 3, "scoring": "f1_micro"}
    ours = GridSearchCV(MultiLabelSVC(), {"gamma": [0.05, 5.0]}, **options).fit(X, Y)
    theirs = GridSearchCV(OneVsRestClassifier(SVC()), {"estimator__gamma": [0.05, 5.0]}, **options).fit(X, Y)
    np.testing.assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=5e-3
    )


@each_estimator
def test_cross_validation_on_threads_equals_one_at_a_time(estimator):
    with parallel_config("threading"):
        together = cross_validate(estimator, X, Y, cv=3, scoring="f1_micro", n_jobs=2)
    np.testing.assert_allclose(
        together["test_score"], cross_val_score(estimator, X, Y, cv=3, scoring="f1_micro")
    )


@pytest.mark.slow
def test_cross_validation_in_other_processes_returns_working_estimators():
    try:
        together = cross_validate(MultiLabelSVC(), X, Y, cv=2, n_jobs=2, return_estimator=True)
    finally:
        get_reusable_executor().shutdown()
    np.testing.assert_allclose(together["test_score"], cross_val_score(MultiLabelSVC(), X, Y, cv=2))
    assert together["estimator"][0].score(X[:60], Y[:60]) == together["test_score"][0]


@each_estimator
def test_names_are_kept_and_other_column_orders_are_matched_or_refused(estimator):
    table, labels = pd.DataFrame(X, columns=list("abcde")), pd.DataFrame(Y, columns=list("wxyz"))
    fitted = clone(estimator).fit(table, labels)
    inner = getattr(fitted, "model_", None) or fitted.state_
    assert fitted.label_names_ == inner.label_names == tuple("wxyz")
    assert tuple(fitted.feature_names_in_) == inner.feature_names == tuple("abcde")
    assert fitted.score(table, labels.iloc[:, ::-1]) == fitted.score(table, Y)
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(table.iloc[:, ::-1])


@each_estimator
def test_every_form_of_an_indicator_matrix_gives_the_same_labels(estimator):
    expected = clone(estimator).fit(X, Y).predict(X)
    for y in (2 * Y - 1, Y.astype(bool), sparse.csr_array(Y), Y.tolist()):
        np.testing.assert_array_equal(clone(estimator).fit(X, y).predict(X), expected)
    assert clone(estimator).fit(X, Y).predict(X[:0]).shape == (0, 4)


@each_estimator
def test_a_refused_fit_changes_nothing(estimator):
    fresh, fitted = clone(estimator), clone(estimator).fit(X, Y)
    before = fitted.decision_function(X)
    for subject in (fresh, fitted):
        with pytest.raises(ValueError, match="is 2"):
            subject.fit(X[:, :3], 2 * Y)
        with pytest.raises(ValueError, match="MultiLabelBinarizer"):
            subject.fit(X[:2], [[0], [1, 2]])
    np.testing.assert_array_equal(fitted.decision_function(X), before)
    with pytest.raises(NotFittedError):
        fresh.predict(X)


def test_settings_that_a_kernel_object_would_ignore_are_refused():
    with pytest.raises(ValueError, match="gamma has no effect"):
        MultiLabelSVC(kernel=kernels.RBF(), gamma=2.0).fit(X, Y)
    with pytest.raises(ValueError, match="kernel is 'gauss'"):
        MultiLabelSVC(kernel="gauss").fit(X, Y)


def test_the_online_estimator_is_the_stream_learner():
    fitted, state = (
        OnlineELMClassifier(n_hidden=32, random_state=3).fit(X, Y),
        elm.train(X, Y, n_hidden=32, seed=3),
    )
    np.testing.assert_array_equal(fitted.predict(X), elm.predict(state, X))
    np.testing.assert_array_equal(fitted.decision_function(X) >= 0, elm.predict(state, X))


@pytest.mark.parametrize("kind", TARGETS)
def test_partial_fit_in_any_blocks_equals_fit(kind):
    y, whole = TARGETS[kind], OnlineELMClassifier(n_hidden=32, input_scale=0.4, threshold=0.0)
    pieces = clone(whole)
    for rows in np.split(np.arange(120), [1, 50]):
        pieces.partial_fit(X[rows], y[rows], classes=np.unique(y) if y.ndim == 1 else None)
    np.testing.assert_allclose(pieces.decision_function(X), whole.fit(X, y).decision_function(X), atol=1e-4)


def test_partial_fit_adds_a_late_label_and_refuses_a_late_class():
    labels, stream = pd.DataFrame(Y, columns=list("wxyz")), OnlineELMClassifier(n_hidden=32)
    stream.partial_fit(X[:60], labels.iloc[:60, :3]).partial_fit(X[60:], labels.iloc[60:, ::-1])
    assert stream.label_names_ == tuple("wxyz")
    assert stream.predict(X).shape == (120, len(stream.classes_)) == (120, 4)
    with pytest.raises(ValueError, match="needs classes"):
        clone(stream).partial_fit(X[:2], ["a", "b"])
    stream = clone(stream).partial_fit(X[:2], ["a", "b"], classes=["a", "b"])
    with pytest.raises(ValueError, match="y holds 'c'"):
        stream.partial_fit(X[:2], ["a", "c"])
    assert stream.state_.rows_seen == 2
