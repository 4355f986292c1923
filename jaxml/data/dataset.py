"""Rows that have been read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxml.data.checks import stacked
from jaxml.data.labels import Labels
from jaxml.data.schema import Schema
from jaxml.data.table import Table
from jaxml.io.wording import each_once

_READ = "_jaxml_read"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The rows of a file, or one block of them.

    Attributes
    ----------
    X : ndarray, csr_array or DataFrame
        Features, with NaN for a missing number. A DataFrame only if there are categories or text.
    Y : ndarray or None
        Float32 (rows, labels): 1, 0, or NaN for not known. None for a file without labels.
    ids : dict of str to ndarray
        Each id column's cells, as written.
    notes : tuple of str
        What was concluded about the file. In blocks, each note comes once.
    differences : tuple of str
        How the file differs from the one given as `like`. In blocks, each comes once.
    """

    X: Any
    Y: np.ndarray | None
    ids: dict[str, np.ndarray]
    _layout: Schema
    notes: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()
    _own: bool = True  # whether the layout came from these very rows

    def __post_init__(self) -> None:
        if not isinstance(self.X, np.ndarray):  # a copy of X does not inherit the mark
            object.__setattr__(self.X, _READ, "own" if self._own else "later")

    @property
    def _table(self) -> Table:
        from jaxml.io.later import separated

        numbers, words = separated(self.X, self._layout)
        names = (column.name for column in self._layout.non_numeric)
        strings = {name: np.array(values, object) for name, values in zip(names, words, strict=True)}
        return Table(self._layout, numbers, strings, self.ids)

    @property
    def _labels(self) -> Labels | None:
        if self.Y is None:
            return None
        return replace(Labels.of_signs(np.nan_to_num(2 * self.Y - 1)), names=self.label_names)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the columns of `X`, or None if the file gives none."""
        return self._layout.columns if self._layout.named else None

    @property
    def label_names(self) -> tuple[str, ...]:
        """The names of the columns of `Y`. A label with no name is called by its number."""
        return self._layout.label_names

    def __len__(self) -> int:
        return self.X.shape[0]

    def __repr__(self) -> str:
        return f"Dataset({len(self)} rows, {self.X.shape[1]} features, {len(self.label_names)} labels)"

    def take(self, rows: Any) -> Dataset:
        """The rows chosen by a slice, a mask or indices."""
        X = self.X.iloc[rows] if hasattr(self.X, "iloc") else self.X[rows]
        ids = {name: cells[rows] for name, cells in self.ids.items()}
        return replace(self, X=X, Y=None if self.Y is None else self.Y[rows], ids=ids)


def how_read(X: Any) -> str | None:
    """Gives "own" for the X of a Dataset, "later" if that was read like another, and else None."""
    return getattr(X, "__dict__", {}).get(_READ)


def joined(blocks: Sequence[Dataset]) -> Dataset:
    """Consecutive blocks of one file as one. A label is irrelevant to the rows before its first."""
    last = blocks[-1]
    if len(blocks) == 1:
        return last
    width = len(last.label_names)
    labels = [_widened(block.Y, width) for block in blocks if block.Y is not None]
    return replace(
        last,
        X=stacked([block.X for block in blocks]),
        Y=np.concatenate(labels) if labels else None,
        ids={name: np.concatenate([block.ids[name] for block in blocks]) for name in last.ids},
        notes=tuple(note for block in blocks for note in block.notes),
        differences=each_once(note for block in blocks for note in block.differences),
    )


def indicators(signs: np.ndarray) -> np.ndarray:
    """Labels of +1, -1 and 0 as a Dataset holds them: 1, 0 and NaN."""
    return np.where(signs == 0, np.float32(np.nan), signs > 0).astype(np.float32, order="C")


def _widened(Y: np.ndarray, width: int) -> np.ndarray:
    if Y.shape[1] == width:
        return Y
    wide = np.pad(Y, ((0, 0), (0, width - Y.shape[1])))
    if Y.shape[1]:
        wide[np.isnan(Y).all(axis=1)] = np.nan
    return wide
