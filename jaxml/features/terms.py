"""The steps from a text column to features: its tokens, their TF-IDF, and its embedding."""

from __future__ import annotations

import collections
import itertools
import os
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Option, counted, quoted
from jaxml.features import text
from jaxml.features.steps import Computation, FeatureBlock, MatrixStep, Step, step, unit_rows, unit_values
from jaxml.runtime.fields import array, require

# In fewer rows than this, most useful terms occur only once.
_ROWS_TO_DROP_RARE_TERMS = 100
_COMMONEST = 100
# More features for new words would mix fewer of them up, and let a stream's state grow larger.
SPARE_FEATURES = 2**16
# Up to this many tokens are looked up one by one, which spares building several sparse matrices.
_FEW_TOKENS = 200


@step
class Tokenize(Step):
    """Normalises a text column and splits it at white space, once for all analysers."""

    column: str
    normaliser: str = "fold"

    def compute(self, run: Computation) -> text.Tokens:
        return text.tokenize(run.table.texts(self.column), text.NORMALISERS[self.normaliser])

    def suits(self, schema: Schema) -> bool:
        return self.column in schema.text_columns

    def _validate(self) -> None:
        require(self.normaliser in text.NORMALISERS, "normaliser is not known")


@step
class TfIdf(FeatureBlock):
    """Term counts times each term's smoothed inverse document frequency, in rows of unit length.

    Words outside the vocabulary are hashed to the `spare` features that follow it, and count as the rarest.
    """

    tokens: Tokenize
    analyser: str
    vocabulary: tuple[str, ...]
    idf: Any = array("float64", "terms")
    spare: int = 0

    @classmethod
    def fit(cls, tokens: Tokenize, analyser: str, run: Computation) -> tuple[TfIdf, sparse.csr_array]:
        """Return the step for the training rows, and its result on them."""
        limits, (counts, terms) = text.ANALYSERS[analyser], text.count_terms(run(tokens), analyser)
        n_rows, rows = counts.shape[0], np.diff(counts.indptr)
        common = np.flatnonzero(rows >= _fewest_rows(analyser, n_rows))
        kept = np.array(sorted(common.tolist(), key=terms.__getitem__), np.intp)
        kept = kept[np.sort(np.argsort(-rows[kept], kind="stable")[: limits.most_terms])]
        idf = np.log((1 + n_rows) / (1 + rows[kept].astype(np.int64))) + 1
        fitted = cls(tokens, analyser, tuple(map(terms.__getitem__, kept.tolist())), idf)
        return fitted, fitted._weighted(counts[:, kept], np.arange(len(kept), dtype=np.int32))

    @property
    def kind(self) -> str:
        return self.analyser

    @property
    def of_column(self) -> str:
        return self.tokens.column

    @property
    def width(self) -> int:
        return len(self.vocabulary) + self.spare

    def compute(self, run: Computation) -> sparse.csr_array:
        return self.of_tokens(run(self.tokens))

    def of_tokens(self, tokens: text.Tokens) -> sparse.csr_array:
        if len(tokens.ids) + len(tokens.starts) <= _FEW_TOKENS and not self.spare:
            return self._of_few(tokens)
        counts, terms = text.count_terms(tokens, self.analyser)
        position = self.positions
        columns = np.array([position.get(term, -1) for term in terms], np.int32)
        for i in np.flatnonzero(columns < 0) if self.spare else ():
            if " " not in terms[i]:  # new pairs are too many, and few occur again
                columns[i] = len(position) + zlib.crc32(terms[i].encode(errors="replace")) % self.spare
        known = np.argsort(columns)[np.count_nonzero(columns < 0) :]
        return self._weighted(counts[:, known], columns[known])

    def rows_with(self, training_rows: int) -> np.ndarray:
        """Return how many of the training rows had each term."""
        return np.round((1 + training_rows) * np.exp(1 - self.idf) - 1)

    def fewest_rows(self, training_rows: int) -> int:
        return _fewest_rows(self.analyser, training_rows)

    @cached_property
    def commonest(self) -> np.ndarray:
        """The positions of the most frequent terms."""
        return np.argsort(self.idf, kind="stable")[:_COMMONEST]

    def names(self, schema: Schema) -> Iterator[str]:
        mark = text.ANALYSERS[self.analyser].mark
        terms = itertools.chain(self.vocabulary, (f"(new word {j})" for j in range(self.spare)))
        return (f"{self.of_column}{mark}{term}" for term in terms)

    def describe(self) -> list[str]:
        terms = counted(len(self.vocabulary), text.ANALYSERS[self.analyser].noun)
        return [
            f"Turns {quoted(self.of_column)} into TF-IDF of {terms}{', and of new words' * bool(self.spare)}."
        ]

    def _weighted(self, counts: sparse.csc_array, columns: np.ndarray) -> sparse.csr_array:
        """`counts` has a column for each of the increasing positions `columns` in the vocabulary."""
        X = counts.tocsr()
        X = sparse.csr_array((X.data, columns[X.indices], X.indptr), (X.shape[0], self.width))
        X.sum_duplicates()  # of hashed words
        return self._of_counts(X.data, X.indices, X.indptr)

    def _of_few(self, tokens: text.Tokens) -> sparse.csr_array:
        analyser, strings = text.ANALYSERS[self.analyser], [tokens.strings[i] for i in tokens.ids.tolist()]
        cells, starts = list[tuple[int, int]](), [0]
        for start, end in itertools.pairwise(tokens.starts.tolist()):
            counts: Any = collections.Counter(
                map(self.positions.get, text.terms_of(strings[start:end], analyser))
            )
            counts.pop(None, 0)
            cells += sorted(counts.items())
            starts.append(len(cells))
        indices, values = np.array(cells, np.int32).reshape(-1, 2).T.copy()
        return self._of_counts(values.astype(np.float64), indices, np.array(starts, np.int32))

    def _of_counts(self, counts: np.ndarray, indices: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
        idf = np.append(self.idf, self.idf.max(initial=1)) if self.spare else self.idf
        counts = 1 + np.log(counts) if text.ANALYSERS[self.analyser].sublinear else counts
        values = counts * idf.take(indices, mode="clip")
        return sparse.csr_array((unit_values(values, starts), indices, starts), (len(starts) - 1, self.width))

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.vocabulary, range(len(self.vocabulary)), strict=True))

    def _validate(self) -> None:
        require(self.analyser in text.ANALYSERS, "analyser is not known")
        require(len(self.positions) == len(self.vocabulary), "vocabulary repeats a term")
        require(self.spare <= SPARE_FEATURES, "spare is too large")
        require(
            len(self.idf) == len(self.vocabulary) and (self.idf > 0).all(), "idf does not suit its vocabulary"
        )


