from pathlib import Path

import pytest

import jaxml


@pytest.fixture(scope="session")
def saved():
    """The path of a committed model file, by its name."""
    return lambda name: Path(__file__).parent / "fixtures" / "format-1" / f"{name}.jaxml"


@pytest.fixture
def model(saved):
    return jaxml.load(saved("svm_dense"))
