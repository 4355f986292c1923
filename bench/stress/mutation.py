"""Valid files of every format with a few bytes changed. Each must give a result or a ValueError."""

import contextlib
import gzip
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.io import savemat

import jaxml
from jaxml import datasets
from jaxml.storage import container

_MODELS = Path(__file__).parents[2] / "tests" / "storage" / "fixtures"
_PIECES = [
    b"\0",
    b"\xff",
    b'"',
    b",",
    b"\n",
    b"-1",
    b"1e999",
    b"9" * 12,
    b"{",
    b"]",
    b":",
    b"<",
    b"null",
    b"?",
]
_VALUES = [None, -1, 0, 2**40, 1.5, 1e308, "", "x", [], [[]], {}, True]


def samples(folder: Path) -> dict[Path, dict[str, Any]]:
    """Small valid files, each with the options that read it. Models have none."""
    rng, tags = np.random.default_rng(0), ["a", "a|b", "b", "c"] * 3
    X, Y = rng.normal(size=(12, 2)).round(2), rng.integers(0, 2, (12, 2))
    frame = pd.DataFrame({"x": X[:, 0], "kind": list("pq") * 6, "text": "some more words", "tags": tags})
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_csv(folder / "t.tsv", index=False, sep="\t", encoding="utf-16")
    frame.to_json(folder / "t.jsonl", orient="records", lines=True)
    frame.to_json(folder / "t.json", orient="records")
    frame.to_parquet(folder / "t.parquet", compression=None)
    frame.to_excel(folder / "t.xlsx", index=False)
    (folder / "t.csv.gz").write_bytes(gzip.compress((folder / "t.csv").read_bytes(), mtime=0))
    tables: dict[Path, dict[str, Any]] = {path: {"labels": "tags"} for path in sorted(folder.glob("t.*"))}
    head = "@relation 'r: -C 1'\n@attribute y {0,1}\n@attribute x numeric\n@attribute k {p,q}\n@data\n"
    (folder / "u.arff").write_text(head + "1,0.5,p\n0,?,q\n{0 1,1 2.5}\n" * 3)
    (folder / "u.svm").write_text("0,1 1:0.5 7:2\n1 2:1\n 3:4\n" * 3)
    (folder / "u.txt").write_text("__label__a __label__b some words\n__label__b more words\n" * 3)
    np.savez(folder / "u.npz", X=X, Y=Y)
    savemat(folder / "u.mat", {"X": X, "Y": Y})
    models = [path for path in sorted(_MODELS.glob("*/*.jaxml")) if "custom" not in path.name]
    return tables | {path: {} for path in (*sorted(folder.glob("u.*")), *models)}


def trial(seed: int, files: dict[Path, dict[str, Any]], folder: Path) -> bool:
    """Whether the changed file was read. Any error but a ValueError is left to the caller."""
    rng, is_model = np.random.default_rng(seed), seed % 3 == 0
    paths = [path for path in files if (path.suffix == ".jaxml") == is_model]
    source = paths[rng.integers(len(paths))]
    path = folder / f"changed-{source.name}"
    change = _model if is_model else _archive if source.suffix in (".xlsx", ".npz") else _bytes
    path.write_bytes(change(rng, source) if change is _model else change(rng, source.read_bytes()))
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
        if is_model:
            model = jaxml.load(path)
            with np.load(source.with_suffix(".npz")) as stored:
                table = source.with_name("posts.csv" if "text" in source.name else "table.csv")
                jaxml.predict(model, stored["X"] if "X" in stored else datasets.read(table, like=model).X)
        elif seed % 2:
            datasets.prepare(datasets.read(path, **files[source]))
        else:
            list(datasets.read_blocks(path, rows=5, **files[source]))
        return True
    return False


def _bytes(rng: np.random.Generator, content: bytes) -> bytes:
    for _ in range(rng.integers(1, 4)):
        at, span = rng.integers(len(content) + 1), rng.integers(1, 9)
        pieces = rng.bytes(1), _PIECES[rng.integers(len(_PIECES))], b"", content[at : at + 8 * span] * 2
        content = content[:at] + pieces[rng.integers(4)] + content[at + rng.choice([0, 1, 1, span]) :]
    return content[: rng.integers(len(content) + 1)] if rng.random() < 0.05 else content


def _archive(rng: np.random.Generator, content: bytes) -> bytes:
    """Mostly within one member, since the archive's checksum would catch any other change."""
    if rng.random() < 0.25:
        return _bytes(rng, content)
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, _bytes(rng, old.read(name)) if name == chosen else old.read(name))
    return out.getvalue()


def _model(rng: np.random.Generator, path: Path) -> bytes:
    """Mostly with a fresh checksum, for the same reason."""
    if rng.random() < 0.1:
        return _bytes(rng, path.read_bytes())
    version, settings, arrays = container.unpacked(path)
    if rng.random() < 0.5:
        array = arrays[name := rng.choice(sorted(arrays))].copy()
        raw = array.reshape(-1).view(np.uint8)
        raw[rng.integers(len(raw), size=min(len(raw), 2)) if len(raw) else []] = rng.integers(256)
        arrays[name] = (array, array, np.atleast_1d(array)[1:], array.T, np.zeros_like(array))[
            rng.integers(5)
        ]
    else:
        holder = settings
        while True:
            key = rng.choice(sorted(holder)) if isinstance(holder, dict) else rng.integers(len(holder))
            if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = _VALUES[rng.integers(len(_VALUES))]
    return container.packed(version, settings, arrays)
