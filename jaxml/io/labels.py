"""A table's labels: a column for each, or one column of tags or of indicator vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jaxml.data import cells
from jaxml.data.schema import Schema, positions
from jaxml.errors import quoted
from jaxml.io import tags
from jaxml.io.options import Options
from jaxml.io.parsed import Found, Tags
from jaxml.io.wording import option, refusal


class LabelColumns:
    """Converts batches of rows, and keeps what the earlier ones showed about the labels' form."""

    def __init__(self, found: Found, options: Options, like: Schema | None, missing: set[str]) -> None:
        self._found, self._options, self._like, self._missing = found, options, like, missing
        self._separator = options.tag_separator or (like.tag_separator if like else None)
        self._vector: int | None = None
        self._pairs: set[object] | None = None if like else set()  # while all tag cells hold two of 0 and 1
        self._negatives: set[int] = set()
        # One column may hold one label or many tags, which its cells show.
        self._may_be_tags = len(found.label_columns) == 1 and not (like and like.label_columns)
        self._may_be_tags &= not found.categories.keys() & found.label_columns
        if not found.has_tag_column:
            found.label_names = found.label_columns

    def parsed(self, grid: np.ndarray, lines: Sequence[int]) -> np.ndarray | list[Tags] | None:
        """`grid` holds the cells of the label columns."""
        found = self._found
        if not found.label_columns:
            return None
        grid = cells.blanked(grid, self._missing, "?")
        if self._vector is None and grid.shape[1] == 1:
            self._vector = self._vector_length(set(grid[:, 0]))
        if self._vector:
            found.has_tag_column, found.label_names = False, positions(self._vector)
            return self._vectors(grid[:, 0], lines, self._vector)
        if self._may_be_tags and len(grid):
            values = {cells.indicator(cell) for cell in set(grid[:, 0])}
            found.has_tag_column |= None in values or not values & {0, 1, -1}
            self._may_be_tags = False
        if found.has_tag_column:
            found.label_names, self._vector = None, self._vector or 0
            self._check_still_tags(set(grid[:, 0]))
            return self._tags(grid[:, 0], lines)
        return self._indicators(grid, lines)

    def _vector_length(self, column: set[str]) -> int | None:
        """The length of cells such as [1, 0, 1] if all are so, or else 0. None until a cell is filled."""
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

    def _check_still_tags(self, column: set[str]) -> None:
        """Sorted indicators start with rows that are all [0, 1], which pass for the tags 0 and 1."""
        if self._pairs is not None:
            pairs = self._pairs | {tags.indicators(c) for c in column if not cells.is_missing(c)}
            self._pairs = None if None in pairs else pairs
        if len(self._pairs or ()) > 1:
            cause = "seems to hold indicators, which its first rows did not show. Give each label a column."
            raise refusal(self._found.file, cause, None, self._found.label_columns[0])

    def _vectors(self, column: np.ndarray, lines: Sequence[int], length: int) -> np.ndarray:
        known = {}
        for line, cell in zip(lines, column, strict=True):
            if cell not in known:
                known[cell] = [np.nan] * length if cells.is_missing(cell) else tags.indicators(cell)
                if len(known[cell] or ()) != length:
                    cause = (
                        f"{quoted(cell)} is not {length} values of 0 and 1, as other rows are. Correct it."
                    )
                    raise refusal(self._found.file, cause, line, self._found.label_columns[0])
        return np.array([known[cell] for cell in column], np.float32).reshape(len(column), length)

    def _tags(self, column: np.ndarray, lines: Sequence[int]) -> list[Tags]:
        known: dict[str, Tags] = {}
        for line, cell in zip(lines, column, strict=True):
            if cell not in known:
                self._found.quotes_tags |= cell.startswith(('["', "['"))
                try:
                    known[cell] = tags.parsed(cell, self._separator)
                except ValueError as error:
                    raise refusal(self._found.file, str(error), line, self._found.label_columns[0]) from None
        return [known[cell] for cell in column]

    def _indicators(self, grid: np.ndarray, lines: Sequence[int]) -> np.ndarray:
        values = cells.mapped(grid, cells.indicator)
        names = self._found.label_columns
        if np.isinf(values).any():
            i, j = np.argwhere(np.isinf(values))[0]
            cause = f"{quoted(grid[i, j])} is not a label value (0/1, -1/+1, yes/no, true/false or empty). "
            raise refusal(self._found.file, cause + self._remedy(), lines[i], names[j])
        first = {v: int(np.argmax(values == v)) for v in (0, -1) if (values == v).any()}
        if len(self._negatives | first.keys()) > 1:
            i, j = divmod(max(at for v, at in first.items() if v not in self._negatives), len(names))
            cause = "the labels hold both -1 and 0. Use one for irrelevant, and an empty cell for not known."
            raise refusal(self._found.file, cause, lines[i], names[j])
        self._negatives |= first.keys()
        return np.maximum(values, 0).astype(np.float32)

    def _remedy(self) -> str:
        labels, names = self._options.labels, self._found.label_columns
        if len(names) == 1:
            return f"If the column holds tags, pass {option('tags', names[0])}."
        if isinstance(labels, int) and labels > 0:
            return f"The first {labels} columns were taken; for the last, pass {option('labels', -labels)}."
        return f"Correct the cell, or check {option('labels')}."
