import dataclasses

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    estimator_checks_generator,
)

from jaxml import LinearClassifier, MultiLabelSVC, MultiLabelSVCCV, OnlineELMClassifier

WEIGHTS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
# Whether these fail depends on the processor or on their random data, so they run in a form that passes.
ROUNDING = "check_methods_subset_invariance"  # it asks for 7 digits, which needs float64
CUT_AT_HALF = ["check_classifiers_train", "check_classifier_multioutput"]  # tuned thresholds lie elsewhere
EXPECTED_FAILURES = {
    MultiLabelSVC: {
        **dict.fromkeys(
            WEIGHTS,
            'It asks for 7 digits, and gamma="scale" ignores weights, as in SVC. It passes below, with '
            "a fixed gamma in float64.",
        ),
    },
    MultiLabelSVCCV: {
        **dict.fromkeys(WEIGHTS, "It asks for 7 digits of fits that stop at a tolerance."),
        "check_class_weight_classifiers": "Tuned thresholds undo the shift that a class weight gives.",
    },
    LinearClassifier: dict.fromkeys(WEIGHTS, "It asks for 7 digits. It passes below, at a tight tolerance."),
    OnlineELMClassifier: dict.fromkeys(
        WEIGHTS,
        "It shuffles the rows, and the learnt threshold depends on their order. It passes below, with a "
        "fixed threshold in float64.",
    ),
}
ESTIMATORS = [
    LinearClassifier(),
    MultiLabelSVC(),
    MultiLabelSVCCV(gamma="scale", C=[1, 4], class_weight=None),
    OnlineELMClassifier(n_hidden=32),
]
CHECKS = [pair for estimator in ESTIMATORS for pair in estimator_checks_generator(estimator)]

# The checks provoke warnings on purpose, and are written for Python's default filters.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class CutAtHalf(MultiLabelSVCCV):
    """With each threshold moved to where the probability is 0.5, as two of the checks assume."""

    def _keep(self, model, targets):
        slope, intercept = model.calibration
        rule = dataclasses.replace(model._rule, thresholds=(-intercept / slope).astype(model.bias.dtype))
        super()._keep(dataclasses.replace(model, _rule=rule), targets)


def name(value):
    return value.func.__name__ if hasattr(value, "func") else type(value).__name__


@pytest.mark.parametrize(("estimator", "check"), CHECKS, ids=name)
def test_scikit_learns_checks_pass(estimator, check, request):
    if reason := EXPECTED_FAILURES[type(estimator)].get(name(check)):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    if name(check) == ROUNDING:
        estimator = clone(estimator).set_params(dtype="float64")
    if name(check) in CUT_AT_HALF and isinstance(estimator, MultiLabelSVCCV):
        estimator = CutAtHalf(**estimator.get_params())
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        LinearClassifier(tol=1e-11, dtype="float64"),
        MultiLabelSVC(gamma=0.2, tol=1e-11, dtype="float64"),
        OnlineELMClassifier(n_hidden=32, threshold=0.0, dtype="float64"),
    ],
    ids=name,
)
def test_a_weight_equals_repeating_the_row(estimator):
    checks = [check for _, check in estimator_checks_generator(estimator) if name(check) in WEIGHTS]
    assert len(checks) == 2
    for check in checks:
        check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name)
def test_feature_names_are_kept_and_enforced(estimator):
    check_dataframe_column_names_consistency(name(estimator), estimator)
