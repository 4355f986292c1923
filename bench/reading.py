"""Time and peak memory of `datasets.read` for each format, beside scikit-learn's LIBSVM reader.

    python -m bench.reading [--megabytes 10 100] [--json FILE]

The files are synthetic. Each is read once in a fresh process, after its imports. Memory is how far
the peak resident size rose during the read.
"""

import argparse
import functools
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy.io import savemat

from bench.processes import in_fresh_process, peak_bytes
from bench.tables import Record, Table
from jaxml import datasets

ROWS, FEATURES, LABELS = 200, 100, 20  # the block of rows that is repeated to fill a file
SPARSE_WIDTH = 20_000
# Each case's name, its file and how it is read.
CASES = [
    ("LIBSVM, scikit-learn", "rows.svm", "scikit-learn"),
    ("LIBSVM", "rows.svm", "whole"),
    ("LIBSVM in blocks", "rows.svm", "blocks"),
    ("CSV", "rows.csv", "whole"),
    ("CSV with text and tags", "text.csv", "whole"),
    ("ARFF, dense", "dense.arff", "whole"),
    ("ARFF, sparse", "sparse.arff", "whole"),
    (".npz", "rows.npz", "whole"),
    (".mat", "rows.mat", "whole"),
]
LABEL_COLUMNS = {"rows.csv": LABELS, "text.csv": "tags"}
COLUMNS = {
    "Format": "{format}",
    "File, MB": "{megabytes:.0f}",
    "Seconds": "{seconds:.2f}",
    "CPU seconds": "{cpu_seconds:.2f}",
    "MB/s": "{rate:.0f}",
    "Peak memory, MB": "{peak_megabytes:.0f}",
}


def arff_header(width: int) -> str:
    labels = "".join(f"@attribute y{j} {{0,1}}\n" for j in range(LABELS))
    features = "".join(f"@attribute x{j} numeric\n" for j in range(width))
    return f"@relation 'synthetic: -C {LABELS}'\n{labels}{features}@data\n"


def text_row(name: str, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> str:
    relevant = np.flatnonzero(y)
    columns = np.sort(rng.choice(SPARSE_WIDTH, FEATURES, replace=False))
    pairs = list(zip(columns, x, strict=True))
    if name == "rows.svm":
        return ",".join(map(str, relevant)) + "".join(f" {j}:{value:.6f}" for j, value in pairs)
    if name == "sparse.arff":
        entries = [f"{j} 1" for j in relevant] + [f"{j + LABELS} {value:.6f}" for j, value in pairs]
        return "{" + ",".join(entries) + "}"
    if name == "text.csv":
        words, tags = " ".join(f"w{j}" for j in columns[:60]), "|".join(f"t{j}" for j in relevant)
        return f'{x[0]:.6f},"{words}, end",{tags}'
    return ",".join([*map(str, y), *(f"{value:.6f}" for value in x)])


def write(path: Path, size: int) -> None:
    rng = np.random.default_rng(0)
    binary = path.suffix in (".npz", ".mat")
    rows = size // (8 * FEATURES + LABELS) if binary else ROWS
    X, Y = rng.normal(size=(rows, FEATURES)), (rng.random((rows, LABELS)) < 0.15).astype(np.uint8)
    if path.suffix == ".npz":
        np.savez(path, X=X, Y=Y)
    elif path.suffix == ".mat":
        savemat(path, {"X": X, "Y": Y})
    else:
        headers = {"dense.arff": arff_header(FEATURES), "sparse.arff": arff_header(SPARSE_WIDTH)}
        block = "".join(text_row(path.name, x, y, rng) + "\n" for x, y in zip(X, Y, strict=True))
        with path.open("w") as stream:
            stream.write((headers | {"text.csv": "x,text,tags\n"}).get(path.name, ""))
            while stream.tell() < size:
                stream.write(block)


def reader(path: Path, how: str) -> Callable[[], Any]:
    """The read to time, with its imports done."""
    if how == "scikit-learn":
        from sklearn.datasets import load_svmlight_file

        return functools.partial(load_svmlight_file, path, multilabel=True)
    if how == "blocks":
        return lambda: sum(map(len, datasets.read_blocks(path)))
    if path.name == "text.csv":
        datasets.read(io.StringIO("word,y\na,1\n"), labels="y")  # imports pandas
    return functools.partial(datasets.read, path, labels=LABEL_COLUMNS.get(path.name))


def measure(path: Path, how: str) -> dict[str, float]:
    read, megabytes = reader(path, how), path.stat().st_size / 1e6
    before, start, cpu = psutil.Process().memory_info().rss, time.perf_counter(), time.process_time()
    read()
    seconds = time.perf_counter() - start
    return {
        "megabytes": megabytes,
        "seconds": seconds,
        "cpu_seconds": time.process_time() - cpu,
        "rate": megabytes / seconds,
        "peak_megabytes": (peak_bytes() - before) / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--json", type=Path, help="write the JSON here")
    arguments = parser.parse_args()
    record, table = Record("reading", arguments.json), Table("Reading", COLUMNS)
    for title, name, how in CASES:
        for size in arguments.megabytes:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / name
                write(path, size * 10**6)
                row = {"format": title} | in_fresh_process(measure, path, how)
            table.add(row)
            record.add("reading", row)


if __name__ == "__main__":
    from bench import reading  # a fresh process cannot find a function that was defined in __main__

    reading.main()
