"""The training rows' feature blocks. Each is made when it is first needed, since time may run out first."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from jaxml.data.checks import Matrix
from jaxml.data.table import Table
from jaxml.features.categories import OneHot, with_categories
from jaxml.features.numbers import Numbers
from jaxml.features.pipeline import Features, checksum_of_texts, require_features
from jaxml.features.steps import Computation, FeatureBlock, MatrixStep
from jaxml.features.terms import Embed, TfIdf, Tokenize
from jaxml.ridge.examples import mixed, row_keys
from jaxml.runtime import threads

# Fitted blocks, each with its values on some training rows.
Blocks: TypeAlias = dict[FeatureBlock, Matrix]
TABULAR = ("numbers", "category")
ANALYSERS = ("words", "pairs", "characters", "embedding")


class BlockStore:
    """Blocks only impute and encode. Each base model scales them in its own way."""

    def __init__(self, table: Table, embedder: Any) -> None:
        self.schema = with_categories(table)
        self.characters = sum(
            len(text) for column in self.schema.text_columns for text in table.texts(column)
        )
        self.n_categories = len(self.schema.non_numeric) - len(self.schema.text_columns)
        self._table, self._numbers = table, Numbers.fit(table.numbers, "none")
        self._embeddings = Embed.for_each_text(
            self.schema, embedder
        )  # now, so that a wrong name costs no work
        self._run = Computation(table, shared=set(map(Tokenize, self.schema.text_columns)))
        self._blocks: Blocks = {}
        self._made: set[str | None] = set()

    @property
    def numbers(self) -> Matrix:
        return self._blocks[self._numbers]

    @property
    def embeds(self) -> bool:
        return bool(self._embeddings)

    def has(self, analyser: str) -> bool:
        return analyser in self._made

    def blocks(self, analysers: tuple[str, ...]) -> Blocks:
        """Return the numbers and categories, and what these analysers make of the texts."""
        for analyser in analysers or (None,):
            if analyser not in self._made:
                self._blocks |= self._encoded(analyser)
                self._made.add(analyser)
        return {block: X for block, X in self._blocks.items() if block.kind in (*TABULAR, *analysers)}

    def features(self, analysers: Collection[str], outputs: Sequence[MatrixStep]) -> Features:
        """Return the features of a model that uses these analysers, with blocks in the columns' order."""
        columns, kinds = [None, *(column.name for column in self.schema.non_numeric)], (*TABULAR, *ANALYSERS)
        used = [block for block in self._blocks if block.kind in (*TABULAR, *analysers)]
        used.sort(key=lambda block: (columns.index(block.of_column), kinds.index(block.kind)))
        return Features(tuple(used), tuple(outputs), checksum_of_texts(self._table))

    @functools.cached_property
    def duplicates(self) -> np.ndarray:
        """A number that equal rows share, in order of appearance. Case and spaces make no text differ."""
        keys = [row_keys(X) for block, X in self._blocks.items() if block.kind in TABULAR and block.width]
        for column in self.schema.text_columns:
            texts, seen = self._table.texts(column), dict[str, int]()
            keys.append(np.array([seen.setdefault(" ".join(t.casefold().split()), len(seen)) for t in texts]))
        hashes = np.sum([mixed(key, salt) for salt, key in enumerate(keys)], axis=0)
        _, first, own = np.unique(hashes, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[own]

    def _encoded(self, analyser: str | None) -> Blocks:
        blocks = self._computed(self._numbers)
        for column in self.schema.non_numeric:
            threads.checkpoint()
            if column.kind == "category":
                blocks |= self._computed(OneHot(column.name, column.categories))
            elif analyser == "embedding":
                blocks |= self._computed(self._embeddings[column.name])
            elif analyser is not None:
                block, X = TfIdf.fit(Tokenize(column.name), analyser, self._run)
                blocks[block] = X
        require_features(list(blocks))
        return blocks

    def _computed(self, block: FeatureBlock) -> Blocks:
        return {block: self._blocks[block] if block in self._blocks else self._run(block)}
