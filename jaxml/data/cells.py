"""What one cell of a table means.

A cell is a string, in any of the forms that people and spreadsheets write, or a typed value such as a
float, a Decimal or None. Only strings are parsed.
"""

from __future__ import annotations

import json
import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np

from jaxml.errors import InputError

T = TypeVar("T")

MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "\\n"])
# These are missing values among numbers, but among words they may be a category.
_MISSING_NUMBERS = MISSING | {"none", "nil", "missing", "-", "--", ".", "\u2013", "\u2014"}
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_INDICATORS = TRUTHS | {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0}

LISTS = (list, tuple, set, frozenset, np.ndarray)
CONTAINERS = (*LISTS, Mapping)
NUMBERS = (numbers.Real, Decimal, np.bool_)

_CURRENCY = "$\u20ac\u00a3\u00a5\u20b9"
_FORMATTED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+]?)(?:[{_CURRENCY}] ?)?(?P<inner>[-+]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9.])?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?P<after>-?) ?(?P<unit>[%{_CURRENCY}]?)(?(open)\))"
)
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_PLAIN_SIGNS |= {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}  # full-width forms
_GROUPED = {
    mark: re.compile(rf"(?:[1-9]\d{{0,2}}(?:[{group}' ]\d{{2,3}})*[{group}' ]\d{{3}}|\d*)(?:[{mark}]\d*)?")
    for mark, group in (".,", ",.")
}
_LONGEST_NUMBER = 400


def tidy(cell: str) -> str:
    """Strip a string's padding, and normalise its accents to NFC."""
    cell = cell.strip()
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFC", cell.strip("\u200b").replace("\u00a0", " "))


def with_plain_signs(text: str) -> str:
    """Replace typographic minus signs, spaces and apostrophes, and full-width forms, by those of ASCII."""
    return text if text.isascii() else text.translate(_PLAIN_SIGNS)


def as_text(cell: Any) -> str:
    """Format a cell as a name, such as a category or an id. A missing value gives an empty string."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if not isinstance(cell, CONTAINERS):
        return "" if cell is None else str(cell)
    try:
        return json.dumps(cell, ensure_ascii=False, default=builtin)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"holds a value that is not plain data ({error}). Store it as text.") from None


def builtin(value: Any) -> Any:
    """Convert a value to one of JSON's types. What a list or a dict holds is left as it is."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, LISTS):
        return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)
    return dict(value) if isinstance(value, Mapping) else as_text(value)


def _word(cell: Any) -> str | None:
    """Return a cell in lower case, to look it up among special words. A list or a dict gives None."""
    if isinstance(cell, str):
        return cell.strip().lower()
    return None if isinstance(cell, CONTAINERS) else as_text(cell).strip().lower()


def is_missing(cell: Any) -> bool:
    """Return whether the cell is missing in a column of any kind."""
    return _word(cell) in MISSING


def is_missing_number(cell: Any) -> bool:
    """Return whether the cell is missing in a column of numbers."""
    return _word(cell) in _MISSING_NUMBERS


def typed_number(cell: Any) -> float | None:
    """Return the value of a number or a boolean, or the seconds of a duration. Other cells give None."""
    if isinstance(cell, timedelta):
        return cell / timedelta(seconds=1)
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    try:
        return float(cell) if isinstance(cell, NUMBERS) else None
    except OverflowError:
        return math.inf


def number(cell: Any, decimal: str) -> float | None:
    """Return the cell's value, NaN if it is missing, or None if it is no number with this decimal mark."""
    if not isinstance(cell, str) and (value := typed_number(cell)) is not None:
        return value
    if (text := _word(cell)) is None:
        return None
    if text in _MISSING_NUMBERS:
        return math.nan
    if text in TRUTHS:
        return TRUTHS[text]
    # Spreadsheets keep a number as text with a leading apostrophe or as ="12".
    text = with_plain_signs(text).removeprefix("'").removeprefix("=").strip('"')
    if text.lstrip("+-") in ("inf", "infinity"):
        return math.inf
    match = _FORMATTED.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if not match or not _GROUPED[decimal].fullmatch(match["digits"]):
        return None
    signs = match["sign"] + match["inner"] + match["after"] + ("-" if match["open"] else "")
    if len(signs) > 1:
        return None
    digits = re.sub(rf"[^0-9{decimal}]", "", match["digits"]).replace(",", ".")
    value = float(signs + digits + (match["exponent"] or ""))
    return value / 100 if match["unit"] == "%" else value


def looks_numeric(cell: Any) -> bool:
    """Return whether the cell is a number with either decimal mark. Booleans and missing values are not."""
    if (word := _word(cell)) in _MISSING_NUMBERS or word in TRUTHS:
        return False
    return number(cell, ".") is not None or number(cell, ",") is not None


def indicator(cell: Any) -> float | None:
    """Return a label's value: 1, 0, -1, or NaN for unknown. Any other cell gives None."""
    if isinstance(cell, NUMBERS) and (value := typed_number(cell)) is not None:
        return value if value in (0, 1, -1) or math.isnan(value) else None
    if (text := _word(cell)) is None:
        return None
    if text in MISSING:
        return math.nan
    if text in _INDICATORS:
        return _INDICATORS[text]
    value = number(re.sub(r",(0+)$", r".\1", text), ".")
    return value if value in (0, 1, -1) else None


def distinct(cells: Collection[Any]) -> Collection[Any]:
    """Return the cells without duplicates, in their order, or all of them if some cannot be hashed."""
    try:
        return dict.fromkeys(cells).keys()
    except TypeError:
        return cells


def each(cells: list[Any], convert: Callable[[Any], T]) -> list[T]:
    """Convert all cells, but each distinct one only once."""
    unique = distinct(cells)
    return list(map(convert if unique is cells else {c: convert(c) for c in unique}.__getitem__, cells))


def mapped(grid: np.ndarray, convert: Callable[[Any], float | None]) -> np.ndarray:
    """Convert cells to numbers. Infinity marks those for which `convert` gives None."""
    values = each(grid.ravel().tolist(), lambda cell: np.inf if (value := convert(cell)) is None else value)
    return np.array(values, np.float64).reshape(grid.shape)


def replace_missing(grid: np.ndarray, missing: Collection[str], replacement: str = "") -> np.ndarray:
    """Replace the cells that are among the user's own words for a missing value."""
    if not missing or grid.dtype.kind in "mM":
        return grid
    found = mapped(grid, lambda cell: (word := _word(cell)) is not None and tidy(word) in missing)
    return np.where(found == 1, replacement, grid.astype(object, copy=False))
