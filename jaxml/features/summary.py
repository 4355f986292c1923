"""What a model remembers of its training columns, so that later rows can be compared with them.

It holds shares of rows. A value appears only if several rows have it, and any other edge of a bin lies
halfway between two values.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data.schema import Schema
from jaxml.data.table import Table
from jaxml.features import text
from jaxml.features.steps import ByContent, Computation, FeatureBlock, squared_lengths, step
from jaxml.features.terms import TfIdf
from jaxml.runtime.arrays import dense
from jaxml.runtime.fields import array, require

# Shares are measured on at most this many rows, which leaves them an error of half a percent.
MOST_ROWS = 10_000
EDGES, _ROWS_PER_EDGE = 9, 5
# A wider matrix is summarised by the size of its rows, and not column by column.
_MOST_COLUMNS = 2048
# Values are compared in float32, so that it does not matter in which precision they come.
_LARGEST = float(np.finfo(np.float32).max)


class Values(NamedTuple):
    """The share of a column's values that each category or word makes up, and the share of the others."""

    column: str
    noun: str
    shares: np.ndarray  # for each known one
    unknown: collections.Counter[str]
    unknown_share: float
    novel_share: float  # of the known ones that would be unknown if their row had not been in training


@step
class Summary(ByContent):
    """Each measure has edges, with the share of rows below each edge and up to it, and the share missing."""

    rows: int
    edges: Any = array("float64", f"measures {EDGES}")
    below: Any = array("float64", f"measures 2 {EDGES}")
    missing: Any = array("float64", "measures")
    # For the categories, lists and texts in turn: where their `shares` end, and the unknown share to expect.
    ends: Any = array("index", "columns")
    shares: Any = array("float32", "values")
    unknown: Any = array("float64", "columns")

    @classmethod
    def fit(
        cls, table: Table, schema: Schema, blocks: Sequence[FeatureBlock], run: Callable[[Any], Any]
    ) -> Summary:
        """`run` returns the result of a step on the table."""
        some = table.take(rows := sampled(len(table)))
        found = [values for _, values in measures(some)]
        edges = np.array([_edges(values[~np.isnan(values)]) for values in found]).reshape(-1, EDGES)
        below = np.array([*map(shares_below, found, edges)]).reshape(-1, 2, EDGES)
        counted = [
            *(_categories(table, schema)),
            *_words(lambda step: run(step).take(rows), blocks, len(table)),
        ]
        return cls(
            len(some),
            edges,
            below,
            np.array([np.isnan(values).mean() for values in found]),
            np.cumsum([len(one.shares) for one in counted], dtype=np.int64),
            np.concatenate([np.zeros(0), *(one.shares for one in counted)], dtype=np.float32),
            np.array([one.unknown_share + one.novel_share for one in counted], np.float64),
        )

    def _validate(self) -> None:
        sizes = np.diff(self.ends, prepend=0)
        require(self.rows and (sizes >= 0).all() and sizes.sum() == len(self.shares), "rows or ends is wrong")


def sampled(n_rows: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, MOST_ROWS), replace=False))


def measures(table: Table) -> Iterator[tuple[str, np.ndarray]]:
    """Yield numbers for each row, with NaN where a value is missing, each under a name."""
    numbers, schema = table.numbers, table.schema
    if numbers.shape[1] > _MOST_COLUMNS:
        rows = sparse.csr_array(numbers, dtype=np.float64)
        yield "non-zeros in a row", np.asarray((rows != 0).sum(axis=1), np.float64)
        yield "length of a row", np.sqrt(squared_lengths(rows))
    else:
        columns = numbers.T if isinstance(numbers, np.ndarray) else map(dense, sparse.csr_array(numbers.T))
        for name, values in zip(schema.number_names, columns, strict=True):
            yield name, np.clip(values, -_LARGEST, _LARGEST).astype(np.float32).astype(np.float64).ravel()
    for column in schema.non_numeric:
        cells = table.non_numeric[column.name]
        if column.kind == "text":
            yield (
                f"{column.name}: word count",
                np.array([text.length_in_words(one) for one in table.texts(column.name)], float),
            )
        elif column.kind == "vector":
            yield (
                f"{column.name}: length",
                np.array([np.nan if v is None else np.linalg.norm(v) for v in cells]),
            )
        else:  # later dates always differ, so of these only the missing ones count
            yield column.name, np.array([np.nan if cell is None else 0.0 for cell in cells.tolist()])


def shares_below(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the share of the values that are there which lie below each edge, and up to it."""
    rising = np.sort(values[~np.isnan(values)])
    return np.stack([rising.searchsorted(edges, side) for side in ("left", "right")]) / max(len(rising), 1)  # type: ignore[call-overload]


def counted_values(table: Table, schema: Schema, blocks: Sequence[FeatureBlock]) -> list[Values]:
    return [*_categories(table, schema), *_words(Computation(table), blocks, 0)]


def _edges(values: np.ndarray) -> np.ndarray:
    if len(values) < 2 * _ROWS_PER_EDGE:
        return np.zeros(EDGES)
    distinct, counts = np.unique(values, return_counts=True)
    ranks = np.linspace(0, len(values), EDGES + 2)[1:-1] // _ROWS_PER_EDGE * _ROWS_PER_EDGE
    at = np.cumsum(counts).searchsorted(np.clip(ranks, _ROWS_PER_EDGE, len(values) - _ROWS_PER_EDGE))
    between = (distinct[at] + distinct[np.minimum(at + 1, len(distinct) - 1)]) / 2
    return np.where(counts[at] >= _ROWS_PER_EDGE, distinct[at], between)


def _categories(table: Table, schema: Schema) -> Iterator[Values]:
    for column in schema.non_numeric:
        if column.kind in ("category", "list"):
            counts = collections.Counter(column.values_in(table.non_numeric[column.name]))
            total, known = (
                counts.total() or 1,
                np.array([counts.pop(value, 0) for value in column.categories]),
            )
            yield Values(
                column.name,
                "categories",
                known / total,
                counts,
                counts.total() / total,
                (known == 1).sum() / total,
            )


def _words(run: Callable[[Any], Any], blocks: Sequence[FeatureBlock], training_rows: int) -> Iterator[Values]:
    """A word counts once for each text that has it. Only the commonest known ones have a share."""
    usable = (b for b in reversed(blocks) if isinstance(b, TfIdf) and b.analyser != "characters")
    for column, block in sorted({block.of_column: block for block in usable}.items()):
        counts, words = text.count_words(run(block.tokens), block.analyser)
        rows, places = (
            np.diff(counts.indptr),
            np.array([block.positions.get(word, -1) for word in words], int),
        )
        total, known = max(rows.sum(), 1), places >= 0
        unknown = collections.Counter({words[i]: int(rows[i]) for i in np.flatnonzero(~known)})
        is_novel = block.rows_with(training_rows)[places[known]] <= block.fewest_rows(training_rows)
        shares = np.bincount(places[known], rows[known], block.width)[block.commonest] / total
        yield Values(
            column, "words", shares, unknown, unknown.total() / total, rows[known] @ is_novel / total
        )
