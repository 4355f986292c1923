"""A base model's feature transform: some feature blocks, quantile-transformed or not, and scaled."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.auto.blocks import INDICATORS, MEASURED, TABULAR, Blocks
from jaxml.data.checks import Matrix, varies
from jaxml.features.categories import MOST_DENSE_CATEGORIES
from jaxml.features.numbers import Rank
from jaxml.features.steps import Computation, Concatenate, FeatureBlock, MatrixStep, Select, UnitRows
from jaxml.features.tabular import Clip
from jaxml.runtime.arrays import dense

# Many columns of numbers that are mostly zero are taken for counts, as of words, and not for measurements.
_BAG_WIDTH, _BAG_DENSITY = 32, 0.15
# A column that this share of the rows fill is a measurement. Up to this width, it makes the others so too.
_FILLED, _TABLE_WIDTH = 0.9, 512
# Counts are uneven when a column reaches this multiple of what the median column does.
_UNEVEN = 20
# Beside a text, the numbers together start with this length, and so do the categories.
_SIDE_WEIGHT = 0.35


@dataclass(frozen=True)
class Transform:
    """The steps from feature blocks to a base model's matrix, with the training values that they read."""

    sources: dict[MatrixStep, Matrix]
    groups: list[str]  # of the sources
    select: Select
    is_sparse: bool
    unit_rows: bool

    @classmethod
    def fit(
        cls,
        blocks: Blocks,
        *,
        quantiles: bool = False,
        weights: Mapping[str, float] | None = None,
        rare_categories: bool = True,
    ) -> Transform:
        """`quantiles` ranks measurements, and weights counts by their rarity. `weights` go by `group_of`."""
        blocks = {block: X for block, X in blocks.items() if block.width}
        groups, bag = list(map(group_of, blocks)), has_bag(blocks)
        texts = [X for block, X in blocks.items() if block.kind not in TABULAR]
        counts = {block: filled_rows(X) for block, X in blocks.items() if block.kind in INDICATORS}
        fewest_rows = 0 if rare_categories else _rows_of_frequent(list(counts.values()))
        measured = sum(block.width for block in blocks if block.kind in MEASURED)
        sources, scales = {}, []
        for (block, X), group in zip(blocks.items(), groups, strict=True):
            source: MatrixStep = Clip.fit(block, X) if block.kind in MEASURED else block
            if block.kind not in MEASURED:
                if block in counts and not (frequent := counts[block] >= fewest_rows).all():
                    kept = (
                        np.flatnonzero(frequent) if frequent.any() else counts[block].argmax(0, keepdims=True)
                    )
                    source, X = Select(block, kept, np.ones(len(kept))), X[:, kept]
                own = np.full(source.width, groups.count(group) ** -0.5 if texts or bag else 1.0)
            elif bag and block.kind == "numbers":
                own = _count_scales(sparse.csr_array(X), quantiles)
            else:
                if quantiles or texts or bag:
                    source = Rank.fit(source, run := Computation(None, known={source: X}))
                    X = run(source)
                own = _standard_scales(dense(X)) / (np.sqrt(measured) if texts or bag else 1)
            beside_text = _SIDE_WEIGHT if texts and block.kind in TABULAR else 1.0
            sources[source] = X
            scales.append(own * beside_text * (weights or {}).get(group, 1.0))
        joined = np.concatenate(scales)
        columns = np.flatnonzero(joined) if joined.any() else np.zeros(1, np.int64)
        many = rare_categories and sum(block.width for block in counts) > MOST_DENSE_CATEGORIES
        is_sparse = bag or many or any(map(sparse.issparse, texts))
        select = Select(Concatenate(tuple(sources), is_sparse), columns, joined[columns])
        return cls(sources, groups, select, is_sparse, bag or bool(texts))

    @property
    def step(self) -> MatrixStep:
        return UnitRows(self.select) if self.unit_rows else self.select

    def matrix(self) -> Matrix:
        """Return the transformed training rows."""
        return Computation(None, known=self.sources)(self.step)

    def group_spans(self) -> list[slice]:
        """Return the runs of the result's columns that come from one group of blocks."""
        ends = self.select.columns.searchsorted(np.cumsum([source.width for source in self.sources]))
        groups = [*self.groups, None]
        edges = [0, *(end for i, end in enumerate(ends) if groups[i] != groups[i + 1])]
        return [slice(*span) for span in itertools.pairwise(edges)]

    def replacing(self, steps: Mapping[MatrixStep, tuple[MatrixStep, Matrix]]) -> Transform:
        """Return the transform with other steps of the same width, and their values, for some sources."""
        sources = dict(steps.get(source, (source, X)) for source, X in self.sources.items())
        joined = Concatenate(tuple(sources), self.is_sparse)
        return replace(self, sources=sources, select=replace(self.select, source=joined))

    def rescaled(self, factors: np.ndarray) -> Transform:
        return replace(self, select=replace(self.select, scales=self.select.scales * factors))


