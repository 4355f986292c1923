from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import estimator_checks_generator

import jaxml
from jaxml import KernelRidgeClassifier, ridge

CHECKS = list(
    estimator_checks_generator(KernelRidgeClassifier(kernel="rbf", gamma=0.2, alpha=1, dtype="float64"))
)
CUT_AT_HALF = ["check_classifiers_train", "check_classifier_multioutput"]  # tuned thresholds lie elsewhere


class CutAtHalf(KernelRidgeClassifier):
    """With each threshold moved to where the probability is 0.5, as two of the checks assume."""

    def _remember(self, *given):
        slope, intercept = self.model_.calibration
        self.model_ = replace(self.model_, _rule=replace(self.model_._rule, thresholds=-intercept / slope))
        super()._remember(*given)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("estimator", "check"), CHECKS, ids=[check.func.__name__ for _, check in CHECKS])
def test_scikit_learns_checks_pass(estimator, check):
    if check.func.__name__ in CUT_AT_HALF:
        # On these checks' counts a gamma of 0.2 rounds probabilities to 1, whose ranks then tie.
        estimator = CutAtHalf(**estimator.get_params() | {"gamma": "scale"})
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
