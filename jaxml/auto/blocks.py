"""The training rows' feature blocks. Those of texts are made when first needed, as time may run out first."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from jaxml.auto import codes
from jaxml.data.checks import Matrix
from jaxml.data.labels import Labels
from jaxml.data.table import Table
from jaxml.features.categories import with_categories
from jaxml.features.encoding import block_for
from jaxml.features.numbers import Numbers
from jaxml.features.pipeline import Features, checksum_of_texts, require_features
from jaxml.features.steps import Computation, FeatureBlock, MatrixStep
from jaxml.features.summary import Summary
from jaxml.features.tabular import IsMissing
from jaxml.features.terms import Embed, TfIdf, Tokenize
from jaxml.runtime import compiled, threads

# Fitted blocks, each with its values on some training rows.
Blocks: TypeAlias = dict[FeatureBlock, Matrix]
# The kinds of block: values that need scaling, values of 0 or 1, and what is made of a text.
MEASURED, INDICATORS = ("numbers", "date", "vector"), ("category", "list", "missing")
ANALYSERS = ("words", "vocabulary", "pairs", "characters", "embedding")
TABULAR = (*MEASURED, *INDICATORS)

# A linear model and trees can use far more categories than a kernel is given.
_MOST_CATEGORIES = 100_000
# Each prepared value is held in float64 as a feature block, and at two stages of a feature transform.
VALUE_BYTES = 40
# About how many non-zeros an analyser makes of each character of text.
_VALUES_PER_CHARACTER = {
    "words": 0.12,
    "vocabulary": 0.12,
    "pairs": 0.25,
    "characters": 2.3,
    "embedding": 0.0,
}


class BlockStore:
    """Blocks only impute and encode. Each base model scales them in its own way."""

    def __init__(self, table: Table, labels: Labels, embedder: Any) -> None:
        self.table, self.schema = table, with_categories(table, _MOST_CATEGORIES)
        # Now, so that a wrong name costs no work.
        self._embeddings = Embed.for_each_text(self.schema, embedder)
        # A text that is the same in every row says nothing, and would only dilute the others.
        self.texts = [name for name in self.schema.text_columns if len(set(table.texts(name))) > 1]
        self.run = Computation(table, shared=set(map(Tokenize, self.texts)))
        self.numbers_block = Numbers.fit(table.numbers, "none")
        tabular = [self.numbers_block, *IsMissing.fit(table.numbers), *codes.among(table.numbers, labels)]
        tabular += [block_for(column, table) for column in self.schema.non_numeric if column.kind != "text"]
        self._blocks: Blocks = {block: self.run(block) for block in tabular}
        self._summaries: dict[Any, tuple[int, Summary]] = {}
        self._analysed: set[str] = set()
        self._characters = sum(len(text) for name in self.texts for text in table.texts(name))
        self._tabular_values = sum(int((X != 0).sum()) for X in self._blocks.values())

    @property
    def numbers(self) -> Matrix:
        return self._blocks[self.numbers_block]

    @property
    def embeds(self) -> bool:
        return bool(self._embeddings and self.texts)

    def values_in_row(self, analysers: tuple[str, ...]) -> float:
        """Estimate the values that a row of features stores, without making them."""
        terms = self._characters * sum(_VALUES_PER_CHARACTER[analyser] for analyser in analysers)
        return (terms + self._tabular_values) / len(self.table)

    def blocks(self, analysers: tuple[str, ...] = ()) -> Blocks:
        """Return the blocks of all columns but the texts, and what these analysers make of the texts."""
        for analyser in analysers:
            if analyser not in self._analysed:
                self._blocks |= dict(self._analyse(column, analyser) for column in self.texts)
                self._analysed.add(analyser)
        blocks = {block: X for block, X in self._blocks.items() if block.kind in (*TABULAR, *analysers)}
        if analysers or not self.texts:
            require_features(list(blocks))
        return blocks

    def analysed(self, analysers: tuple[str, ...]) -> tuple[str, ...]:
        """Return those of the analysers whose blocks exist."""
        return tuple(analyser for analyser in analysers if analyser in self._analysed)

    def held_bytes(self) -> int:
        return VALUE_BYTES * sum(X.size for X in self._blocks.values())

    def made(self) -> Blocks:
        """Return every block that has been asked for so far."""
        return dict(self._blocks)

    def features(self, analysers: Collection[str], outputs: Sequence[MatrixStep]) -> Features:
        """Return the features of a model that uses these analysers, with blocks in the columns' order."""
        columns, kinds = [None, *(column.name for column in self.schema.non_numeric)], (*TABULAR, *ANALYSERS)
        used = [block for block in self._blocks if block.kind in (*TABULAR, *analysers)]
        used.sort(key=lambda block: (columns.index(block.of_column), kinds.index(block.kind)))
        if (key := tuple(used)) not in self._summaries:
            self._summaries[key] = (
                checksum_of_texts(self.table),
                Summary.fit(self.table, self.schema, used, self.run),
            )
        return Features(key, tuple(outputs), *self._summaries[key])

    @compiled.phase("text_features")
    def _analyse(self, column: str, analyser: str) -> tuple[FeatureBlock, Matrix]:
        threads.checkpoint()
        if analyser == "embedding":
            return self._embeddings[column], self.run(self._embeddings[column])
        return TfIdf.fit(Tokenize(column), analyser, self.run)
