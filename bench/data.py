"""The benchmark data sets: `.npz` files with published train and test splits."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

SHARED = Path(os.environ.get("JAXML_SHARED", Path(__file__).resolve().parents[2] / "shared"))


class Split(NamedTuple):
    X_train: np.ndarray | sparse.csr_matrix
    Y_train: np.ndarray
    X_test: np.ndarray | sparse.csr_matrix
    Y_test: np.ndarray


def load(name: str) -> Split:
    """A set by its name in the shared folder, or by the path of an `.npz` file in the same layout."""
    path = Path(name) if name.endswith(".npz") else SHARED / "data" / f"{name}.npz"
    if not path.exists():
        raise SystemExit(f"{path} does not exist. Set JAXML_SHARED to the folder that holds data/.")
    with np.load(path) as arrays:
        return Split(
            _features(arrays, "X_train"), arrays["Y_train"], _features(arrays, "X_test"), arrays["Y_test"]
        )


def _features(arrays: np.lib.npyio.NpzFile, key: str) -> np.ndarray | sparse.csr_matrix:
    if key in arrays:
        return arrays[key]
    parts = tuple(arrays[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
    return sparse.csr_matrix(parts, shape=tuple(arrays[f"{key}_shape"]))
