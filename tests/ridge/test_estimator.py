import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import estimator_checks_generator

import jaxml
from jaxml import KernelRidgeClassifier, ridge

# Whether these fail depends on their random data.
EXPECTED_FAILURES = dict.fromkeys(
    ["check_classifiers_train", "check_classifier_multioutput"],
    "Tuned thresholds need not lie at a probability of 0.5.",
)
CHECKS = list(
    estimator_checks_generator(KernelRidgeClassifier(kernel="rbf", gamma=0.2, alpha=1, dtype="float64"))
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("estimator", "check"), CHECKS, ids=[check.func.__name__ for _, check in CHECKS])
def test_scikit_learns_checks_pass(estimator, check, request):
    if reason := EXPECTED_FAILURES.get(check.func.__name__):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=False))
    check(estimator)


def test_it_answers_as_the_functions_do(problem):
    X, Y, X_new = problem
    groups = np.arange(300) // 3
    estimator, model = KernelRidgeClassifier().fit(X, Y, groups=groups), ridge.train(X, Y, groups=groups)
    assert_array_equal(estimator.predict(X_new), jaxml.predict(model, X_new))
    assert_allclose(estimator.predict_proba(X_new), jaxml.predict_proba(model, X_new), atol=1e-6)
    with pytest.raises(ValueError, match="no effect"):
        KernelRidgeClassifier(gamma=0.1).fit(X, Y)


def test_a_precomputed_kernel_matches_under_cross_validation(problem):
    X, y = problem.X, np.array(["a", "b", "c"])[problem.Y[:, :2].sum(axis=1).astype(int)]
    given, named = (
        cross_val_predict(
            KernelRidgeClassifier(alpha=1, dtype="float64", **options), rows, y, cv=2, method="predict_proba"
        )
        for rows, options in [
            (rbf_kernel(X, gamma=0.2), {"kernel": "precomputed"}),
            (X, {"kernel": "rbf", "gamma": 0.2}),
        ]
    )
    assert_allclose(given, named, atol=1e-6)
