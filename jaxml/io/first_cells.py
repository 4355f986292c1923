"""Decides from a column's first batch of cells whether to parse it as numbers, and in which unit."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from jaxml.data import amounts, cells, moments, units
from jaxml.data.columns import as_typed_numbers

# This many filled cells decide whether a column holds numbers. A word after them is an error.
_KIND_SAMPLE = 50
# Units and codes are looked for in this many cells, and this many different ones are parsed.
_SAMPLE, PARSED = 20_000, 300
# If this share of the different cells are dates or amounts, the rest are refused as mistakes. But a column
# that repeats a few values, such as "1 year", "2 years" and "10+ years", makes a good category.
MOSTLY, FEW_VALUES = 0.75, 50

_NOT_PLAIN = re.compile(r"[^-+0-9.,\n ]|[0-9]{5}-")
_DIGITS = re.compile(r"[0-9]+(?:\.[0-9]{1,3})?")
_CODE = re.compile(
    r"(?P<lettered>[A-Z]{1,4}[-.]?(?=\d)|(?=\d{5}-\d{4}$))(?:\d[0-9A-Za-z]*(?:[-.][0-9A-Za-z]+)?)"
    r"|\d+[-.]?[A-Za-z][0-9A-Za-z]*"
)
_COMPACT_DATE = re.compile(r"(?:19|20)[0-9]{6}")
_UNPADDED_MINUTES = re.compile(r"\d:\d\d")


def kind_and_unit(column: np.ndarray) -> tuple[str | None, str]:
    """Return "number", "date", "lists", "objects", "words" or None if empty, and any unit."""
    if column.dtype.kind in "mM":
        return ("date", "") if column.dtype.kind == "M" else ("number", "s")
    if (values := as_typed_numbers(column)) is not None:
        filled = values[~np.isnan(values)][:_SAMPLE].tolist()
        return ("date" if _are_compact_dates(filled) else "number") if filled else None, ""
    first = list(itertools.islice(itertools.filterfalse(cells.is_missing_number, column), _KIND_SAMPLE))
    if not first:
        return None, ""
    if any(isinstance(cell, Mapping | complex) for cell in first):
        return "objects", ""
    if any(isinstance(cell, cells.LISTS) for cell in first):
        return "lists", ""
    if 2 * sum(isinstance(cell, date) for cell in first) > len(first):
        return "date", ""
    different = cells.distinct(first)
    is_numeric = 2 * sum(map(cells.looks_numeric, different)) >= len(different)
    sample = [*first, *column[:: 1 + len(column) // _SAMPLE].tolist()]
    if is_numeric and all(isinstance(cell, (str, *cells.NUMBERS)) for cell in first):
        written = "\n".join(cell for cell in sample if isinstance(cell, str))
        if not _NOT_PLAIN.search(written):
            return "date" if _are_compact_dates(sample) else "number", ""
    filled = [cell for cell in cells.distinct(sample) if not cells.is_missing_number(cell)]
    repeats = 2 * len(filled) <= len(column)
    if unit := _unit(spread(filled), is_few=repeats and len(filled) <= FEW_VALUES and not is_numeric):
        return "number", unit
    return "number" if is_numeric and not _are_codes(filled, repeats) else "words", ""


def spread(different: Sequence[Any]) -> Sequence[Any]:
    """Return some cells from all over a sample."""
    return different[:: 1 + len(different) // PARSED]


def _unit(parsed: Sequence[Any], *, is_few: bool) -> str:
    """Return the unit that most cells can be brought to. With `is_few` it has to be all."""
    needed = len(parsed) * (1 if is_few else MOSTLY)
    if _are_times_of_day(parsed, needed):
        return units.TIME_OF_DAY
    found = [amount.unit for amount in map(amounts.split, parsed) if amount]
    known = list(filter(units.is_known, found))
    if not known:
        # A word such as "rooms" is a unit only if every cell has it, and 12A is a code.
        is_apart = len(found) == len(parsed) > 1 and all(" " in cell or "/" in cell for cell in parsed)
        return found[0] if is_apart and all(units.factor(other, found[0]) for other in found) else ""
    unit = collections.Counter(known).most_common(1)[0][0]
    if any(map(units.is_time, known)) and any(units.factor(other, unit) != 1 for other in known):
        unit = "s"
    if is_few:
        fitting = sum(units.factor(other, unit) is not None for other in found)
        return units.base(unit) if fitting >= needed else ""
    # A second currency has to be refused, and must not make the column a category.
    bare = sum(cells.looks_numeric(cell) and not amounts.split(cell) for cell in parsed)
    is_shared = len(known) >= MOSTLY * (len(parsed) - bare) and (len(known) > 2 or len(known) > bare)
    return units.base(unit) if is_shared and len(known) + bare >= needed else ""


def _are_times_of_day(parsed: Sequence[Any], needed: float) -> bool:
    times = [since for since in map(moments.time_of_day, parsed) if since is not None]
    texts = [cell for cell in parsed if isinstance(cell, str)]
    # Track lengths such as 3:45 go on to 1:02:03.
    is_mixed = any(map(_UNPADDED_MINUTES.fullmatch, texts)) and any(text.count(":") == 2 for text in texts)
    return len(times) >= needed and max(times).total_seconds() <= 86_400 and not is_mixed


def _are_codes(different: Collection[Any], repeats: bool) -> bool:
    """Return whether what is mostly numbers holds codes, such as 250.83 beside V45.

    One odd cell among measurements is more likely a mistake, which has to be refused.
    """
    texts = (cells.as_text(cell).strip() for cell in different)
    odd = [(text, _CODE.fullmatch(text)) for text in texts if not _DIGITS.fullmatch(text)]
    if not all(code and not cells.looks_numeric(text) for text, code in odd):
        return False
    lettered = sum(code is not None and code["lettered"] is not None for _, code in odd)
    return len(odd) >= 3 or lettered >= (1 if repeats else 2)


def _are_compact_dates(sample: list[Any]) -> bool:
    """Return whether numbers are dates such as 20240131, from more than one month."""
    if not _COMPACT_DATE.fullmatch(cells.as_text(sample[0])):
        return False
    texts = [cells.as_text(cell) for cell in set(sample) if not cells.is_missing_number(cell)]
    fit = all(_COMPACT_DATE.fullmatch(text) and moments.of_number(text) for text in texts)
    return fit and len(texts) >= 5 and len({text[:6] for text in texts}) > 1
