"""Converts columns of cells to numbers and strings, for the file readers and for prediction alike."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from jaxml.data import cells
from jaxml.data.frames import objects, stacked_columns
from jaxml.errors import InputError, Message, Option, quoted

_NUMBER_TYPES = {int, float, bool, type(None)}
_THOUSANDS_OR_DECIMALS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")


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
    """

    def __init__(
        self, file: str, missing: Iterable[str], decimal: str | None = None, usual_decimal: str | None = None
    ) -> None:
        self.file, self.missing, self.decimal = file, frozenset(missing), decimal
        self._usual_decimal = usual_decimal or "."
        self._missing_numbers = [n for word in self.missing if (n := cells.number(word, ".")) is not None]

    def numbers(
        self, columns: Sequence[np.ndarray], lines: Sequence[int], names: Sequence[str]
    ) -> np.ndarray:
        """Return the columns as a float64 matrix, with NaN for a missing value."""
        values, parsed = np.empty((len(lines), len(columns))), []
        for j, column in enumerate(columns):
            if (floats := as_typed_numbers(column)) is None:
                parsed.append(j)
            else:
                values[:, j] = floats
        if parsed:
            grid = stacked_columns([columns[j] for j in parsed], len(lines))
            values[:, parsed] = self._parsed(grid, lines, [names[j] for j in parsed])
        if np.isinf(values).any():
            i, j = np.argwhere(np.isinf(values))[0]
            cause = _not_a_number(columns[j][i], names[j], self.decimal or ".")
            raise InputError(cause, file=self.file, row=lines[i], column=names[j])
        values[np.isin(values, self._missing_numbers)] = np.nan
        return values

    def strings(
        self, column: np.ndarray, name: str, missing: Collection[str], categories: Sequence[str] = ()
    ) -> np.ndarray:
        """Return the column as tidy strings, with None for the words in `missing`.

        A typed number takes the name of the category that has its value, so 1 matches "01".
        """
        if column.dtype != object:
            unique, codes = np.unique(column, return_inverse=True)
            return self.strings(objects(unique), name, missing, categories)[codes]
        texts = column.tolist()
        if has_typed_cells(texts):
            try:
                texts = _as_names(texts, categories)
            except InputError as error:
                raise InputError(error.message, file=self.file, column=name) from None
        longest = max(map(len, missing), default=0)
        tidied = (cells.tidy(text or "") for text in texts)
        kept = (None if len(text) <= longest and text.lower() in missing else text for text in tidied)
        return np.fromiter(kept, object, len(texts))

    def missing_words(self, categories: Iterable[str] = ()) -> frozenset[str]:
        """Return the words for a missing string. A category called "NA" is not one of them."""
        return (cells.MISSING - {category.lower() for category in categories}) | self.missing | {""}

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
        ambiguous: dict[str, int] = {}
        for at, cell in enumerate(grid.flat):
            if isinstance(cell, str) and ("." in cell or "," in cell):
                if _THOUSANDS_OR_DECIMALS.fullmatch(cell):
                    ambiguous.setdefault("," if "," in cell else ".", at)
                elif len(marks := [mark for mark in ".," if cells.number(cell, mark) is not None]) == 1:
                    return marks[0]
        unusual = "," if self._usual_decimal == "." else "."
        if unusual not in ambiguous:
            return self._usual_decimal if ambiguous else None
        i, j = divmod(ambiguous[unusual], grid.shape[1])
        raise InputError(
            f"the mark in {quoted(grid[i, j])} may be a decimal mark or separate thousands. ",
            Message("Pass ", Option("decimal", ","), " or ", Option("decimal", "."), "."),
            file=self.file,
            row=lines[i],
            column=names[j],
        )


def as_typed_numbers(column: np.ndarray) -> np.ndarray | None:
    """Return a column of Python's or NumPy's numbers as an array of numbers. Other columns give None."""
    if column.dtype != object:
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


def is_number_list(cell: Any) -> bool:
    """Return whether the cell holds a vector, which no column can take."""
    return isinstance(cell, cells.LISTS) and len(cell) > 0 and all(isinstance(v, cells.NUMBERS) for v in cell)


def _as_names(values: list[Any], categories: Sequence[str]) -> list[str]:
    names, known = list(map(cells.as_text, values)), set(categories)
    by_value = {n: name for name in categories if (n := cells.number(name, ".")) is not None}
    for i, value in enumerate(values if by_value else ()):
        if names[i] not in known and isinstance(value, cells.NUMBERS):
            # An integer is compared exactly, since long codes round to the same float.
            key: Any = value if isinstance(value, int | np.integer) else cells.typed_number(value)
            names[i] = by_value.get(key, names[i])
    return names


def _plain_floats(grid: np.ndarray, decimal: str) -> np.ndarray | None:
    """Convert cells quickly if all are strings of bare numbers, and else return None."""
    try:
        text = "\0".join(grid.ravel().tolist())
        if "_" in text:  # Python would read the code 2020_01 as 202001
            return None
        if decimal == ".":
            return grid.astype(np.float64)
        if "." in text:
            return None
        return np.array(text.replace(",", ".").split("\0"), np.float64).reshape(grid.shape)
    except (TypeError, ValueError):
        return None


def _not_a_number(cell: Any, name: str, decimal: str) -> str:
    """Return the cause and the remedy for a cell that a column of numbers cannot take."""
    if is_number_list(cell):
        return Message(
            "holds a list of numbers. Give each its own column, or pass ", Option("ignore", name), "."
        )
    text = cells.as_text(cell)
    if cells.number(cell, decimal) is not None:
        return f"{quoted(text)} is not finite. Replace it, or leave the cell empty."
    if cells.looks_numeric(cell):
        return Message(
            f"{quoted(text)} does not fit the decimal mark {quoted(decimal)} of this file. ",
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
