import numpy as np
import pytest
from sklearn.model_selection import KFold


@pytest.fixture(scope="session")
def problem():
    """120 rows of 5 features, and 4 noisy labels from common to rare."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 5))
    signal = np.sin(X @ rng.normal(size=(5, 4)) / 2) + 0.25 * rng.normal(size=(120, 4))
    return X, (signal > np.quantile(signal, [0.5, 0.6, 0.8, 0.9], axis=0).diagonal()).astype(int)


@pytest.fixture(scope="session")
def splits(problem):
    return list(KFold(3, shuffle=True, random_state=0).split(problem[0]))


@pytest.fixture
def fold_scores(monkeypatch):
    """A list that receives (setting, fold, held-out scores) for each fit on a fold."""
    from jaxml.svm.tuning import fitting

    seen = []
    for fitter in (fitting.ExactFitter, fitting.ReducedFitter):

        def fold(self, setting, fold, *rest, original=fitter.fold):
            fit, scores = original(self, setting, fold, *rest)
            seen.append((setting, fold, scores))
            return fit, scores

        monkeypatch.setattr(fitter, "fold", fold)
    return seen
