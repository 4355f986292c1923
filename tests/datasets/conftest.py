import contextlib
import itertools
import os

import numpy as np
import pytest
from scipy import sparse


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes to a new file with the given name, and returns its path."""
    folders = itertools.count()

    def write(content, name="data.csv"):
        path = tmp_path / str(next(folders)) / name
        path.parent.mkdir()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def rows():
    """A matrix or DataFrame as nested lists, with None for NaN so that == works."""

    def as_lists(X):
        cells = X.toarray() if sparse.issparse(X) else np.asarray(X)
        return [[None if cell != cell else cell for cell in row] for row in cells.tolist()]

    return as_lists


class Trickle:
    """A pipe that hands over the given pieces, and counts how many were asked for."""

    def __init__(self, pieces):
        self.pieces, self.taken = [p.encode() if isinstance(p, str) else p for p in pieces], 0

    def read(self, size):
        self.taken += 1
        return self.pieces[self.taken - 1] if self.taken <= len(self.pieces) else b""


@pytest.fixture
def trickle():
    return Trickle


@pytest.fixture
def pipe():
    """A real pipe's ends. A read that would wait finds no data, so a test fails and does not hang."""
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with contextlib.ExitStack() as stack:
        yield stack.enter_context(open(reading, "rb")), stack.enter_context(open(writing, "wb", buffering=0))
