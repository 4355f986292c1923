"""Decides from a column's values what it holds."""

from __future__ import annotations

import collections
import contextlib
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxml.data import amounts, cells, lists, moments, units
from jaxml.data.dates import Orders, zone_name
from jaxml.data.schema import Column
from jaxml.errors import InputError
from jaxml.features.text import length_in_words

ID_NAME = re.compile(r"(?i:id|uuid|guid|#|unnamed: 0)|(?P<suffixed>(?i:.*[ _.-]id|index|row)|.*[a-z]I[dD])")

# A column is judged on its first cells, which bounds memory. Repeats are counted on more of them, since
# a category with many values looks like an id in few rows. Only some of the different cells are parsed.
_SAMPLE, _COUNTED, _PARSED = 10_000, 100_000, 300
# With fewer rows, a category's values may all differ by chance, and so look like ids.
_ROWS_TO_SPOT_IDS = 20
_WORDS_IN_A_TEXT = 3
# If this share of the different cells are dates or amounts, the rest are refused as mistakes. But a column
# that repeats a few values, such as "1 year", "2 years" and "10+ years", makes a good category.
_MOSTLY, _FEW_VALUES = 0.75, 50
# One cell in this many is parsed for its time zone.
_ZONE_STRIDE = 64

_CODE_OF_DIGITS = re.compile(r"[0-9]+(?:\.[0-9]{1,3})?")
_CODE = re.compile(r"(?P<lettered>[A-Z]{1,4}[-.]?)?[0-9][0-9A-Za-z]*(?:[-.][0-9A-Za-z]+)?")
_HINT_OF_CODES = re.compile(r"[A-Za-z]|\n *0[0-9]|[0-9]{5}-")
_PADDED, _ZIP_PLUS_4 = re.compile(r"0[0-9]+"), re.compile(r"[0-9]{5}-[0-9]{4}")
_COMPACT_DATE = re.compile(r"(?:19|20)[0-9]{6}")
_BRACKETED = re.compile(r"(?s)(?:array|tensor|c)?[\[({].*[])}]")
_LIST_LITERAL = re.compile(r"(?s)\[[^][{}]*\]|\{[^][{}:]*\}|(?:c|array)?\(\[?['\"].*\)")
_UNPADDED_MINUTES = re.compile(r"\d:\d\d")
_URL = re.compile(r"(?i)[a-z]+://|www\.")
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")


class Typed(NamedTuple):
    """What a column holds. Besides those of a Column, its kind may be "number" or "id"."""

    column: Column
    unit: str = ""


def holds_codes(column: np.ndarray) -> bool:
    """Return whether a column that is mostly numbers holds codes, such as 02134, or 250.83 beside V45.

    One odd cell among measurements is more likely a mistake, which has to be refused.
    """
    if not _HINT_OF_CODES.search("\n".join(["", *(cell for cell in column.tolist() if isinstance(cell, str))])):
        return False
    counts = collections.Counter(cells.as_text(cell).strip() for cell in column.tolist())
    others = itertools.filterfalse(_CODE_OF_DIGITS.fullmatch, counts)
    odd, lettered = [], 0
    for text in itertools.filterfalse(cells.is_missing_number, others):
        if not (code := _CODE.fullmatch(text)) or cells.looks_numeric(text):
            return False
        if not _ZIP_PLUS_4.fullmatch(text) and not any(map(str.isalpha, text)):
            return False
        odd.append(text)
        lettered += counts[text] * bool(code["lettered"] or _ZIP_PLUS_4.fullmatch(text))
    if odd and all(units.is_known(_unit(text) or "") for text in odd):
        return False
    repeats = len(counts) * 2 <= len(column)
    return any(map(_PADDED.fullmatch, counts)) or len(odd) >= 3 or lettered >= (1 if repeats else 2)


def holds_compact_dates(column: np.ndarray) -> bool:
    """Return whether a column of numbers holds dates such as 20240131, from more than one month."""
    filled = (cell for cell in column if not cells.is_missing_number(cell))
    if not _COMPACT_DATE.fullmatch(cells.as_text(next(filled, ""))):
        return False
    texts = [cells.as_text(cell) for cell in cells.distinct(column.tolist()) if not cells.is_missing_number(cell)]
    fit = all(_COMPACT_DATE.fullmatch(text) and moments.of_number(text) for text in texts)
    return fit and len(texts) >= 5 and len({text[:6] for text in texts}) > 1


