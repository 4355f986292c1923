"""A model's worst rows and most confused labels, and the baseline that the report compares it with."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxml.cli.rows import summary
from jaxml.data.labels import Labels
from jaxml.datasets import Dataset

_ROWS, _PAIRS, _TEXT_CHARACTERS = 20, 15, 400


class BadRow(NamedTuple):
    """A row with its false negatives (`missed`) and false positives (`wrong`)."""

    number: int  # from 1
    ids: str
    text: str
    missed: list[str]
    wrong: list[str]


def errors(truth: Labels, predicted: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the false negatives and the false positives."""
    return truth.positive > (predicted > 0), (predicted > 0) > (truth.positive + truth.unknown)


def worst(
    earlier: list[BadRow], block: Dataset, truth: Labels, predicted: sparse.csr_array, first: int
) -> list[BadRow]:
    """Return the rows with the most mistakes, among `earlier` and a block that starts at row `first`."""
    kinds, names = errors(truth, predicted), block.label_names
    counts, rows = (kinds[0] + kinds[1]).sum(axis=1), list(earlier)
    for i in np.argsort(-counts, kind="stable")[: min(_ROWS, np.count_nonzero(counts))].tolist():
        ids = ", ".join(cells[i] or "" for cells in block.ids.values())
        missed, wrong = ([names[j] for j in sorted(cells[[i]].indices)] for cells in kinds)
        rows.append(BadRow(first + i + 1, ids, summary(block, i, _TEXT_CHARACTERS), missed, wrong))
    return sorted(rows, key=lambda row: -len(row.missed) - len(row.wrong))[:_ROWS]


def confusions(truth: Labels, predicted: sparse.csr_array) -> list[tuple[int, int, int]]:
    """Return the most frequent (missed label, label wrongly predicted for the same row, number of rows)."""
    missed, wrong = (part.astype(np.int64) for part in errors(truth, predicted))
    pairs = (missed.T @ wrong).tocoo()
    order = np.lexsort((pairs.col, pairs.row, -pairs.data))[:_PAIRS]
    return [(int(pairs.row[i]), int(pairs.col[i]), int(pairs.data[i])) for i in order]


def best_constant_prediction(truth: Labels) -> np.ndarray:
    """Return the labels that have the best micro F1 when they are predicted for every row."""
    hits, known = truth.positive.sum(axis=0), len(truth) - truth.unknown.sum(axis=0)
    order = np.argsort(-hits / np.maximum(known, 1), kind="stable")
    f1 = hits[order].cumsum() / np.maximum(known[order].cumsum() + hits.sum(), 1)
    return order[: f1.argmax() + 1]
