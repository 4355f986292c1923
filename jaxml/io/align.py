"""Matches parsed rows to a schema, and reports how they differ from it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data import cells
from jaxml.data.checks import shifted
from jaxml.data.columns import CellReader
from jaxml.data.dataset import Dataset, joined
from jaxml.data.differences import Difference
from jaxml.data.labels import Labels
from jaxml.data.names import positions_of
from jaxml.data.schema import Schema, positions
from jaxml.data.table import Table
from jaxml.data.tags import Either, Marked, Tags, certain
from jaxml.errors import InputError, Message, Option, counted, place, quoted, several
from jaxml.io.libsvm import line_of
from jaxml.io.limits import MAX_DENSE_CELLS
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.survey import Survey
from jaxml.io.tagging import check_label_count

# After this many reports of one kind the rest are dropped, so that an endless stream stays quiet.
_MOST_REPORTED = 1000
_DASHES = "-\u2013\u2014"


def assembled(
    found: Found,
    blocks: list[Block],
    options: Options,
    like: Schema | None,
    *,
    add_labels: bool = False,
    implied: Sequence[str] = (),
) -> Dataset:
    """Join all the blocks of an input into one Dataset. The list is emptied, to free each block early."""
    rows = sum(block.numbers.shape[0] for block in blocks)
    if not blocks or not (rows or like):
        raise InputError("has no rows. Check that it is the right file.", file=found.file)
    schema = like or Survey(found, options, blocks).schema(complete=True)
    if schema.non_numeric and sparse.issparse(blocks[0].numbers):
        _check_dense((rows, schema.n_features), found.file)
    aligner = Aligner(found, schema, options, own=like is None, add_labels=add_labels, implied=implied)
    aligner.see_dates(blocks)
    blocks.reverse()
    data = joined([aligner.dataset(blocks.pop()) for _ in range(len(blocks))])
    return data._with(Y=data._labels if data.label_names else None, notes=tuple(found.notes))


class Aligner:
    """Turns one file's blocks into Datasets. `own` says that the schema came from this same file.

    `implied` are labels that the caller derives from others, so that their columns are not missed.
    """

    def __init__(
        self,
        found: Found,
        schema: Schema,
        options: Options,
        *,
        own: bool,
        add_labels: bool,
        implied: Sequence[str] = (),
    ) -> None:
        self.schema, self._found, self._own = schema, found, own
        self._add_labels, self._base, self._implied = add_labels, options.index_base, implied
        self._cells = CellReader(found.file, (), date_order=options.date_order)
        self._label_at = {name: j for j, name in enumerate(schema.label_names)}
        self._reported: dict[str, set[Any]] = {}
        self._differences: list[str] = []
        self._met_empty_row = False

    def see_dates(self, blocks: Iterable[Block]) -> None:
        """Let later blocks show the order of day and month, which the first may leave open."""
        for column in self.schema.non_numeric:
            for block in blocks if column.kind == "date" else ():
                self._cells.dates(column).see(self._columns(block, [column.name])[column.name])

    def dataset(self, block: Block) -> Dataset:
        self._note_empty_row(block)
        numbers = self._indexed(block) if self._found.indexed else self._numbers(block)
        others = self._columns(block, [column.name for column in self.schema.non_numeric])
        lines = block.lines or range(1, numbers.shape[0] + 1)
        for column in self.schema.non_numeric:
            if column.kind not in ("category", "text"):
                others[column.name] = self._cells.column(column, others[column.name], lines)
            unknown = [] if self._own else column.unknown_values(others[column.name])
            self._report(f"values of {quoted(column.name)} that the model does not know", unknown)
        labels = self._labels(block.labels)  # which may add labels to the schema
        table = Table(self.schema, numbers, others, self._columns(block, self._id_columns))
        differences, self._differences = tuple(self._differences), []
        return Dataset._of(table, labels, differences=differences)

    @staticmethod
    def _columns(block: Block, names: list[str]) -> dict[str, np.ndarray]:
        """Return columns that are not numeric. One that has had no value so far is not in the block."""
        return {name: block.cells.get(name, np.full(block.numbers.shape[0], None)) for name in names}

    def _report(self, message: str, items: Iterable[Any]) -> None:
        """Report `message` for the items that it has not been reported for."""
        seen = self._reported.setdefault(message, set())
        if len(seen) < _MOST_REPORTED and (new := [i for i in dict.fromkeys(items) if i not in seen]):
            seen.update(new)
            self._differences.append(Difference.of(f"{self._found.file}: {message}", new))

    def _note_empty_row(self, block: Block) -> None:
        """Note a row without features, such as dashes under the header, which would pass for average."""
        if self._met_empty_row or not block.lines or not isinstance(block.numbers, np.ndarray):
            return
        numeric = [name not in block.cells for name in self._found.columns or ()]
        empty = np.flatnonzero(np.isnan(block.numbers).all(axis=1, where=numeric or True)).tolist()
        for name in block.cells.keys() - self._id_columns:
            empty = [row for row in empty if _is_blank(block.cells[name][row])]
        if empty:
            self._met_empty_row = True
            self._found.notes.append(
                "Kept rows whose features are all missing or dashes, first on "
                f"{place(self._found.file, block.lines[empty[0]])}. Remove any that is not data."
            )

    @functools.cached_property
    def _id_columns(self) -> list[str]:
        found, trained = self._found, self.schema.id_columns
        return [name for name in found.columns or () if name in trained or found.kinds.get(name) == "id"]

    def _indexed(self, block: Block) -> sparse.csr_array:
        self._need_numbers()
        X: Any = block.numbers
        bases = (self._base, self.schema.index_base, self._found.index_base)
        base = next((base for base in bases if base is not None), None)
        if base is None:
            cause = Message(
                "the training data does not show if indices start at 0 or 1. Pass ",
                Option("index_base", 1),
                ".",
            )
            raise InputError(cause, file=self._found.file)
        width = self.schema.n_features + len(self.schema.removed)
        aligned, outside = shifted(X, -base, width)
        if outside.size and self._own:
            index = int(X.indices[outside[0]])
            remedy = (
                Option("index_base", 0) if index < base else Message("a large enough ", Option("n_features"))
            )
            cause = Message(
                f"has index {index}, but the features run from {base} to {base + width - 1}. Pass ",
                remedy,
                ".",
            )
            raise InputError(
                cause, file=self._found.file, row=line_of(outside[0], X.indptr, block.lines or [])
            )
        self._report("left out features that training did not have", np.unique(X.indices[outside]).tolist())
        return aligned[:, self.schema.kept] if self.schema.removed else aligned

    def _need_numbers(self) -> None:
        if self.schema.non_numeric:
            names = several(column.name for column in self.schema.non_numeric)
            raise InputError(
                f"has only numbers, but {names} held text. Use the training format.", file=self._found.file
            )

    @functools.cached_property
    def _order(self) -> list[int] | None:
        """Where each feature is among the file's columns, or None if they are in place."""
        found, schema = self._found, self.schema
        if found.columns is None:
            return None
        if schema.columns is None or not (schema.named or found.header):
            order = [j for j, name in enumerate(found.columns) if found.kinds.get(name, "number") == "number"]
        else:
            order = positions_of(schema.columns, found.columns, found.file)
        used = {*(found.columns[j] for j in order), *self._id_columns, *dict(schema.left_out)}
        self._report(
            "left out columns that training did not have", (n for n in found.columns if n not in used)
        )
        return None if order == list(range(len(found.columns))) else order

    def _numbers(self, block: Block) -> Any:
        """Return the numeric features, in the schema's order."""
        X, schema = block.numbers if self._order is None else block.numbers[:, self._order], self.schema
        if schema.removed and X.shape[1] == schema.n_features + len(schema.removed):
            X = X[:, schema.kept]
        if X.shape[1] != schema.n_features:
            raise InputError(
                f"has {counted(X.shape[1], 'feature')}, but the training file had {schema.n_features:,}. "
                "Give the same columns, or check ",
                Option("labels"),
                ".",
                file=self._found.file,
            )
        if not self._found.header:
            self._need_numbers()
        if not block.cells.keys() & self._slots.keys() and not schema.non_numeric:
            return X
        _check_dense(X.shape, self._found.file)
        X = X.toarray() if sparse.issparse(X) else X  # type: ignore[union-attr]
        for name in (name for name in block.cells if name in self._slots):
            X[:, self._slots[name]] = self._parsed(name, block, X[:, self._slots[name]])
        return X.take(list(self._slots.values()), axis=1) if schema.non_numeric else X

    @functools.cached_property
    def _slots(self) -> dict[str, int]:
        """The position of each numeric feature among all features."""
        numeric = set(self.schema.number_columns or ())
        return {name: j for j, name in enumerate(self.schema.columns or ()) if name in numeric}

    def _parsed(self, name: str, block: Block, typed: np.ndarray) -> list[float | None]:
        """Parse a column that began with words such as yes and no, and was settled as numbers."""
        column, decimal = block.cells[name], self._found.decimal or "."
        typed = np.full(len(column), np.nan) if sparse.issparse(block.numbers) else typed
        given = np.where(np.isnan(typed), column, typed).tolist()
        values = cells.each(given, functools.partial(cells.number, decimal=decimal))
        if None in values:
            at = values.index(None)
            raise InputError(
                f"{quoted(column[at])} is not a number like those above. ",
                Message("Pass ", Option("categorical", name), "."),
                file=self._found.file,
                row=block.lines[at] if block.lines else None,
                column=name,
            )
        return values

    def _labels(self, labels: Labels | list[Tags] | None) -> Labels | None:
        if labels is None:
            return None
        if isinstance(labels, list):
            return self._from_tags(labels)
        names, trained = self._found.label_names or (), self.schema.label_names
        if names == trained or self._own or self._by_position(names):
            return labels
        self._admit(names)
        present = {*names, *self._implied}
        self._report(
            "has no column for these labels, so they are not known", (n for n in trained if n not in present)
        )
        return labels.moved([self._label_at.get(name, -1) for name in names], len(self._label_at))

    def _by_position(self, names: tuple[str, ...]) -> bool:
        """Return whether labels match by position: there are as many, and one side only numbers them."""
        trained, count = self.schema.label_names, len(names)
        headed = self._found.named and self.schema.named and self._found.label_columns == names
        if headed and set(names) & set(self.schema.label_columns):  # then the numbers are names
            return False
        numbered = (positions(count), positions(count, 1))
        return (
            count == len(trained)
            and (names in numbered or trained in numbered)
            and set(names) != set(trained)
        )

    def _admit(self, names: Iterable[str]) -> None:
        """Add the labels that the schema lacks, or else report them as left out."""
        new = [name for name in dict.fromkeys(names) if name not in self._label_at]
        if new and self._add_labels:
            check_label_count(len(self._label_at) + len(new), self._found.file)
            self._label_at.update({name: j for j, name in enumerate(new, len(self._label_at))})
            self.schema = replace(self.schema, label_names=(*self.schema.label_names, *new))
            self._admit_columns(new)
        else:
            self._report("left out labels that training did not have", new)

    def _admit_columns(self, new: list[str]) -> None:
        """Add the new labels' columns to the schema's header, in this file's order."""
        schema, found = self.schema, self._found
        if schema.label_columns and not schema.has_tag_column and set(new) <= set(found.label_columns):
            header = tuple(dict.fromkeys((*schema.header, *new)))
            header = found.header if set(found.header) == set(header) else header
            self.schema = replace(schema, header=header, label_columns=(*schema.label_columns, *new))

    def _settled(self, rows: list[Tags]) -> Iterator[tuple[str, ...] | Marked | None]:
        met: set[str] = set()  # on a pipe, the rows so far are all the evidence
        for row in rows:
            if isinstance(row, Either):
                row = (row.tag,) if row.tag in self._label_at or row.tag in met else row.otherwise
            if self._add_labels:
                met.update(certain(row))
            yield row

    def _from_tags(self, parsed: list[Tags]) -> Labels:
        distinct: dict[tuple[str, ...] | Marked | None, int] = {}
        own = [distinct.setdefault(row, len(distinct)) for row in self._settled(parsed)]
        schema, rows = self.schema, [None if row is None else certain(row) for row in distinct]
        marked = {i: row for i, row in enumerate(distinct) if isinstance(row, Marked)}
        if self._found.indexed and not self._own and schema.index_base is None and not schema.has_tag_column:
            # The training file named its labels, and this one numbers them from 0.
            name_of = dict(enumerate(schema.label_names))
            rows = [tuple(name_of.get(int(tag), tag) for tag in row or ()) for row in rows]
        self._admit(tag for row in rows for tag in row or ())
        if self._add_labels:
            self._admit(tag for row in marked.values() for tag in row.negative)
        at = self._label_at
        positions = [None if row is None else {at[tag] for tag in row if tag in at} for row in rows]
        labels = Labels.of_positions(positions, len(at))
        if self._found.spells_negatives:  # then a label that a row leaves out is not known
            said = {i: {*row.positive, *row.negative} for i, row in marked.items()}
            unknown = [[at[n] for n in at.keys() - said[i]] if i in said else () for i in range(len(rows))]
            labels = replace(labels, unknown=labels.unknown + Labels.of_positions(unknown, len(at)).positive)
        return labels if len(rows) == len(own) else labels.take(np.array(own))


def _is_blank(cell: Any) -> bool:
    return np.isnat(cell) if isinstance(cell, np.datetime64) else not cells.as_text(cell).strip(_DASHES)


def _check_dense(shape: tuple[int, ...], file: str) -> None:
    if shape[0] * shape[1] > MAX_DENSE_CELLS:
        raise InputError(
            f"needs a dense matrix of {shape[0]:,} by {shape[1]:,}, above the limit of {MAX_DENSE_CELLS:,} "
            "cells. Keep fewer rows or columns.",
            file=file,
        )