@step
class FirstWords(MatrixStep):
    """TF-IDF with extra weight on a text's first words, which are often its title, in rows of unit length."""

    source: TfIdf
    count: int
    weight: float

    @property
    def inputs(self) -> Iterator[Step]:
        return iter((self.source, self.source.tokens))

    @property
    def width(self) -> int:
        return self.source.width

    def compute(self, run: Computation) -> Matrix:
        first = self.source.of_tokens(run(self.source.tokens).first(self.count))
        return unit_rows(run(self.source) + self.weight * first)


@step
class Embed(FeatureBlock):
    """A sentence-transformers model's embeddings. `probe` is what it gave for a fixed text in training."""

    column: str
    embedder: str  # a folder, or a name on the hub with its commit
    probe: Any = array("float64", "width")
    window: int | None = None  # the most tokens that are embedded at once

    @classmethod
    def for_each_text(cls, schema: Schema, embedder: Any) -> dict[str, Embed]:
        """Load the user's embedder, and return its step for each text column."""
        if embedder is None:
            return {}
        if not isinstance(embedder, str | os.PathLike) or not os.fspath(embedder):
            raise InputError(
                Option("embedder"), f" is {embedder!r}. Pass a model's name on the hub, or a folder."
            )
        if not schema.text_columns:
            raise InputError(
                *(
                    "No column is text, so ",
                    Option("embedder"),
                    " has no work. Name one with ",
                    Option("text"),
                ),
                ".",
            )
        loaded = _embedders().for_training(os.fspath(embedder))
        steps = {
            column: cls(column, loaded.name, loaded.probe(), loaded.window) for column in schema.text_columns
        }
        for one in steps.values():
            vars(one)["_loaded"] = loaded
        return steps

    @property
    def kind(self) -> str:
        return "embedding"

    @property
    def width(self) -> int:
        return len(self.probe)

    def compute(self, run: Computation) -> np.ndarray:
        return self._loaded(run.table.texts(self.column))

    def suits(self, schema: Schema) -> bool:
        return self.column in schema.text_columns

    def names(self, schema: Schema) -> Iterator[str]:
        return (f"{self.column}#{j}" for j in range(self.width))

    def describe(self) -> list[str]:
        return [f"Turns {quoted(self.column)} into {self.width:,} numbers by the embedder {self.embedder}."]

    @cached_property
    def _loaded(self) -> Any:
        return _embedders().as_in_training(self.embedder, self.probe, self.window)

    def _validate(self) -> None:
        require(self.embedder and self.width, "its embedder has no name or no probe")
        require(self.window is None or self.window > 2, "its window has no room for a token")


def _fewest_rows(analyser: str, n_rows: int) -> int:
    return text.ANALYSERS[analyser].fewest_rows if n_rows >= _ROWS_TO_DROP_RARE_TERMS else 1


def _embedders() -> Any:
    """An embedder runs in JAX, so its module is imported only for a model that has one."""
    from jaxml import embedding

    return embedding
