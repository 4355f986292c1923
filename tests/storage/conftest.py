from pathlib import Path

import pytest

import jaxml


@pytest.fixture(scope="session")
def saved():
    """The path of a committed model file, by its name."""
    return lambda name, version=1: Path(__file__).parent / "fixtures" / f"format-{version}" / f"{name}.jaxml"


@pytest.fixture
def model(saved):
    return jaxml.load(saved("svm_dense"))
