"""From a table's cells to numbers and words, in every format that has columns."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from jaxml.data import cells
from jaxml.data.schema import Schema
from jaxml.errors import quoted
from jaxml.io.labels import LabelColumns
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.wording import option, refusal

ID_NAME = re.compile(r"(?i:id|uuid|guid|#|unnamed: 0)|(?P<suffixed>(?i:.*[ _.-]id|index|row)|.*[a-z]I[dD])")
# This many filled cells decide whether a column holds numbers. A later word among numbers is refused.
_KIND_SAMPLE = 50
_THOUSANDS_OR_DECIMALS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")


class Table:
    """Converts batches of rows, and keeps what the earlier ones showed about each column."""

    def __init__(self, found: Found, options: Options, like: Schema | None) -> None:
        self.found, self._like = found, like
        self.position = {name: i for i, name in enumerate(found.header)}
        self._columns = found.columns or ()
        self._missing = {*options.missing, *(like.missing if like else ())}
        self._missing_numbers = [n for word in self._missing if (n := cells.number(word, ".")) is not None]
        found.decimal = found.decimal or options.decimal
        for name in self._columns:
            if name not in found.kinds and ID_NAME.fullmatch(name):
                found.kinds[name] = "words"
        self._undecided = [name for name in self._columns if name not in found.kinds]
        self.labels = LabelColumns(found, options, like, self._missing)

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
        return Block(numbers, words, self.labels.parsed(grid(self.found.label_columns), lines), lines)

    def decide(self, name: str, column: np.ndarray) -> None:
        """Sets a column's kind by most of its first filled cells, if it has any."""
        sample = []
        for cell in cells.blanked(column, self._missing):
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
        grid = cells.blanked(grid, self._missing)
        if self.found.decimal is None:
            self.found.decimal = self._decimal_mark(grid, lines, names)
        decimal = self.found.decimal or "."
        values = _plain_floats(grid, decimal)
        if values is None:
            values, number = np.empty(grid.shape), functools.partial(cells.number, decimal=decimal)
            for j, column in enumerate(grid.T):
                plain = _plain_floats(column, decimal)
                values[:, j] = cells.mapped(column, number) if plain is None else plain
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
