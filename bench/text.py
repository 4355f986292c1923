"""Text features, beside scikit-learn's vectorisers and sentence-transformers.

Terms are TF-IDF of words, word pairs and character n-grams. The linear SVM's C and its one threshold are
chosen on a fifth of the training rows. Embedding is timed on the test texts, compilation included.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from bench import data
from bench.runs import Figure, Run, installed, skip
from jaxml import InputError, datasets

COSTS, THRESHOLDS, COMPARED = (0.1, 0.3), np.linspace(-0.8, 0.2, 51), 500
Figures = Iterator[Figure]


def timed(work: Callable[[], Any]) -> tuple[Any, float, float]:
    start, cpu = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - start, time.process_time() - cpu


def with_scikit_learn(texts: list[str]) -> Any:
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=3, sublinear_tf=True)
    return normalize(sparse.hstack([each.fit_transform(texts) for each in (words, characters)], "csr"))


def linear_scores(X: Any, Y: np.ndarray, new: Any, cost: float) -> np.ndarray:
    fits = (LinearSVC(C=cost, dual=True, tol=0.01, random_state=0).fit(X, y) for y in Y.T)
    return np.column_stack([fit.decision_function(new) for fit in fits])


def _terms(train: datasets.Dataset, test: datasets.Dataset) -> Figures:
    def ours() -> tuple[datasets.Preparation, Any]:
        preparation = datasets.prepare(train, terms=["pairs", "characters"])
        return preparation, preparation.transform(train.X)

    _, their_seconds, _ = timed(lambda: with_scikit_learn(list(train.X["text"])))
    (preparation, X), seconds, _ = timed(ours)
    yield Figure("scikit-learn's vectorisers, seconds", their_seconds)
    yield Figure("prepare and transform, seconds", seconds, f"at most {their_seconds:.2f}")
    held, tried = np.arange(len(train)) % 5 == 0, []
    for cost in COSTS:
        scores = linear_scores(X[~held], train.Y[~held], X[held], cost)
        tried += [
            (f1_score(train.Y[held], scores >= threshold, average="micro"), cost, threshold)
            for threshold in THRESHOLDS
        ]
    _, cost, threshold = max(tried)
    predicted = linear_scores(X, train.Y, preparation.transform(test.X), cost) >= threshold
    yield Figure("LinearSVC, test micro F1", f1_score(test.Y, predicted, average="micro"), "0.580 to 0.590")


def _embedding(test: datasets.Dataset, embedder: str) -> Figures:
    preparation = datasets.prepare(test, terms="none", embedder=embedder)
    X, seconds, _ = timed(lambda: preparation.transform(test.X))
    yield Figure("texts embedded per second", len(X) / seconds, "at least 250 on 2 cores")
    if installed("sentence_transformers"):
        from sentence_transformers import SentenceTransformer

        expected = SentenceTransformer(embedder).encode(list(test.X["text"][:COMPARED]))
        cosines = (X[: len(expected)] * normalize(expected)).sum(axis=1)
        yield Figure(
            f"least cosine with the reference, {len(expected)} texts", cosines.min(), "at least 0.999"
        )


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")


def terms(run: Run) -> None:
    """The time to make TF-IDF, and its quality."""
    for name in run.sets("goemotions"):
        run.figures("terms", name, _terms(*data.fetched(name)))


def embedding(run: Run) -> None:
    """Texts embedded in a second, and the distance from sentence-transformers' vectors."""
    for name in run.sets("goemotions") if installed("tokenizers") else ():
        try:
            run.figures("embedding", name, _embedding(data.fetched(name)[1], run.options.embedder))
        except InputError as error:
            skip(run.options.embedder, error)


PARTS = {"terms": terms, "embedding": embedding}
