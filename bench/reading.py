"""Time and peak memory of `datasets.read` for each format, beside scikit-learn's LIBSVM reader.

The files are synthetic. Each is read once in a fresh process, after its imports. Memory is how far
the peak resident size rose during the read.
"""

import argparse
import functools
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow.parquet  # noqa: F401, so that no read pays for it
from scipy.io import savemat

from bench.processes import peak_bytes
from bench.runs import Run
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
    ("JSON Lines", "text.jsonl", "whole"),
    ("JSON Lines in blocks", "text.jsonl", "blocks"),
    ("JSON", "text.json", "whole"),
    ("Parquet", "text.parquet", "whole"),
    ("Parquet in blocks", "text.parquet", "blocks"),
    (".xlsx, at a tenth of the size", "text.xlsx", "whole"),
    ("fastText", "text.txt", "whole"),
    (".npz", "rows.npz", "whole"),
    (".mat", "rows.mat", "whole"),
]
LABEL_COLUMNS = {"rows.csv": LABELS} | {
    f"text.{kind}": "tags" for kind in ("csv", "jsonl", "json", "parquet", "xlsx")
}
RECORD_BYTES = 440
COLUMNS = {
    "Format".ljust(30): "{format}",
    "MB": "{megabytes:.0f}",
    "Seconds": "{seconds:.2f}",
    "Peak, MB": "{peak_megabytes:.0f}",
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


def write_records(path: Path, size: int) -> None:
    """A number, a text and a list of tags in each row. No text repeats, so that Parquet cannot share them."""
    rng, count = np.random.default_rng(0), size // RECORD_BYTES // (10 if path.suffix == ".xlsx" else 1)
    words = np.array([f"w{j}" for j in range(SPARSE_WIDTH)], object)
    texts = [" ".join(row) for row in words[rng.integers(SPARSE_WIDTH, size=(count, 60))]]
    tags = [[f"t{j}" for j in np.flatnonzero(row)] for row in rng.random((count, LABELS)) < 0.15]
    frame = pd.DataFrame({"x": rng.normal(size=count).round(6), "text": texts, "tags": tags})
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for row in [list(frame), *zip(frame["x"], texts, map("|".join, tags), strict=True)]:
            sheet.append(row)
        book.save(path)
    elif path.suffix == ".txt":
        marks = ("".join(f"__label__{tag} " for tag in row) for row in tags)
        path.write_text("".join(f"{mark}{text}\n" for mark, text in zip(marks, texts, strict=True)))
    else:
        frame.to_json(path, orient="records", lines=path.suffix == ".jsonl")


def write(path: Path, size: int) -> None:
    if path.stem == "text" and path.suffix != ".csv":
        return write_records(path, size)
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
    return None


def reader(path: Path, how: str) -> Callable[[], Any]:
    """The read to time, with its imports done."""
    if how == "scikit-learn":
        from sklearn.datasets import load_svmlight_file

        return functools.partial(load_svmlight_file, path, multilabel=True)
    if how == "blocks":
        return lambda: sum(map(len, datasets.read_blocks(path, labels=LABEL_COLUMNS.get(path.name))))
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


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--megabytes", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--only", default="", help="a pattern that the format's name must match")


def formats(run: Run) -> None:
    """Each format at each size."""
    table = run.table("formats", "Reading", COLUMNS)
    for title, name, how in (case for case in CASES if re.search(run.options.only, case[0])):
        for size in run.options.megabytes:
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder) / name, size * 10**6)
                table.add(
                    {"format": title}
                    | run.in_turns({how: functools.partial(run.fresh, measure, path, how)})[how]
                )


PARTS = {"formats": formats}
