"""All the feature steps of one model."""

from __future__ import annotations

import collections
import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from jaxml.data.blank import warn_of_blank_texts
from jaxml.data.checks import Matrix
from jaxml.data.schema import Schema
from jaxml.data.table import Table
from jaxml.errors import InputError, quoted
from jaxml.features.steps import ByContent, Computation, Concatenate, FeatureBlock, MatrixStep, Step, step
from jaxml.features.summary import Summary
from jaxml.features.terms import Embed, TfIdf
from jaxml.runtime.fields import require

# The bytes that the steps hold at their peak for each value of an output.
_VALUE_BYTES = 32
# A character of text makes up to about this many values, as n-grams.
_VALUES_PER_CHARACTER = 3


@step
class Features(ByContent):
    """`blocks` encode the table's columns. Each of `outputs` makes a scorer's matrix out of them."""

    blocks: tuple[FeatureBlock, ...]
    outputs: tuple[MatrixStep, ...]
    training_texts: int | None = None  # their checksum
    summary: Summary | None = None

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def embedder(self) -> str | None:
        return next((block.embedder for block in self.blocks if isinstance(block, Embed)), None)

    def transform(self, table: Table) -> tuple[list[Matrix], int]:
        """Return the matrix of each output, and the number of rows whose texts say nothing."""
        run = Computation(table, self._shared)
        matrices = [run(output) for output in self.outputs]
        blank = [
            [not text.strip() for text in table.texts(column)]
            if block is None
            else np.diff(run(block).indptr) == 0
            for column, block in self._first_terms.items()
        ]
        return matrices, int(np.all(blank, axis=0).sum()) if blank else 0

    def matrix(self, table: Table) -> Matrix:
        """Return the only output for a whole table."""
        (X,), blank = self.transform(table)
        self.warn_of_blank_rows(blank, table)
        return X

    def warn_of_blank_rows(self, count: int, table: Table) -> None:
        """The warning is meant for new rows, so the training rows get none."""
        if count and checksum_of_texts(table) != self.training_texts:
            warn_of_blank_texts(count)

    def row_bytes(self, table: Table) -> int:
        """Estimate the memory that `transform` needs for each row."""
        characters = sum(len(text) for column in self._first_terms for text in table.texts(column))
        stored = (table.numbers.size + _VALUES_PER_CHARACTER * characters) // max(len(table), 1)
        made_dense = sum(s.width for s in self._readers if isinstance(s, Concatenate) and not s.is_sparse)
        return _VALUE_BYTES * (len(self.outputs) * (stored + len(self.blocks)) + made_dense)

    def describe(self, schema: Schema) -> list[str]:
        """Return sentences that say how the columns are encoded."""
        notes = [f"Leaves out the id column {quoted(name)}." for name in schema.id_columns]
        notes += [f"Counts feature indices from {schema.index_base}."] * (schema.index_base is not None)
        return notes + [sentence for block in self.blocks for sentence in block.describe()]

    def require_columns(self, schema: Schema) -> None:
        require(all(step.suits(schema) for step in self._readers), "a step reads a column that it lacks")

    @cached_property
    def _readers(self) -> collections.Counter[Step]:
        """Every step, with the number of times that its result is read."""
        readers = collections.Counter[Step](dict.fromkeys(self.blocks, 0))
        waiting: list[Step] = [*self.outputs, *filter(None, self._first_terms.values())]
        while waiting:
            readers[step := waiting.pop()] += 1
            waiting += step.inputs if readers[step] == 1 else ()
        return readers

    @cached_property
    def _shared(self) -> set[Step]:
        return {step for step, count in self._readers.items() if count > 1}

    @cached_property
    def _first_terms(self) -> dict[str, TfIdf | None]:
        """For each text column, the block whose empty rows are blank. An embedder can read any text."""
        first = {block.of_column: block for block in reversed(self.blocks) if isinstance(block, TfIdf)}
        return first | {block.column: None for block in self.blocks if isinstance(block, Embed)}

    def _validate(self) -> None:
        require(
            self.blocks and self.blocks[0].kind == "numbers", "its first feature block is not the numbers"
        )


def checksum_of_texts(table: Table) -> int:
    texts = (text for column in table.schema.text_columns for text in table.texts(column))
    return zlib.crc32("\0".join(texts).encode(errors="replace"))


def require_features(blocks: Sequence[FeatureBlock]) -> None:
    if not any(block.width for block in blocks):
        raise InputError(
            "The feature columns hold no numbers, categories or words. Check the file's columns."
        )
