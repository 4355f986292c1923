import bz2
import gzip
import io
import lzma
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from jaxml.datasets import read, read_blocks
from jaxml.io import limits

MEGABYTE = 2**20


class Endless:
    def __init__(self, piece):
        self.piece = piece

    def read(self, size):
        return self.piece


def peak_of_refusal(source, message, **options):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read(source, **options)
        return tracemalloc.get_traced_memory()[1] / MEGABYTE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 2000000000:1\n", "index outside"),
        (f"0 {10**30}:1\n", "not a feature"),
        ("1 2000000000 2\n0 1:1\n", "declares 2,000,000,000 features"),
        ("1 2 2000000000\n0 1:1\n", "2,000,000,000 labels"),
        ("@relation 'r: -C 1'\n@attribute y real\n@attribute x real\n@data\n{2000000000 1}\n", "has index"),
    ],
)
def test_a_huge_index_is_refused_in_little_memory(text, message):
    assert peak_of_refusal(io.StringIO(text), message) < 5


def test_a_huge_label_number_costs_one_column():
    assert read(io.StringIO("2000000000 1:1\n")).Y.shape == (1, 1)


def test_a_dense_y_that_would_not_fit_is_an_error_only_when_it_is_asked_for(monkeypatch):
    monkeypatch.setattr("jaxml.runtime.limits.free_memory", lambda: 2**30)
    tracemalloc.start()
    try:
        data = read(io.StringIO("20000 1 100000\n" + "0 0:1\n" * 20000))
        with pytest.raises(ValueError, match=r"dense Y of 20,000 rows and 100,000 labels.*fewer rows"):
            _ = data.Y
        assert tracemalloc.get_traced_memory()[1] < 30 * MEGABYTE
    finally:
        tracemalloc.stop()
    assert data.take([7]).Y.nonzero()[1].tolist() == [0]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_hundred_thousand_labels_in_use_are_read_in_under_500_mib(tmp_path):
    rng = np.random.default_rng(0)
    with (tmp_path / "wide.svm").open("w") as stream:
        for labels in rng.permutation(100_000).reshape(20_000, 5).tolist():
            features = " ".join(f"{j}:0.25" for j in np.unique(rng.integers(1, 50_000, 50)).tolist())
            stream.write(f"{','.join(map(str, labels))} {features}\n")
    # `ru_maxrss` would include the peak of the process that started this one.
    script = (
        "import sys; from jaxml import datasets; data = datasets.read(sys.argv[1]);"
        "print(len(data), (data._labels.positive.sum(axis=0) == 1).sum());"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "wide.svm"])
    rows, labels, kibibytes = map(int, output.split())
    assert (rows, labels) == (20_000, 100_000)
    assert kibibytes < 500 * 1024


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_input_that_expands_without_end_is_refused(compress):
    piece = compress(b"0 1:1\n" * 100_000)
    assert peak_of_refusal(Endless(piece), "expands to more than 200 times") < 100


def test_empty_sparse_rows_cannot_fill_a_wide_dense_matrix():
    header = "@relation 'r: -C 1'\n" + "".join(f"@attribute a{j} real\n" for j in range(10_000))
    text = header + "@data\n" + "0," * 9_999 + "0\n" + "{}\n" * 100_000
    assert peak_of_refusal(io.StringIO(text), "200 cells for each value") < 30


def test_a_small_file_may_expand_further():
    assert len(read(io.BytesIO(bz2.compress(b"0 1:1\n" * 20_000)))) == 20_000


def test_a_line_without_end_is_refused():
    assert peak_of_refusal(Endless(b"1" * MEGABYTE), "line 1: is longer than") < 70


def test_too_many_columns_are_refused():
    assert (
        peak_of_refusal(io.StringIO("1," * limits.MAX_COLUMNS + "1\n"), "more than 1,000,000", labels=1) < 100
    )


def test_an_endless_pipe_is_read_in_bounded_memory():
    blocks = read_blocks(Endless(b"0,1 1:1 2:0.5\n" * 200), rows=100)
    next(blocks)
    tracemalloc.start()
    try:
        assert sum(len(next(blocks)) for _ in range(200)) == 20_000
        assert tracemalloc.get_traced_memory()[0] < 0.3 * MEGABYTE
    finally:
        tracemalloc.stop()