def group_of(block: FeatureBlock) -> str:
    """Name the blocks that are weighted together: the numbers, the categories, or those of one text."""
    if block.kind in TABULAR:
        return "numbers" if block.kind in MEASURED else "category"
    return f"text {block.of_column}"


def has_bag(blocks: Blocks) -> bool:
    return any(block.kind == "numbers" and is_bag(X) for block, X in blocks.items())


def is_bag(numbers: Matrix) -> bool:
    rows, width = numbers.shape
    if width < _BAG_WIDTH or filled_rows(numbers).sum() >= _BAG_DENSITY * rows * width:
        return False
    return width > _TABLE_WIDTH or not len(measurements(numbers))


def measurements(numbers: Matrix) -> np.ndarray:
    """Return the columns that nearly every row fills, and with more than a 1."""
    filled = np.flatnonzero(filled_rows(numbers) >= _FILLED * numbers.shape[0])
    return filled[~np.isin(dense(numbers[:, filled]), (0, 1)).all(axis=0)]


def are_uneven(counts: Matrix) -> bool:
    """Return whether some columns are on a far larger scale than most."""
    largest = _largest(sparse.csr_array(counts))
    return bool(largest.any() and largest.max() > _UNEVEN * np.median(largest[largest > 0]))


def filled_rows(X: Matrix) -> np.ndarray:
    """Return each column's number of non-zeros."""
    if isinstance(X, np.ndarray):
        return np.count_nonzero(X, axis=0)
    return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])


def column_squares(X: Any) -> np.ndarray:
    """Return the mean square of each column of a CSR matrix."""
    return (np.bincount(X.indices, np.square(X.data), X.shape[1]) / X.shape[0]).astype(X.dtype)


def keeping_lengths(variances: np.ndarray, squares: np.ndarray, spans: list[slice]) -> np.ndarray:
    """Change squared scales in place, so that each span of columns keeps its mean squared length under them.

    Otherwise a few categories, which every row has, would take it all from the many rare words.
    """
    for span in spans:
        variances[span] *= squares[span].sum() / np.maximum(squares[span] @ variances[span], 1e-12)
    return variances


def _rows_of_frequent(counts: list[np.ndarray]) -> int:
    """Return the rows that a category needs, for few enough of them to remain that they can be dense."""
    descending = np.sort(np.concatenate([np.zeros(MOST_DENSE_CATEGORIES + 1, np.int64), *counts]))[::-1]
    return int(descending[MOST_DENSE_CATEGORIES]) + 1


def _count_scales(X: sparse.csr_array, by_rarity: bool) -> np.ndarray:
    """Bring rows to about unit length, and drop any column that training never filled."""
    rows, largest = filled_rows(X), _largest(X)
    scales = (rows > 0).astype(np.float64)
    if by_rarity:
        np.divide(1 + np.log(X.shape[0] / np.maximum(rows, 1)), largest, out=scales, where=rows > 0)
    elif len(measured := measurements(X)):  # a year beside the counts would swamp them
        scales[measured] = np.minimum(np.median(largest[rows > 0]) / largest[measured], 1)
    return scales / (np.sqrt(np.sum(np.square(X.data * scales[X.indices])) / X.shape[0]) or 1)


def _largest(X: sparse.csr_array) -> np.ndarray:
    largest = np.zeros(X.shape[1])
    np.maximum.at(largest, X.indices, np.abs(X.data).astype(np.float64))
    return largest


def _standard_scales(X: np.ndarray) -> np.ndarray:
    """A column whose spread is only rounding is dropped. Standardising a rare 0/1 would swamp the others."""
    spread = X.std(axis=0, dtype=np.float64)
    usable = varies(X, spread, X.mean(axis=0, dtype=np.float64))
    two_valued = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)
    spread = np.where(two_valued, np.ptp(X, axis=0) / np.sqrt(2), spread)
    return np.divide(1, spread, out=np.zeros(len(spread)), where=usable)
