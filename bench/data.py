"""The benchmark data sets: `.npz` files with published train and test splits, or LIBSVM files."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

SHARED = Path(os.environ.get("JAXML_SHARED", Path(__file__).resolve().parents[2] / "shared"))
# A LIBSVM file with a larger share of non-zeros than this is held as an array.
_DENSE_FROM = 0.5


class Split(NamedTuple):
    X_train: np.ndarray | sparse.csr_matrix
    Y_train: np.ndarray
    X_test: np.ndarray | sparse.csr_matrix
    Y_test: np.ndarray


def load(name: str) -> Split:
    """A set by its name in the shared folder, by the path of such an `.npz`, or as "TRAIN.svm,TEST.svm"."""
    if "," in name and not name.endswith(".npz"):
        return _from_libsvm(name.split(","))
    if name == "debtags":
        return _debtags_text()
    path = Path(name) if name.endswith(".npz") else SHARED / "data" / f"{name}.npz"
    if not path.exists():
        raise SystemExit(f"{path} does not exist. Set JAXML_SHARED to the folder that holds data/.")
    with np.load(path) as arrays:
        return Split(
            _features(arrays, "X_train"), arrays["Y_train"], _features(arrays, "X_test"), arrays["Y_test"]
        )


def _debtags_text() -> Split:
    """TF-IDF of the descriptions' words and word pairs, with the training split's tags."""
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer

    train, test = (pd.read_csv(SHARED / "text" / f"debtags-{part}.csv.xz") for part in ("train", "test"))
    terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    Y, Y_test = (part["tags"].str.get_dummies("|") for part in (train, test))
    X, Y_test = (
        terms.fit_transform(train["text"]).sorted_indices(),
        Y_test.reindex(columns=Y.columns, fill_value=0),
    )
    return Split(X, Y.to_numpy(np.uint8), terms.transform(test["text"]), Y_test.to_numpy(np.uint8))


def _from_libsvm(paths: list[str]) -> Split:
    # A peer's process loads these too, and must not pay for importing JAX.
    from sklearn.datasets import load_svmlight_files
    from sklearn.preprocessing import MultiLabelBinarizer

    if len(paths) != 2 or not all(map(os.path.isfile, paths)):
        raise SystemExit(f"{','.join(paths)} is not two LIBSVM files that exist. Pass TRAIN,TEST.")
    X, tags, X_test, test_tags = load_svmlight_files(paths, dtype=np.float32, multilabel=True)
    Y = MultiLabelBinarizer().fit_transform(tags + test_tags).astype(np.uint8)
    X, X_test = (_compact(part, X.nnz > _DENSE_FROM * X.shape[0] * X.shape[1]) for part in (X, X_test))
    return Split(X, Y[: len(tags)], X_test, Y[len(tags) :])


def _compact(X: sparse.csr_matrix, dense: bool) -> np.ndarray | sparse.csr_matrix:
    """scikit-learn reads 64-bit indices, which its own SVC refuses. Rebuilding narrows them."""
    return X.toarray() if dense else sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)


def _features(arrays: np.lib.npyio.NpzFile, key: str) -> np.ndarray | sparse.csr_matrix:
    if key in arrays:
        return arrays[key]
    parts = tuple(arrays[f"{key}_{part}"] for part in ("data", "indices", "indptr"))
    return sparse.csr_matrix(parts, shape=tuple(arrays[f"{key}_shape"]))
