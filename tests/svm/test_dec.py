import numpy as np
import pytest
from sklearn.svm import SVC

from jaxml import kernels, svm

SETTINGS = {"kernel": kernels.RBF(0.3), "C": 2.0, "tol": 1e-7, "dtype": "float64"}


@pytest.fixture(scope="module")
def data():
    """Rare, common and majority positives, with some cells unknown."""
    rng = np.random.default_rng(0)
    X = 3 * rng.random((200, 3))
    Y = (X + rng.standard_normal((200, 3)) > [3.5, 2.2, 0.5]).astype(float)
    Y[rng.random(Y.shape) < 0.1] = np.nan
    return X, Y, rng.uniform(0.2, 3, 200)


@pytest.mark.parametrize("counts", ["training", "representatives"])
@pytest.mark.parametrize("alpha", [0.5, 1.0, 4.0])
def test_dec_matches_libsvms_class_weight(data, alpha, counts):
    X, Y, w = data
    model = svm.train(X, Y, sample_weight=w, class_weight=svm.DEC(alpha, counts), **SETTINGS)
    for y, scores in zip(Y.T, svm.decision_function(model, X).T, strict=True):
        known, cost = ~np.isnan(y), max(1, w[y == 0].sum() / (w[y == 1].sum() * alpha))
        svc = SVC(C=2, gamma=0.3, tol=1e-7, class_weight={1: cost}).fit(X[known], y[known], w[known])
        np.testing.assert_allclose(scores, svc.decision_function(X), atol=1e-4)


def test_a_smaller_alpha_finds_more_of_a_rare_label(data):
    X, Y, _ = data
    models = (svm.train(X, Y, class_weight=svm.DEC(alpha), **SETTINGS) for alpha in (100, 2, 1))
    found = [(svm.decision_function(model, X)[Y[:, 0] == 1, 0] >= 0).sum() for model in models]
    assert found[0] < found[1] < found[2]


def test_a_label_with_no_positive_stays_negative(data):
    X, _, _ = data
    with pytest.warns(UserWarning, match="Only one class"):
        model = svm.train(X, np.zeros((200, 1)), class_weight=svm.DEC(), **SETTINGS)
    assert (svm.decision_function(model, X) < 0).all()


@pytest.mark.parametrize("settings", [{"alpha": 0}, {"alpha": np.inf}, {"counts": "rows"}], ids=str)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} is"):
        svm.DEC(**settings)