class Evidence:
    """What the cells of one column have shown, in memory that does not grow with their number."""

    def __init__(self, name: str) -> None:
        self.name, self.orders = name, Orders()
        self.sample: list[Any] = []
        self._hashes, self._counted = set[int](), 0
        self._zones: set[str] = set()
        self._is_binary, self._has_dates = True, False

    def see(self, column: np.ndarray, kind: str) -> None:
        """Take in a block's cells. `kind` is what the parser has made of them so far."""
        if column.dtype.kind == "M":
            return
        filled = [cell for cell in column.tolist() if cell is not None]
        if kind in ("words", "date") and len(self.sample) < _PARSED:
            self._has_dates = self._has_dates or any(map(moments.readings, filled[:_ROWS_TO_SPOT_IDS]))
        self.sample += filled[: (_PARSED if kind == "lists" else _SAMPLE) - len(self.sample)]
        if self._has_dates:
            self.orders.see(filled)
            dated = (moment for cell in filled[::_ZONE_STRIDE] for moment in moments.readings(cell).values())
            self._zones.update(zone_name(moment.tzinfo) for moment in dated)
        if kind in ("words", "codes"):
            counted = filled[: _COUNTED - self._counted]
            self._hashes.update(map(hash, counted))
            self._counted += len(counted)
            self._is_binary = self._is_binary and all(cells.number(c, ".") in (0, 1) for c in set(filled))

    def typed(self, kind: str, *, is_categorical: bool) -> Typed:
        """Settle the parser's `kind`. `is_categorical` says that the column's dtype is, so it is no id."""
        if kind == "date":
            parsed = self._parsed_cells()
            return self._dates("time" if parsed and self._mostly(moments.time_of_day, parsed) else "date")
        if kind == "lists":
            return self._vectors(self.sample) or self._as("list")
        if kind == "codes":
            return self._as("id" if self._is_unique else "category")
        if kind != "words":
            return self._as(kind)
        named_as_id = None if is_categorical else ID_NAME.fullmatch(self.name)
        if self._is_binary and not (named_as_id and len(self._hashes) == self._counted):
            return self._as("number")
        if named_as_id:
            if self._is_varied or not named_as_id["suffixed"]:
                return self._as("id")
            counts = self.name.lower() in ("index", "row") and all(map(cells.looks_numeric, self.sample))
            return self._as("number" if counts else "category")
        parsed = self._parsed_cells()
        if found := self._moments(parsed) or self._amounts(parsed) or self._vectors(parsed) or self._lists():
            return found
        if self._is_text():
            return self._as("text")
        return self._as("id" if self._is_unique and not is_categorical else "category")

    @property
    def _is_varied(self) -> bool:
        return len(self._hashes) * 2 > self._counted

    @property
    def _is_unique(self) -> bool:
        return self._counted >= _ROWS_TO_SPOT_IDS and len(self._hashes) > 0.95 * self._counted

    def _as(self, kind: str, **details: Any) -> Typed:
        return Typed(Column(self.name, kind, **details))

    def _parsed_cells(self) -> list[Any]:
        """Return different cells from all over the sample, without those such as "-" for no value."""
        different = list(cells.distinct(self.sample))
        spread = different[:: len(different) // _PARSED + 1]
        return [cell for cell in spread if not cells.is_missing_number(cell)]

    def _mostly(self, fits: Callable[[Any], Any], parsed: Sequence[Any]) -> bool:
        is_few = 0 < len(self._hashes) <= _FEW_VALUES and not self._is_varied
        count = sum(bool(fits(cell)) for cell in parsed)
        return count > 0 and count >= len(parsed) * (1 if is_few else _MOSTLY)

    def _dates(self, kind: str) -> Typed:
        """Dates from several time zones each keep their own clock, since that is what people act by."""
        return self._as(kind, zone=min(self._zones) if len(self._zones) == 1 and kind == "date" else "")

    def _moments(self, parsed: list[str]) -> Typed | None:
        if self._mostly(moments.readings, parsed):
            return self._dates("date")
        if not self._mostly(moments.time_of_day, parsed):
            return None
        times = filter(None, map(moments.time_of_day, set(self.sample)))
        is_long = any((time - moments.EPOCH).total_seconds() > 86_400 for time in times)
        # Track lengths such as 3:45 go on to 1:02:03.
        is_mixed = any(map(_UNPADDED_MINUTES.fullmatch, parsed)) and any(c.count(":") == 2 for c in parsed)
        return None if is_long or is_mixed else self._dates("time")

    def _amounts(self, parsed: list[str]) -> Typed | None:
        written = {cell: unit for cell in parsed if (unit := _unit(cell))}
        known = [unit for unit in written.values() if units.is_known(unit)]
        if not known:
            # A word such as "rooms" is a unit only if every cell has it, and 12A is a code.
            if len(written) < max(len(parsed), 2) or not all(" " in cell or "/" in cell for cell in parsed):
                return None
            unit = collections.Counter(written.values()).most_common(1)[0][0]
            everywhere = all(units.factor(_unit(cell) or "", unit) for cell in set(self.sample))
            return Typed(Column(self.name, "number"), unit) if everywhere else None
        unit = collections.Counter(known).most_common(1)[0][0]
        if any(map(units.is_time, known)) and any(units.factor(other, unit) != 1 for other in known):
            unit = "s"
        # Among many values, a second currency or a bare number has to be refused, and not become a category.
        is_few = len(self._hashes) <= _FEW_VALUES and not self._is_varied

        def fits(cell: str) -> bool:
            if is_few:
                return cell in written and units.factor(written[cell], unit) is not None
            return units.is_known(written.get(cell, "")) or cells.looks_numeric(cell)

        return Typed(Column(self.name, "number"), unit) if self._mostly(fits, parsed) else None

    def _vectors(self, parsed: list[Any]) -> Typed | None:
        vectors = [v for v in map(lists.vector, parsed) if v is not None]
        lengths = collections.Counter(len(v) for v in vectors if len(v))
        if not lengths or len(vectors) < _MOSTLY * len(parsed):
            return None
        length = lengths.most_common(1)[0][0]
        is_bracketed = all(not isinstance(cell, str) or _BRACKETED.fullmatch(cell) for cell in parsed)
        has_fractions, is_even = any((v % 1 > 0).any() for v in vectors), len(lengths) == 1 and length > 1
        # Whole numbers, in lists of any length, are the codes of items.
        return self._as("vector", length=length) if is_bracketed + has_fractions + is_even >= 2 else None

    def _lists(self) -> Typed | None:
        different = list(dict.fromkeys(self.sample))
        if all(map(_LIST_LITERAL.fullmatch, different)):
            with contextlib.suppress(InputError):
                if any(len(lists.items(cell, "") or ()) > 1 for cell in different[:_PARSED]):
                    return self._as("list")
        for separator in "|;,":
            joined = sum(separator in cell for cell in different)
            if joined < max(2, 0.05 * len(different)):
                continue
            counts = collections.Counter(item.strip() for cell in different for item in cell.split(separator))
            words = sum(length_in_words(item) * count for item, count in counts.items()) / counts.total()
            # The parts of a sentence are longer than the items of a list, and seldom come again.
            is_prose = separator != "|" and any(f"{separator} " in cell for cell in different)
            recurring = sum(count for count in counts.values() if count > 1) / counts.total()
            if words <= (2 if is_prose else 4) and recurring >= (0.7 if is_prose else 0.5):
                return self._as("list", separator=separator)
        return None

    def _is_text(self) -> bool:
        words = sum(map(length_in_words, self.sample)) / len(self.sample)
        if words >= _WORDS_IN_A_TEXT * (1 if self._is_varied else 2):
            return True
        if not self._is_varied or self._counted < _ROWS_TO_SPOT_IDS:
            return False
        # Names and addresses seldom repeat, but their words do. A word in every cell, as in ORD-17, is none.
        different = set(self.sample)
        own = [set(_WORD.findall(cell.lower())) for cell in different]
        counts = collections.Counter(itertools.chain.from_iterable(own))
        shared = {word for word, count in counts.items() if 1 < count < 0.95 * len(own)}
        telling = sum(not shared.isdisjoint(words) for words in own)
        return telling * 2 > len(own) or sum(bool(_URL.match(cell)) for cell in different) * 2 > len(own)


def _unit(cell: str) -> str | None:
    return found.unit if (found := amounts.in_either_notation(cell)) else None
