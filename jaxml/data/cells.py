"""What one cell of a table means, in the spellings that people and spreadsheets use."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable

import numpy as np

MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "\\n"])
# These stand for a gap among numbers, but among words they may be a category.
_NO_NUMBER = MISSING | {"none", "nil", "missing", "-", "--", ".", "\u2013", "\u2014"}
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_INDICATORS = TRUTHS | {"t": 1.0, "y": 1.0, "f": 0.0, "n": 0.0}

_CURRENCY = "$\u20ac\u00a3\u00a5\u20b9"
_DRESSED = re.compile(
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
LINE_BREAK = "\ufdd0"  # no character at all, so it can keep a spreadsheet's row on one line


def tidy(cell: str) -> str:
    """A name or a word without padding, and with accents in one spelling."""
    cell = cell.strip()
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFC", cell.strip("\u200b").replace("\u00a0", " ").replace(LINE_BREAK, "\n"))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_gap(cell: str) -> bool:
    """Whether the cell is missing if its column holds numbers."""
    return cell.strip().lower() in _NO_NUMBER


def number(cell: str, decimal: str) -> float | None:
    """The value, NaN for a gap, or None if the cell is no number under this decimal mark."""
    text = cell.strip().lower()
    if text in _NO_NUMBER:
        return math.nan
    if text in TRUTHS:
        return TRUTHS[text]
    # Spreadsheets keep a number as text with a leading apostrophe or as ="12".
    text = text.translate(_PLAIN_SIGNS).removeprefix("'").removeprefix("=").strip('"')
    if text.lstrip("+-") in ("inf", "infinity"):
        return math.inf
    match = _DRESSED.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if not match or not _GROUPED[decimal].fullmatch(match["digits"]):
        return None
    signs = match["sign"] + match["inner"] + match["after"] + ("-" if match["open"] else "")
    if len(signs) > 1:
        return None
    digits = re.sub(rf"[^0-9{decimal}]", "", match["digits"]).replace(",", ".")
    value = float(signs + digits + (match["exponent"] or ""))
    return value / 100 if match["unit"] == "%" else value


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number in digits under either decimal mark."""
    if is_gap(cell) or cell.strip().lower() in TRUTHS:
        return False
    return number(cell, ".") is not None or number(cell, ",") is not None


def indicator(cell: str) -> float | None:
    """1, 0, -1, NaN for not known, or None if the cell is no label value."""
    text = cell.strip().lower()
    if text in MISSING:
        return math.nan
    if text in _INDICATORS:
        return _INDICATORS[text]
    value = number(re.sub(r",(0+)$", r".\1", text), ".")
    return value if value in (0, 1, -1) else None


def mapped(grid: np.ndarray, meaning: Callable[[str], float | None]) -> np.ndarray:
    """Each cell's meaning, worked out once for each spelling. Infinity marks a cell that has none."""
    flat = grid.ravel().tolist()
    known = {cell: np.inf if (value := meaning(cell)) is None else value for cell in set(flat)}
    return np.fromiter(map(known.__getitem__, flat), np.float64, len(flat)).reshape(grid.shape)


def blanked(grid: np.ndarray, missing: set[str], gap: str = "") -> np.ndarray:
    """The cells, with `gap` for each of the caller's own words for a missing value."""
    if not missing:
        return grid
    gaps = {cell for cell in set(grid.flat) if tidy(cell).lower() in missing}
    return np.array([gap if cell in gaps else cell for cell in grid.flat], object).reshape(grid.shape)
