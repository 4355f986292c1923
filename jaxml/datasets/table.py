"""From a table's cells to numbers, words and labels. CSV and ARFF share this."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np

from jaxml.datasets import cells, tags
from jaxml.datasets.layout import Block, Found, Layout, Tags, positions
from jaxml.datasets.options import Options
from jaxml.datasets.wording import option, quoted, refusal

ID_NAME = re.compile(r"(?i:id|uuid|guid|#|unnamed: 0)|(?P<suffixed>(?i:.*[ _.-]id|index|row)|.*[a-z]I[dD])")
# This many filled cells decide whether a column holds numbers. A later word among numbers is refused.
_KIND_SAMPLE = 50
_THOUSANDS_OR_DECIMALS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")


class Table:
    """Converts batches of rows, and keeps what the earlier ones showed about each column."""

    def __init__(self, found: Found, options: Options, like: Layout | None) -> None:
        self.found, self._options, self._like = found, options, like
        self.position = {name: i for i, name in enumerate(found.header)}
        self._columns = found.columns or ()
        self._separator = options.tag_separator or (like.tag_separator if like else None)
        self._missing = {*options.missing, *(like.missing if like else ())}
        self._missing_numbers = [n for word in self._missing if (n := cells.number(word, ".")) is not None]
        self._vector: int | None = None
        self._pairs: set[object] | None = None if like else set()  # while all tag cells hold two of 0 and 1
        self._negatives: set[int] = set()
        found.decimal = found.decimal or options.decimal
        for name in self._columns:
            if name not in found.kinds and ID_NAME.fullmatch(name):
                found.kinds[name] = "words"
        self._undecided = [name for name in self._columns if name not in found.kinds]
        # One column may hold one label or many tags, which its cells show.
        self._may_be_tags = len(found.label_columns) == 1 and not (like and like.label_columns)
        self._may_be_tags &= not found.categories.keys() & found.label_columns
        if not found.has_tag_column:
            found.label_names = found.label_columns

    def block(self, lines: Sequence[int], rows: Sequence[Sequence[str]]) -> Block:
        grid = np.array(rows, dtype=object).reshape(len(rows), len(self.position))
        return self.of_columns(lines, lambda names: grid[:, [self.position[name] for name in names]], {})

    def of_columns(
        self, lines: Sequence[int], grid: Callable[[Sequence[str]], np.ndarray], ready: dict[str, np.ndarray]
    ) -> Block:
        """`grid` gives the cells of the named columns. Those in `ready` are numbers already."""
        kinds = self.found.kinds
        for name in self._undecided:
            if name not in ready:
                self.decide(name, grid([name])[:, 0])
            elif not np.isnan(ready[name]).all():
                kinds.setdefault(name, "number")
        self._undecided = [name for name in self._undecided if name not in kinds]
        slots = [i for i, n in enumerate(self._columns) if kinds.get(n) == "number" and n not in ready]
        names = [self._columns[i] for i in slots]
        numbers = self.numbers(grid(names), lines, names)
        if len(slots) < len(self._columns):
            numbers, only_numbers = np.full((len(lines), len(self._columns)), np.nan), numbers
            numbers[:, slots] = only_numbers
        words = {}
        for i, name in enumerate(self._columns):
            if name in ready:
                numbers[:, i] = np.where(np.isin(ready[name], self._missing_numbers), np.nan, ready[name])
            elif kinds.get(name, "number") != "number":
                words[name] = self.words(name, grid([name])[:, 0])
        return Block(numbers, words, self.labels(grid(self.found.label_columns), lines), lines)

    def _blanked(self, grid: np.ndarray, gap: str = "") -> np.ndarray:
        """The cells, with a gap for each of the caller's own words for one."""
        if not self._missing:
            return grid
        gaps = {cell for cell in set(grid.flat) if cells.tidy(cell).lower() in self._missing}
        return np.array([gap if cell in gaps else cell for cell in grid.flat], object).reshape(grid.shape)

    def decide(self, name: str, column: np.ndarray) -> None:
        """Sets a column's kind by most of its first filled cells, if it has any."""
        sample = []
        for cell in self._blanked(column):
            if not cells.is_gap(cell):
                sample.append(cell)
                if len(sample) == _KIND_SAMPLE:
                    break
        if sample:
            numeric = sum(map(cells.looks_numeric, set(sample))) * 2 >= len(set(sample))
            self.found.kinds.setdefault(name, "number" if numeric else "words")

    def words(self, name: str, column: np.ndarray) -> np.ndarray:
        """Tidy strings, with None for a gap. Ids keep every spelling."""
        declared = {category.lower() for category in self.found.categories.get(name, ())} - {""}
        gaps = {""} if self.found.kinds[name] == "id" else (cells.MISSING - declared) | self._missing
        return np.array([None if (w := cells.tidy(cell)).lower() in gaps else w for cell in column], object)

    def numbers(self, grid: np.ndarray, lines: Sequence[int], names: Sequence[str]) -> np.ndarray:
        grid = self._blanked(grid)
        if self.found.decimal is None:
            self.found.decimal = self._decimal_mark(grid, lines, names)
        decimal = self.found.decimal or "."
        values = _plain_floats(grid, decimal)
        if values is None:
            values = np.empty(grid.shape)
            for j, column in enumerate(grid.T):
                plain = _plain_floats(column, decimal)
                values[:, j] = _mapped(column, lambda c: cells.number(c, decimal)) if plain is None else plain
        if np.isinf(values).any():
            i, j = np.argwhere(np.isinf(values))[0]
            raise refusal(self.found.file, _why_no_number(grid[i, j], names[j], decimal), lines[i], names[j])
        values[np.isin(values, self._missing_numbers)] = np.nan
        return values

    def _decimal_mark(self, grid: np.ndarray, lines: Sequence[int], names: Sequence[str]) -> str | None:
        """The mark of the first number that can be read in only one way."""
        text = "".join(grid.flat)
        if "." not in text and "," not in text:
            return None
        unclear: dict[str, int] = {}
        for at, cell in enumerate(grid.flat):
            if "." in cell or "," in cell:
                if _THOUSANDS_OR_DECIMALS.fullmatch(cell):
                    unclear.setdefault("," if "," in cell else ".", at)
                elif len(marks := [mark for mark in ".," if cells.number(cell, mark) is not None]) == 1:
                    return marks[0]
        if not unclear:
            return None
        expected = self._like.decimal if self._like and self._like.decimal else "."
        if unclear.keys() == {expected}:
            return expected
        i, j = divmod(unclear["," if expected == "." else "."], grid.shape[1])
        cause = (
            f"the mark in {quoted(grid[i, j])} may be a decimal mark or separate thousands. "
            f"Pass {option('decimal', ',')} or {option('decimal', '.')}."
        )
        raise refusal(self.found.file, cause, lines[i], names[j])

    def labels(self, grid: np.ndarray, lines: Sequence[int]) -> np.ndarray | list[Tags] | None:
        found = self.found
        if not found.label_columns:
            return None
        grid = self._blanked(grid, "?")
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
            if cell.strip().lower() not in cells.MISSING:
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
            pairs = self._pairs | {
                tags.indicators(c) for c in column if c.strip().lower() not in cells.MISSING
            }
            self._pairs = None if None in pairs else pairs
        if len(self._pairs or ()) > 1:
            cause = "seems to hold indicators, which its first rows did not show. Give each label a column."
            raise refusal(self.found.file, cause, None, self.found.label_columns[0])

    def _vectors(self, column: np.ndarray, lines: Sequence[int], length: int) -> np.ndarray:
        known = {}
        for line, cell in zip(lines, column, strict=True):
            if cell not in known:
                known[cell] = (
                    [np.nan] * length if cell.strip().lower() in cells.MISSING else tags.indicators(cell)
                )
                if len(known[cell] or ()) != length:
                    cause = (
                        f"{quoted(cell)} is not {length} values of 0 and 1, as other rows are. Correct it."
                    )
                    raise refusal(self.found.file, cause, line, self.found.label_columns[0])
        return np.array([known[cell] for cell in column], np.float32).reshape(len(column), length)

    def _tags(self, column: np.ndarray, lines: Sequence[int]) -> list[Tags]:
        known: dict[str, Tags] = {}
        for line, cell in zip(lines, column, strict=True):
            if cell not in known:
                self.found.quotes_tags |= cell.startswith(('["', "['"))
                try:
                    known[cell] = tags.parsed(cell, self._separator)
                except ValueError as error:
                    raise refusal(self.found.file, str(error), line, self.found.label_columns[0]) from None
        return [known[cell] for cell in column]

    def _indicators(self, grid: np.ndarray, lines: Sequence[int]) -> np.ndarray:
        values = _mapped(grid, cells.indicator)
        names = self.found.label_columns
        if np.isinf(values).any():
            i, j = np.argwhere(np.isinf(values))[0]
            cause = f"{quoted(grid[i, j])} is not a label value (0/1, -1/+1, yes/no, true/false or empty). "
            raise refusal(self.found.file, cause + self._label_remedy(), lines[i], names[j])
        first = {v: int(np.argmax(values == v)) for v in (0, -1) if (values == v).any()}
        if len(self._negatives | first.keys()) > 1:
            i, j = divmod(max(at for v, at in first.items() if v not in self._negatives), len(names))
            cause = "the labels hold both -1 and 0. Use one for irrelevant, and an empty cell for not known."
            raise refusal(self.found.file, cause, lines[i], names[j])
        self._negatives |= first.keys()
        return np.maximum(values, 0).astype(np.float32)

    def _label_remedy(self) -> str:
        labels, names = self._options.labels, self.found.label_columns
        if len(names) == 1:
            return f"If the column holds tags, pass {option('tags', names[0])}."
        if isinstance(labels, int) and labels > 0:
            return f"The first {labels} columns were taken; for the last, pass {option('labels', -labels)}."
        return f"Correct the cell, or check {option('labels')}."


