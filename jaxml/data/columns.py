"""Converts columns of cells to their types, for the file readers and for prediction alike."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxml.data import amounts, cells, lists, units
from jaxml.data.codes import Categories
from jaxml.data.dates import DateReader
from jaxml.data.frames import objects, stacked_columns, without_time_types
from jaxml.data.schema import Column
from jaxml.errors import InputError, Message, Option, quoted

_NUMBER_TYPES = {int, float, bool, type(None)}
_THOUSANDS_OR_DECIMALS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
# Cells that are empty or bare numbers, whose thousands may be separated.
_GROUPED = {
    mark: re.compile(rf"(?:(?:-?(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)(?:[{mark}]\d+)?)?\0)*+", re.ASCII)
    for mark, group in (".,", ",.")
}


class CellReader:
    """Converts the columns of one input, a batch of rows at a time.

    Parameters
    ----------
    file : str
        The input's name, for errors.
    missing : iterable of str
        The user's own words for a missing value, in lower case.
    decimal : str, optional
        The decimal mark. By default, the first number that can be read in only one way decides.
    usual_decimal : str, optional
        The mark to assume while every number can be read in both ways. The default is a point.
    units : dict, optional
        The unit of each numeric column that has one.
    date_order : str, optional
        The order of day, month and year, whatever it was in training.
    separate_rows : bool
        The rows may have different writers, as those of one request do. No cell then changes another's value.
    """

    def __init__(
        self,
        file: str,
        missing: Iterable[str],
        decimal: str | None = None,
        usual_decimal: str | None = None,
        units: Mapping[str, str] | None = None,
        date_order: str | None = None,
        separate_rows: bool = False,
    ) -> None:
        self.file, self.missing, self.decimal = file, frozenset(missing), decimal
        self._usual_decimal, self._units = usual_decimal, {} if units is None else units
        self._separate_rows = separate_rows
        self._missing_numbers = [n for word in self.missing if (n := cells.number(word, ".")) is not None]
        self.dates = functools.cache(functools.partial(DateReader, order=date_order))

    def numbers(
        self, columns: Sequence[np.ndarray], lines: Sequence[int], names: Sequence[str]
    ) -> np.ndarray:
        """Return the columns as a float64 matrix, each in its unit, with NaN for a missing value."""
        values, parsed, factors = np.empty((len(lines), len(columns))), {}, {}
        for j, (column, name) in enumerate(zip(columns, names, strict=True)):
            if name in self._units:
                given = cells.replace_missing(column, self.missing)
                column, factors[j] = amounts.without_unit(given, self._units[name])
            if (floats := as_typed_numbers(column)) is None:
                parsed[j] = column
            else:
                values[:, j] = floats
        if parsed:
            grid = stacked_columns(list(parsed.values()), len(lines))
            values[:, list(parsed)] = self._parsed(grid, lines, [names[j] for j in parsed])
        values[np.isin(values, self._missing_numbers)] = np.nan
        for j, factor in factors.items():
            values[np.isinf(factor) & (values[:, j] == 0), j] = 1  # so that the product is infinite too
            values[:, j] *= factor
        if np.isinf(values).any():
            i, j = np.argwhere(np.isinf(values))[0]
            cell, unit = objects(columns[j][i : i + 1])[0], self._units.get(names[j])
            cause = _not_a_number(cell, names[j], self.decimal or ".", unit)
            raise InputError(cause, file=self.file, row=lines[i], column=names[j])
        return values

    def column(self, column: Column, given: np.ndarray, lines: Sequence[int]) -> np.ndarray:
        """Return a column that is not numeric, as a `Table` holds it."""
        if column.kind in ("category", "text"):
            return self.strings(given, column.name, self.missing_words(column.lookup), column.lookup)
        given = cells.replace_missing(given, self.missing)
        if column.kind == "list":
            return self._each(lambda cell: lists.items(cell, column.separator), given, column.name, lines)
        if column.kind == "vector":
            return self._each(functools.partial(lists.vector_of, column), given, column.name, lines)
        dates = self.dates(column)
        if (values := dates.quickly(given)) is not None:
            return values
        dates.see(given)
        return self._each(dates.microseconds, given, column.name, lines).astype(np.int64).view("M8[us]")

    def strings(
        self, column: np.ndarray, name: str, missing: Collection[str], known: Categories
    ) -> np.ndarray:
        """Return the column as tidy strings, with None for the words in `missing`.

        A cell that is a known category in another spelling, such as 1 for "01", takes that one's name.
        """
        if column.dtype != object:
            unique, codes = np.unique(column, return_inverse=True)
            return self.strings(objects(unique), name, missing, known)[codes]
        texts = column.tolist()
        if has_typed_cells(texts):
            try:
                texts = list(map(known.of_typed, texts))
            except InputError as error:
                raise InputError(error.message, file=self.file, column=name) from None
        longest = max(map(len, missing), default=0)

        def tidied(text: str | None) -> str | None:
            text = cells.tidy(text or "")
            if len(text) <= longest and text.lower() in missing:
                return None
            return known.of_text(text) if known.known else text

        return np.fromiter(cells.each(texts, tidied), object, len(texts))

    def missing_words(self, categories: Categories) -> frozenset[str]:
        """Return the words for a missing string. A category called "NA" is not one of them."""
        return categories.missing_words | self.missing | {""}

    def _each(
        self, convert: Callable[[Any], Any], given: np.ndarray, name: str, lines: Sequence[int]
    ) -> np.ndarray:
        def located(cell: Any) -> Any:
            try:
                return convert(cell)
            except InputError as error:
                row = lines[next(i for i, other in enumerate(listed) if other is cell)]
                raise InputError(error.message, file=self.file, row=row, column=name) from None

        listed = given.tolist()
        return np.fromiter(cells.each(listed, located), object, len(listed))

    def _parsed(self, grid: np.ndarray, lines: Sequence[int], names: Sequence[str]) -> np.ndarray:
        """Parse cells that may be strings. Infinity marks those that are no numbers."""
        grid = cells.replace_missing(grid, self.missing)
        self.decimal = self.decimal or self._decimal_mark(grid, lines, names)
        decimal = self.decimal or "."
        if (values := _plain_floats(grid, decimal)) is not None:
            return values
        values, number = np.empty(grid.shape), functools.partial(cells.number, decimal=decimal)
        for j, column in enumerate(grid.T):
            plain = _plain_floats(column, decimal)
            values[:, j] = cells.mapped(column, number) if plain is None else plain
        return values

    def _decimal_mark(self, grid: np.ndarray, lines: Sequence[int], names: Sequence[str]) -> str | None:
        """Return the mark of the first number that can be read in only one way."""
        with contextlib.suppress(TypeError):  # a shortcut for cells that are all strings
            if "." not in (text := "".join(grid.flat)) and "," not in text:
                return None
        usual, unusual = ",." if self._usual_decimal == "," else ".,"
        shown, ambiguous = None, dict[str, int]()
        for at, cell in enumerate(grid.flat):
            if isinstance(cell, str) and ("." in cell or "," in cell):
                if _THOUSANDS_OR_DECIMALS.fullmatch(cell):
                    ambiguous.setdefault("," if "," in cell else ".", at)
                elif not shown and len(marks := [m for m in ".," if cells.number(cell, m) is not None]) == 1:
                    shown = marks[0]
                    if shown == usual or not self._separate_rows:
                        return shown
        if not ambiguous:
            return shown
        if unusual not in ambiguous or (self._separate_rows and self._usual_decimal):
            return usual
        i, j = divmod(ambiguous[unusual], grid.shape[1])
        raise InputError(
            f"the mark in {quoted(grid[i, j])} may be a decimal mark or separate thousands. ",
            "Pass it as a number."
            if self._separate_rows
            else Message("Pass ", Option("decimal", ","), " or ", Option("decimal", "."), "."),
            file=self.file,
            row=lines[i],
            column=names[j],
        )


def as_typed_numbers(column: np.ndarray) -> np.ndarray | None:
    """Return a column of Python's or NumPy's numbers as an array of numbers. Other columns give None."""
    if (column := without_time_types(column)).dtype != object:
        return column
    if len(column) and (isinstance(column[0], str) or not set(map(type, column)) <= _NUMBER_TYPES):
        return None
    try:
        return column.astype(np.float64)
    except OverflowError:
        return None


def has_typed_cells(column: Iterable[Any]) -> bool:
    """Return whether any cell is something other than a string or None."""
    return not set(map(type, column)) <= {str, type(None)}


def _plain_floats(grid: np.ndarray, decimal: str) -> np.ndarray | None:
    """Convert cells quickly if all are strings of bare numbers, and else return None."""
    try:
        text = "\0".join(grid.ravel().tolist())
        if "_" in text:  # Python would read the code 2020_01 as 202001
            return None
        if (group := "," if decimal == "." else ".") in text:
            if grid.ndim > 1 or not _GROUPED[decimal].fullmatch(text + "\0"):
                return None
            text = text.replace(group, "")
        elif decimal == ".":
            return np.where(grid == "", "nan", grid).astype(np.float64)
        digits = text.replace(",", ".").split("\0")
        return np.array([cell or "nan" for cell in digits], np.float64).reshape(grid.shape)
    except (TypeError, ValueError):
        return None


def _not_a_number(cell: Any, name: str, decimal: str, unit: str | None) -> str:
    """Return the cause and the remedy for a cell that a column of numbers cannot take."""
    if isinstance(cell, cells.LISTS):
        return "holds a list among numbers. Give every row a list of the same length, or none."
    text = cells.as_text(cell)
    amount = amounts.split(cell)
    if unit and amount and units.factor(amount.unit, unit) is None:
        return Message(
            f"{quoted(text)} is in {quoted(amount.unit)}, but the column is in {quoted(unit)}. ",
            "Convert it, or pass ",
            Option("ignore", name),
            " when training.",
        )
    if unit == "%" and not amount and cells.looks_numeric(cell):
        return f"{quoted(text)} has no % sign, unlike the column's other values. Add it, or write a fraction."
    cell = amount.number if unit and amount else cell
    if cells.number(cell, decimal) is not None:
        return f"{quoted(text)} is not finite. Replace it, or leave the cell empty."
    if cells.looks_numeric(cell):
        return Message(
            f"{quoted(text)} does not fit the decimal mark {quoted(decimal)} of the other numbers. ",
            "Write all numbers in one way, or check ",
            Option("decimal"),
            ".",
        )
    return Message(
        f"{quoted(text)} is not a number. Correct it, pass ",
        Option("missing", text.strip()[:60]),
        " if it stands for a missing value, or pass ",
        Option("categorical", name),
        " when training to make a category.",
    )
