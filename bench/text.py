"""Text features on GoEmotions: speed and quality beside scikit-learn's vectorisers, and embeddings.

    python -m bench.text [terms] [embedding] [--embedder NAME] [--reference FILE.npy] [--json FILE]

Terms are TF-IDF of words, word pairs and character n-grams. The linear SVM's C and its one threshold are
chosen on a fifth of the training rows. Embedding is timed on the test texts, compilation included. Its
reference is sentence-transformers if that is installed, or else a saved array for the first test texts.
"""

import argparse
import importlib.util
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from bench.data import SHARED
from bench.tables import Record, Table
from jaxml import datasets

COLUMNS = {"Figure": "{figure:<44}", "Value": "{value:<10.6g}", "Target": "{target}"}
COSTS, CUTS, COMPARED = (0.1, 0.3), np.linspace(-0.8, 0.2, 51), 500
Figures = Iterator[tuple[str, float, str]]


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


def terms(train: datasets.Dataset, test: datasets.Dataset) -> Figures:
    def ours() -> tuple[datasets.Preparation, Any]:
        preparation = datasets.prepare(train, terms=["pairs", "characters"])
        return preparation, preparation.transform(train.X)

    _, their_seconds, their_cpu = timed(lambda: with_scikit_learn(list(train.X["text"])))
    (preparation, X), seconds, cpu = timed(ours)
    yield "scikit-learn's vectorisers, seconds", their_seconds, ""
    yield "prepare and transform, seconds", seconds, f"at most {their_seconds:.2f}"
    yield "prepare and transform, CPU seconds", cpu, f"at most {their_cpu:.2f}"
    held, tried = np.arange(len(train)) % 5 == 0, []
    for cost in COSTS:
        scores = linear_scores(X[~held], train.Y[~held], X[held], cost)
        tried += [(f1_score(train.Y[held], scores >= cut, average="micro"), cost, cut) for cut in CUTS]
    _, cost, cut = max(tried)
    predicted = linear_scores(X, train.Y, preparation.transform(test.X), cost) >= cut
    yield "LinearSVC, test micro F1", f1_score(test.Y, predicted, average="micro"), "0.580 to 0.590"


def embedding(test: datasets.Dataset, embedder: str, reference: Path | None) -> Figures:
    preparation = datasets.prepare(test, terms="none", embedder=embedder)
    X, seconds, cpu = timed(lambda: preparation.transform(test.X))
    yield "texts embedded per second", len(X) / seconds, "at least 250 on 2 cores"
    yield "texts embedded per CPU second", len(X) / cpu, ""
    if reference:
        expected = np.load(reference)
    elif importlib.util.find_spec("sentence_transformers"):
        from sentence_transformers import SentenceTransformer

        expected = SentenceTransformer(embedder).encode(list(test.X["text"][:COMPARED]))
    else:
        return
    cosines = (X[: len(expected)] * normalize(expected)).sum(axis=1)
    yield f"least cosine with the reference, {len(expected)} texts", cosines.min(), "at least 0.999"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["terms", "embedding"])
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--json", type=Path, help="write the JSON here")
    arguments = parser.parse_args()
    train = datasets.read(SHARED / "text" / "goemotions-train.csv.xz", labels="tags")
    test = datasets.read(SHARED / "text" / "goemotions-test.csv.xz", like=train)
    parts = {
        "terms": terms(train, test),
        "embedding": embedding(test, arguments.embedder, arguments.reference),
    }
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}")
    record, table = Record("text", arguments.json), Table("Text", COLUMNS)
    for part in arguments.parts:
        for figure in parts[part]:
            table.add(row := dict(zip(("figure", "value", "target"), figure, strict=True)))
            record.add(part, row)


if __name__ == "__main__":
    main()
