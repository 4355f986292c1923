import numpy as np
import pytest
from sklearn.model_selection import KFold

from jaxml.svm import fitters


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
    seen = []
    for fitter in (fitters.ExactFitter, fitters.ReducedFitter):

        def fit(self, setting, tick, fold=None, *rest, original=fitter.fit, **options):
            found = original(self, setting, tick, fold, *rest, **options)
            if fold is not None:
                seen.append((setting, fold, found.scores))
            return found

        monkeypatch.setattr(fitter, "fit", fit)
    return seen
