import numpy as np
import pytest

from bench import processes


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """The path of a small synthetic set with labels of falling frequency, the last with no positive."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(260, 6)).astype(np.float32)
    Y = (X + 0.3 * rng.normal(size=X.shape) > [0, 0.3, 0.6, 0.9, 1.2, 99]).astype(np.uint8)
    path = tmp_path_factory.mktemp("bench") / "generated.npz"
    np.savez(path, X_train=X[:200], Y_train=Y[:200], X_test=X[200:], Y_test=Y[200:])
    return str(path)


@pytest.fixture
def in_this_process(monkeypatch):
    """Spares each contender its imports and compilations."""
    monkeypatch.setattr(processes, "in_fresh_process", lambda function, *arguments, **_: function(*arguments))
