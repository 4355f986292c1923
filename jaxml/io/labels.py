"""A table's labels: a column for each, or one column of tags or of indicator vectors."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data import cells, tags
from jaxml.data.frames import objects, stacked_columns
from jaxml.data.labels import Labels
from jaxml.data.schema import Schema, positions
from jaxml.data.tags import Tags
from jaxml.errors import InputError, Message, Option, quoted, several
from jaxml.io.options import Options
from jaxml.io.parsed import Found
from jaxml.io.ticks import Ticks, is_mark

_ROWS_TO_SPOT_TAGS = 1000


class LabelColumns:
    """Converts batches of rows, and keeps what the earlier ones showed about the labels' form."""

    def __init__(self, found: Found, options: Options, like: Schema | None, missing: Collection[str]) -> None:
        self._found, self._options, self._like, self._missing = found, options, like, missing
        self._separator = options.tag_separator or (like.tag_separator if like else None)
        self._vector: int | None = None
        self._pairs: set[object] | None = None if like else set()  # while all tag cells hold two of 0 and 1
        self._negatives: set[int] = set()
        self._has_lists = False
        self._ticks = Ticks(found, like, missing)
        # A column may hold one label or tags, which its cells show.
        self._may_be_tags = not (like and like.label_columns)
        self._may_be_tags &= not found.categories.keys() & found.label_columns
        if not found.has_tag_column:
            found.label_names = found.label_columns

    def parsed(self, columns: Sequence[np.ndarray], lines: Sequence[int]) -> Labels | list[Tags] | None:
        """Convert the label columns. Tags stay names, since other rows may bring more of them."""
        found = self._found
        if not columns:
            return None
        if len(columns) > 1:
            return self._of_several(columns, lines)
        column = self._with_unknown_marked(objects(columns[0]))
        unique = cells.distinct(column)
        if self._vector is None:
            self._vector = self._vector_length(unique)
        if self._vector:
            found.has_tag_column, found.label_names = False, positions(self._vector)
            return self._vectors(column, lines, self._vector)
        if self._may_be_tags and len(column):
            values = set(map(cells.indicator, unique))
            found.has_tag_column |= None in values or not values & {0, 1, -1}
            self._may_be_tags = False
        if found.has_tag_column:
            found.label_names, self._vector = None, 0
            self._check_still_tags(unique)
            return self._tags(column, lines)
        return self._indicators(column[:, None], lines)

    def takes_entries(self, omitted: Collection[str]) -> bool:
        """Return whether `of_entries` applies: there are several labels, and omitted cells mean 0."""
        values = {np.nan if cell.lower() in self._missing else cells.indicator(cell) for cell in omitted}
        return len(self._found.label_columns) > 1 and values == {0}

    def of_entries(
        self, entries: np.ndarray, rows: np.ndarray, labels: np.ndarray, lines: Sequence[int]
    ) -> Labels:
        """Convert the cells that sparse rows list, each with its row and its label."""
        shape = len(lines), len(self._found.label_columns)
        if len(entries) < shape[0] * shape[1]:
            self._negatives.add(0)
            self._ticks.values(np.zeros(1), 1)
        values = self._values(entries, lambda at: (lines[rows[at]], labels[at]))
        return Labels.of(sparse.csr_array((np.maximum(values, 0), (rows, labels)), shape=shape))

    def _of_several(self, columns: Sequence[np.ndarray], lines: Sequence[int]) -> Labels | list[Tags]:
        """Convert columns that are each a label, or that together list a row's tags."""
        found = self._found
        if self._may_be_tags and len(lines):
            found.has_tag_column = found.has_tag_column or self._hold_tags(columns)
            self._may_be_tags = False
        if not found.has_tag_column:
            return self._indicators(stacked_columns(columns, len(lines)), lines)
        found.label_names = None
        each = [self._tags(cells.replace_missing(objects(c), self._missing, "?"), lines) for c in columns]
        return cells.each(list(zip(*each, strict=True)), tags.joined)

    def _hold_tags(self, columns: Sequence[np.ndarray]) -> bool:
        """Return whether several columns each hold tags' names. Raise if they look like separate targets."""
        filled = []
        for column in columns:
            first = cells.replace_missing(column[:_ROWS_TO_SPOT_TAGS], self._missing).tolist()
            own = [(i, cells.as_text(c)) for i, c in enumerate(first) if not cells.is_missing(c)]
            filled.append(own)
            values = (cells.indicator(c) is not None or cells.looks_numeric(c) or is_mark(c) for _, c in own)
            if 2 * sum(values) >= len(own) > 0:
                return False
        counts = collections.Counter(itertools.chain.from_iterable(filled))
        if len(twice := [tag for (_, tag), count in counts.items() if count > 1]) > len(counts) / 20:
            cause = Message(
                f"its label columns hold names, and some rows have {quoted(twice[0])} in several. If they "
                "are separate targets, make their values differ. If they list each row's tags, name them in ",
                Option("tags"),
                ".",
            )
            raise InputError(cause, file=self._found.file)
        if counts:
            self._found.note(
                f"Took the names in {several(self._found.label_columns)} together as a row's tags."
            )
        return bool(counts)

    def _with_unknown_marked(self, column: np.ndarray) -> np.ndarray:
        """Write "?" for missing values. Among lists, where [] means no tags, None is one of them."""
        if not self._has_lists:
            self._has_lists = any(issubclass(kind, cells.CONTAINERS) for kind in set(map(type, column)))
        if self._has_lists:
            null = [cell is None or (isinstance(cell, float) and cell != cell) for cell in column]
            if any(null):
                column = np.where(null, "?", column)
                self._found.note(
                    "Took rows with no list of tags as not known. Give [] to a row that has no tags."
                )
        return cells.replace_missing(column, self._missing, "?")

    def _vector_length(self, column: Collection[Any]) -> int | None:
        """Return the length of cells such as [1, 0, 1], 0 if any is no vector, or None if none is filled."""
        like, vectors = self._like, set()
        for cell in column:
            if not cells.is_missing(cell):
                if (vector := tags.indicators(cell)) is None:
                    return 0
                vectors.add(vector)
        if like and like.has_tag_column and set(like.label_names) <= {"0", "1"}:
            return 0
        if like and not like.has_tag_column and len(like.label_names) > len(like.label_columns):
            return len(next(iter(vectors))) if vectors else len(like.label_names)
        if vectors <= {(0, 1), (1, 0)} and (len(vectors) < 2 or (like and like.has_tag_column)):
            return 0 if vectors else None  # these are the tags 0 and 1 as well
        return min(map(len, vectors))

    def _check_still_tags(self, column: Collection[Any]) -> None:
        """Catch sorted indicators, whose first rows are all [0, 1] and pass for the tags 0 and 1."""
        for cell in itertools.filterfalse(cells.is_missing, column):
            if self._pairs is None or (pair := tags.indicators(cell)) is None:
                self._pairs = None
                break
            self._pairs.add(pair)
        if len(self._pairs or ()) > 1:
            cause = "seems to hold indicators, which its first rows did not show. Give each label a column."
            raise self._error(cause, None)

    def _vectors(self, column: np.ndarray, lines: Sequence[int], length: int) -> Labels:
        def vector(cell: Any) -> Sequence[float]:
            values = [np.nan] * length if cells.is_missing(cell) else tags.indicators(cell) or ()
            if len(values) != length:
                text = quoted(cells.as_text(cell))
                raise InputError(f"{text} is not {length} values of 0 and 1, as other rows are. Correct it.")
            return values

        return Labels.of(np.array(self._each(vector, column, lines), np.float32).reshape(len(column), length))

    def _tags(self, column: np.ndarray, lines: Sequence[int]) -> list[Tags]:
        self._found.quotes_tags |= any(map(tags.is_list_of_strings, cells.distinct(column)))
        rows = self._each(lambda cell: tags.parsed(cell, self._separator), column, lines)
        self._found.spells_negatives |= any(
            isinstance(row, tags.Marked) and row.negative for row in set(rows)
        )
        return rows

    def _each(self, convert: Callable[[Any], Any], column: np.ndarray, lines: Sequence[int]) -> list[Any]:
        """Convert each cell, and each distinct string only once. Errors get the cell's line."""
        rows, cached = [], functools.cache(convert)
        for line, cell in zip(lines, column, strict=True):
            try:
                rows.append(cached(cell) if isinstance(cell, str) else convert(cell))
            except InputError as error:
                raise self._error(error.message, line) from None
        return rows

    def _indicators(self, grid: np.ndarray, lines: Sequence[int]) -> Labels:
        width = grid.shape[1]
        values = self._values(grid.ravel(), lambda at: (lines[at // width], at % width))
        return Labels.of(values.reshape(grid.shape))

    def _values(self, flat: np.ndarray, place: Callable[[int], tuple[int, int]]) -> np.ndarray:
        """Return 1, 0, -1 or NaN for each cell. `place` gives a cell's line and label, for errors."""
        flat = cells.replace_missing(flat, self._missing, "?")
        values = self._ticks.values(flat, len(flat) // len(self._found.label_columns))
        if not (valid := np.isin(values, (0, 1, -1)) | np.isnan(values)).all():
            at = int(valid.argmin())
            cause = f"{quoted(cells.as_text(flat[at]))} is not a label value "
            raise self._error(
                Message(cause, "(0/1, -1/+1, yes/no, true/false or empty). ", self._remedy()), *place(at)
            )
        first = {v: int(np.argmax(values == v)) for v in (0, -1) if (values == v).any()}
        if len(self._negatives | first.keys()) > 1:
            at = max((at for v, at in first.items() if v not in self._negatives), default=0)
            cause = "the labels hold both -1 and 0. Use one for irrelevant, and an empty cell for not known."
            raise self._error(cause, *place(at))
        self._negatives |= first.keys()
        return values

    def _remedy(self) -> Message:
        labels, names = self._options.labels, self._found.label_columns
        if len(names) == 1:
            return Message("If the column holds tags, pass ", Option("tags", names[0]), ".")
        if isinstance(labels, int) and labels > 0:
            taken = f"The first {labels} columns were taken; "
            return Message(taken, "for the last, pass ", Option("labels", -labels), ".")
        return Message("Correct the cell, or check ", Option("labels"), ".")

    def _error(self, cause: str, line: int | None, label: int = 0) -> InputError:
        return InputError(cause, file=self._found.file, row=line, column=self._found.label_columns[label])
