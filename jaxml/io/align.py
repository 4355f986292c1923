"""Holds parsed rows to a layout, and reports what differs from it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data import cells
from jaxml.data.dataset import Dataset
from jaxml.data.schema import Schema, positions
from jaxml.errors import counted, place, quoted, several
from jaxml.io.libsvm import line_of
from jaxml.io.limits import MAX_DENSE_CELLS
from jaxml.io.parsed import Block, Either, Found, Tags
from jaxml.io.tagging import check_label_count
from jaxml.io.wording import Difference, option, refusal

# After this many reports of one kind the rest go unsaid, so that an endless stream stays quiet.
_MOST_REPORTED = 1000
_DASHES = "-\u2013\u2014"


class Aligner:
    """Turns one file's blocks into data sets. `own` says that the layout came from this same file.

    `implied` are labels that the caller derives from others, so that their columns are not missed.
    """

    def __init__(
        self,
        found: Found,
        layout: Schema,
        *,
        own: bool,
        add_labels: bool,
        base: int | None,
        implied: Sequence[str] = (),
    ) -> None:
        self.layout, self._found, self._own = layout, found, own
        self._add_labels, self._base, self._implied = add_labels, base, implied
        self._label_at = {name: j for j, name in enumerate(layout.label_names)}
        self._reported: dict[str, set[Any]] = {}
        self._differences: list[str] = []
        self._met_empty_row = False

    def dataset(self, block: Block) -> Dataset:
        self._note_empty_row(block)
        X = self._indexed(block) if self._found.indexed else self._columns(block)
        Y = self._labels(block.labels)
        rows = block.numbers.shape[0]
        ids = {name: block.words.get(name, np.full(rows, None)) for name in self._id_columns}
        differences, self._differences = tuple(self._differences), []
        return Dataset(X, Y, ids, self.layout, differences=differences, _own=self._own)

    def _report(self, message: str, items: Iterable[Any]) -> None:
        """Says `message` about the items that it has not been said of."""
        seen = self._reported.setdefault(message, set())
        if len(seen) < _MOST_REPORTED and (new := [i for i in dict.fromkeys(items) if i not in seen]):
            seen.update(new)
            self._differences.append(Difference.of(f"{self._found.file}: {message}", new))

    def _note_empty_row(self, block: Block) -> None:
        """A row without features, such as dashes under the header, would pass for an average row."""
        if self._met_empty_row or not block.lines or not isinstance(block.numbers, np.ndarray):
            return
        empty = np.flatnonzero(np.isnan(block.numbers).all(axis=1)).tolist()
        for name in block.words.keys() - self._id_columns:
            empty = [row for row in empty if not (block.words[name][row] or "").strip(_DASHES)]
        if empty:
            self._met_empty_row = True
            self._found.notes.append(
                "Kept rows whose features are all gaps or dashes, first on "
                f"{place(self._found.file, block.lines[empty[0]])}. Remove any that is not data."
            )

    @functools.cached_property
    def _id_columns(self) -> list[str]:
        found, trained = self._found, self.layout.id_columns
        return [name for name in found.columns or () if name in trained or found.kinds.get(name) == "id"]

    def _indexed(self, block: Block) -> sparse.csr_array:
        self._need_numbers()
        X: Any = block.numbers
        bases = (self._base, self.layout.index_base, self._found.index_base)
        base = next((base for base in bases if base is not None), None)
        if base is None:
            cause = (
                f"the training data does not show if indices start at 0 or 1. Pass {option('index_base', 1)}."
            )
            raise refusal(self._found.file, cause)
        width = self.layout.n_features
        aligned, outside = shifted(X, -base, width)
        if outside.size and self._own:
            index = int(X.indices[outside[0]])
            remedy = option("index_base", 0) if index < base else f"a large enough {option('n_features')}"
            cause = (
                f"has index {index}, but the features run from {base} to {base + width - 1}. Pass {remedy}."
            )
            raise refusal(self._found.file, cause, line_of(outside[0], X.indptr, block.lines or []))
        self._report("left out features that training did not have", np.unique(X.indices[outside]).tolist())
        return aligned

    def _need_numbers(self) -> None:
        if self.layout.non_numeric:
            names = several(column.name for column in self.layout.non_numeric)
            raise refusal(
                self._found.file, f"has only numbers, but {names} held words. Use the training format."
            )

    @functools.cached_property
    def _order(self) -> list[int] | None:
        """Where each feature is among the file's columns, or None if they are in place."""
        found, layout = self._found, self.layout
        if found.columns is None:
            return None
        if layout.columns is None or not (layout.named or found.header):
            order = [j for j, name in enumerate(found.columns) if found.kinds.get(name, "number") == "number"]
        else:
            at = {name: j for j, name in enumerate(found.columns)}
            if missing := [name for name in layout.columns if name not in at]:
                raise refusal(found.file, f"lacks {several(missing)}, which training had. Add the columns.")
            order = [at[name] for name in layout.columns]
        used = {*(found.columns[j] for j in order), *self._id_columns}
        self._report(
            "left out columns that training did not have", (n for n in found.columns if n not in used)
        )
        return None if order == list(range(len(found.columns))) else order

    def _columns(self, block: Block) -> Any:
        X, layout = block.numbers if self._order is None else block.numbers[:, self._order], self.layout
        if X.shape[1] != layout.n_features:
            raise refusal(
                self._found.file,
                f"has {counted(X.shape[1], 'feature')}, but the training file had {layout.n_features:,}. "
                f"Give the same columns, or check {option('labels')}.",
            )
        if not self._found.header:
            self._need_numbers()
        worded = {column.name for column in layout.non_numeric}
        truths = [name for name in block.words if name not in worded and name in self._slots]
        if not truths and not worded:
            return X
        check_dense(X.shape, self._found.file)
        X = X.toarray() if sparse.issparse(X) else X  # type: ignore[union-attr]
        for name in truths:
            X[:, self._slots[name]] = self._truths(name, block)
        return self._frame(X, block) if worded else X

    @functools.cached_property
    def _slots(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.layout.columns or ())}

    def _truths(self, name: str, block: Block) -> list[float | None]:
        """A column that began with words such as yes and no, and was settled as numbers."""
        column = block.words[name]
        values = [cells.number(cell or "", self._found.decimal or ".") for cell in column]
        if None in values:
            at = values.index(None)
            cause = (
                f"{quoted(column[at])} is not a number like those above. Pass {option('categorical', name)}."
            )
            raise refusal(self._found.file, cause, block.lines[at] if block.lines else None, name)
        return values

    def _frame(self, numbers: np.ndarray, block: Block) -> Any:
        import pandas as pd

        frame = pd.DataFrame(numbers, columns=list(self.layout.columns or ()))
        for column in self.layout.non_numeric:
            values = block.words.get(column.name, np.full(len(numbers), None))
            frame[column.name] = pd.Series(values, dtype=object)
            if column.categories and not self._own:
                unseen = set(values).difference(column.categories, [None])
                self._report(f"values of {quoted(column.name)} that the model does not know", sorted(unseen))
        return frame

    def _labels(self, labels: np.ndarray | list[Tags] | None) -> np.ndarray | None:
        if labels is None:
            return None
        if isinstance(labels, list):
            return self._from_tags(labels)
        names, trained = self._found.label_names or (), self.layout.label_names
        if names == trained or self._own or self._by_position(names):
            return labels
        self._admit(names)
        Y = np.full((len(labels), len(self._label_at)), np.nan, np.float32)
        kept = [j for j, name in enumerate(names) if name in self._label_at]
        Y[:, [self._label_at[names[j]] for j in kept]] = labels[:, kept]
        present = {*names, *self._implied}
        self._report(
            "has no column for these labels, so they are not known", (n for n in trained if n not in present)
        )
        return Y

    def _by_position(self, names: tuple[str, ...]) -> bool:
        """Labels match by position when there are as many, and one side has only numbers for them."""
        trained, count = self.layout.label_names, len(names)
        headed = self._found.named and self.layout.named and self._found.label_columns == names
        if headed and set(names) & set(self.layout.label_columns):  # then the numbers are names
            return False
        numbered = (positions(count), positions(count, 1))
        return (
            count == len(trained)
            and (names in numbered or trained in numbered)
            and set(names) != set(trained)
        )

    def _admit(self, names: Iterable[str]) -> None:
        new = [name for name in dict.fromkeys(names) if name not in self._label_at]
        if new and self._add_labels:
            check_label_count(len(self._label_at) + len(new), self._found.file)
            self._label_at.update({name: j for j, name in enumerate(new, len(self._label_at))})
            self.layout = replace(self.layout, label_names=(*self.layout.label_names, *new))
            self._admit_columns(new)
        else:
            self._report("left out labels that training did not have", new)

    def _admit_columns(self, new: list[str]) -> None:
        """Later files will have the new labels' columns too, and without a header, in this file's order."""
        layout, found = self.layout, self._found
        if layout.label_columns and not layout.has_tag_column and set(new) <= set(found.label_columns):
            header = tuple(dict.fromkeys((*layout.header, *new)))
            header = found.header if set(found.header) == set(header) else header
            self.layout = replace(layout, header=header, label_columns=(*layout.label_columns, *new))

    def _settled(self, rows: list[Tags]) -> Iterator[tuple[str, ...] | None]:
        met: set[str] = set()  # on a pipe, the rows so far are all the evidence
        for row in rows:
            if isinstance(row, Either):
                row = (row.tag,) if row.tag in self._label_at or row.tag in met else row.otherwise
            if self._add_labels:
                met.update(row or ())
            yield row

    def _from_tags(self, parsed: list[Tags]) -> np.ndarray:
        layout, rows = self.layout, list(self._settled(parsed))
        if self._found.indexed and not self._own and layout.index_base is None and not layout.has_tag_column:
            # The training file named its labels, and this one numbers them from 0.
            name_of = dict(enumerate(layout.label_names))
            rows = [tuple(name_of.get(int(tag), tag) for tag in row or ()) for row in rows]
        self._admit(tag for row in rows for tag in row or ())
        at = self._label_at
        check_dense((len(rows), len(at)), self._found.file)
        Y = np.zeros((len(rows), len(at)), np.float32)
        Y.ravel()[[i * len(at) + at[tag] for i, row in enumerate(rows) for tag in row or () if tag in at]] = 1
        Y[[i for i, row in enumerate(rows) if row is None]] = np.nan
        return Y


def shifted(X: sparse.csr_array, shift: int, width: int) -> tuple[sparse.csr_array, np.ndarray]:
    """X with its columns moved and padded or cut to `width`, and which stored entries fell outside."""
    data, indices, starts = X.data, X.indices + shift, X.indptr
    outside = np.flatnonzero((indices < 0) | (indices >= width))
    if outside.size:
        data, indices = np.delete(data, outside), np.delete(indices, outside)
        starts = starts - np.searchsorted(outside, starts).astype(starts.dtype)
    return sparse.csr_array((data, indices, starts), shape=(X.shape[0], width)), outside


def check_dense(shape: tuple[int, ...], file: str) -> None:
    if shape[0] * shape[1] > MAX_DENSE_CELLS:
        raise refusal(
            file,
            f"needs a dense matrix of {shape[0]:,} by {shape[1]:,}, above the limit of {MAX_DENSE_CELLS:,} "
            "cells. Keep fewer rows, labels or columns.",
        )