def _plain_floats(grid: np.ndarray, decimal: str) -> np.ndarray | None:
    """The fast way, for cells that are all bare numbers."""
    text = "\0".join(grid.ravel().tolist())
    if "_" in text:  # Python would read the code 2020_01 as 202001
        return None
    try:
        if decimal == "." or not grid.size:
            return grid.astype(np.float64)
        if "." in text:
            return None
        return np.array(text.replace(",", ".").split("\0"), np.float64).reshape(grid.shape)
    except ValueError:
        return None


def _mapped(grid: np.ndarray, meaning: Callable[[str], float | None]) -> np.ndarray:
    """Each cell's meaning, worked out once for each spelling. Infinity marks a cell that has none."""
    flat = grid.ravel().tolist()
    known = {cell: np.inf if (value := meaning(cell)) is None else value for cell in set(flat)}
    return np.fromiter(map(known.__getitem__, flat), np.float64, len(flat)).reshape(grid.shape)


def _why_no_number(cell: str, name: str, decimal: str) -> str:
    if cells.number(cell, decimal) is not None:
        return f"{quoted(cell)} is not finite. Replace it, or leave the cell empty."
    if cells.looks_numeric(cell):
        return (
            f"{quoted(cell)} does not fit the decimal mark {quoted(decimal)} of this file. "
            f"Write all numbers in one way, or check {option('decimal')}."
        )
    return (
        f"{quoted(cell)} is not a number. Correct it, pass {option('missing', cell.strip()[:60])} "
        f"if it stands for a gap, or pass {option('categorical', name)} when training to make a category."
    )
