"""The benchmarks' data, from `datasets.fetch` or from the user's own files."""

import functools
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize

from jaxml import InputError, datasets

# Sparse rows with a larger share of non-zeros than this are held as an array.
_DENSE_FROM = 0.5
NINE = ("yeast", "scene", "emotions", "enron", "medical", "eukaryotego", "bibtex", "corel5k", "rcv1subset1")


class Split(NamedTuple):
    X_train: Any
    Y_train: Any
    X_test: Any
    Y_test: Any


def fetched(name: str) -> tuple[datasets.Dataset, datasets.Dataset]:
    """A set by its name, by the path of an `.npz` with both splits, or as "TRAIN.svm,TEST.svm"."""
    if name.endswith(".npz"):
        return datasets.read(name, split="train"), datasets.read(name, split="test")
    if "," in name:
        first, _, second = name.partition(",")
        with warnings.catch_warnings(action="ignore"):  # about labels that only the test split has
            return (train := datasets.read(first)), datasets.read(second, like=train)
    return datasets.fetch(name)


@functools.cache
def why_missing(name: str) -> str:
    try:
        fetched(name)
    except (InputError, OSError) as error:
        return str(error)
    return ""


def own_file(file: str) -> Path | None:
    """A file in the data folder, for a benchmark that starts from the file itself."""
    return datasets.fetching.located(file)


def load(name: str, *, pairs: bool = True, sparse_labels: bool = False) -> Split:
    """A set as matrices. Texts become TF-IDF of their words, and of word pairs unless told otherwise."""
    train, test = fetched(name)
    X, X_test = train.X, test.X
    if "text" in (train.feature_names or ()):
        from sklearn.feature_extraction.text import TfidfVectorizer

        terms = TfidfVectorizer(ngram_range=(1, 1 + pairs), min_df=2, sublinear_tf=True, dtype=np.float32)
        X, X_test = terms.fit_transform(X["text"].fillna("")), terms.transform(X_test["text"].fillna(""))
    dense = not sparse.issparse(X) or X.nnz > _DENSE_FROM * X.shape[0] * X.shape[1]
    Y, Y_test = (positives(part) if sparse_labels else part.Y.astype(np.uint8) for part in (train, test))
    return Split(_compact(X, dense), Y, _compact(X_test, dense), Y_test)


def positives(rows: datasets.Dataset) -> sparse.csr_matrix:
    return sparse.csr_matrix(rows._labels.positive, dtype=np.float32)


def scaled(name: str) -> Split:
    """A set with dense features standardised by the training rows, or with sparse rows normalised."""
    X, Y, X_test, Y_test = load(name)
    transform = normalize if sparse.issparse(X) else StandardScaler().fit(X).transform
    return Split(transform(X), Y, transform(X_test), Y_test)


def _compact(X: Any, dense: bool) -> Any:
    """Rebuilding a sparse matrix narrows its indices to the 32 bits that scikit-learn's SVC needs."""
    if dense:
        return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X, np.float32)
    return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape, np.float32).sorted_indices()
