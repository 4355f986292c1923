import os
import stat

import numpy as np
import pytest

import jaxml
from jaxml import elm, kernels, ridge, svm
from jaxml.storage import atomic
from tests.oracles import tagged

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs file modes")
X, Y = tagged(48)
RIDGE = {"kernel": kernels.RBF(0.5), "alpha": 0.1}
MODELS = {
    "svm": (lambda: svm.train(X, Y), True),
    "exact ridge": (lambda: ridge.for_serving(ridge.train(X, Y, **RIDGE)), True),
    "rows as landmarks": (lambda: ridge.for_serving(ridge.train(X, Y, landmarks=12, **RIDGE)), True),
    "own landmarks, updatable": (lambda: ridge.train(X, Y, landmarks=np.eye(6), **RIDGE), True),
    "own landmarks": (lambda: ridge.for_serving(ridge.train(X, Y, landmarks=np.eye(6), **RIDGE)), False),
    "stream": (lambda: elm.train(X, Y, n_hidden=12), False),
    "stream with a row waiting": (lambda: elm.update(elm.train(X, Y, n_hidden=12), X[:1], Y[:1]), True),
}


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("name", MODELS)
def test_only_a_file_with_training_rows_is_closed_to_others(name, tmp_path):
    make, has_rows = MODELS[name]
    jaxml.save(make(), tmp_path / "model")
    jaxml.save(jaxml.load(tmp_path / "model"), tmp_path / "again")
    assert mode_of(tmp_path / "model") == mode_of(tmp_path / "again") == (0o600 if has_rows else 0o644)


def test_a_model_of_fit_holds_the_rows_of_its_base_models(saved, tmp_path):
    jaxml.save(jaxml.load(saved("fit_dense", 2)), tmp_path / "model")
    assert mode_of(tmp_path / "model") == 0o600


@pytest.mark.parametrize(
    ("earlier", "private", "expected"),
    [(None, True, 0o600), (0o664, True, 0o600), (0o400, True, 0o400), (0o664, False, 0o664)],
)
def test_the_temporary_file_is_never_more_open_than_the_result(
    earlier, private, expected, tmp_path, monkeypatch
):
    path, at_creation, create = tmp_path / "file", [], os.open
    if earlier:
        path.touch()
        path.chmod(earlier)

    def watched(name, *arguments):
        descriptor = create(name, *arguments)
        if str(name).endswith(".partial"):
            at_creation.append(stat.S_IMODE(os.fstat(descriptor).st_mode))
        return descriptor

    monkeypatch.setattr(os, "open", watched)
    with atomic.replacing(path, private=private) as stream:
        stream.write(b"rows")
    assert [mode & ~expected for mode in at_creation] == [0]
    assert (mode_of(path), path.read_bytes()) == (expected, b"rows")
