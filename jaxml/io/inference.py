"""Decides from all the values of a column that is not numeric what it holds."""

from __future__ import annotations

import collections
import contextlib
import itertools
import re
from typing import Any

import numpy as np

from jaxml.data import cells, lists, moments
from jaxml.data.dates import Orders, zone_name
from jaxml.data.schema import Column
from jaxml.errors import InputError
from jaxml.features.text import length_in_words
from jaxml.io.first_cells import FEW_VALUES, MOSTLY, PARSED, spread

# Nobody expects a model to learn from a column with one of the plain names.
PLAIN_ID_NAME = re.compile(r"(?i:id|uuid|guid|#|unnamed: 0)")
ID_NAME = re.compile(rf"{PLAIN_ID_NAME.pattern}|(?P<suffixed>(?i:.*[ _.-]id|index|row)|.*[a-z]I[dD])")

# A column is judged on its first cells, which bounds memory. Repeats are counted on more of them, since
# a category with many values looks like an id in few rows.
_SAMPLE, _COUNTED = 10_000, 100_000
# With fewer rows, a category's values may all differ by chance, and so look like ids.
_ROWS_TO_SPOT_IDS = 20
_WORDS_IN_A_TEXT = 3
# So many cells of each block are parsed for their time zones.
_ZONE_CELLS = 16

_BRACKETED = re.compile(r"(?s)(?:array|tensor|c)?[\[({].*[])}]")
_LIST_LITERAL = re.compile(r"(?s)\[[^][{}]*\]|\{[^][{}:]*\}|(?:c|array)?\(\[?['\"].*\)")
_URL = re.compile(r"(?i)[a-z]+://|www\.")
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")


class Evidence:
    """What the cells of one column have shown, in memory that does not grow with their number."""

    def __init__(self, name: str) -> None:
        self.name, self._orders = name, Orders()
        self.sample: list[Any] = []
        self._hashes, self._counted = set[int](), 0
        self._zones: set[str] = set()
        self._is_binary, self._has_dates = True, False

    def see(self, column: np.ndarray, kind: str) -> None:
        """Take in a block's cells. `kind` is what the parser has made of them so far."""
        if column.dtype.kind == "M":
            return
        filled = [cell for cell in column.tolist() if cell is not None]
        if kind in ("words", "date") and len(self.sample) < PARSED:
            self._has_dates |= kind == "date" or any(map(moments.readings, filled[:_ROWS_TO_SPOT_IDS]))
        self.sample += filled[: (PARSED if kind == "lists" else _SAMPLE) - len(self.sample)]
        if self._has_dates:
            self._orders.see(filled)
            some = filled[:: 1 + len(filled) // _ZONE_CELLS]
            dated = (moment for cell in some for moment in moments.readings(cell).values())
            self._zones.update(zone_name(moment.tzinfo) for moment in dated)
        if kind == "words":
            counted = filled[: _COUNTED - self._counted]
            self._hashes.update(map(hash, counted))
            self._counted += len(counted)
            self._is_binary = self._is_binary and all(cells.number(c, ".") in (0, 1) for c in set(filled))

    def settled(self, kind: str, *, is_categorical: bool) -> Column:
        """Settle the parser's `kind`. The result's may also be "number" or "id".

        `is_categorical` says that the column's dtype is, so that it is no id.
        """
        if kind == "date":
            return self._dates()
        if kind == "lists":
            return self._vectors(self.sample) or self._as("list")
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
        parsed = [
            cell for cell in spread(list(dict.fromkeys(self.sample))) if not cells.is_missing_number(cell)
        ]
        is_few = len(self._hashes) <= FEW_VALUES and not self._is_varied
        dates = sum(bool(moments.readings(cell)) for cell in parsed)
        if parsed and dates >= len(parsed) * (1 if is_few else MOSTLY):
            return self._dates()
        if found := self._vectors(parsed) or self._lists():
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

    def _as(self, kind: str, **details: Any) -> Column:
        return Column(self.name, kind, **details)

    def _dates(self) -> Column:
        """Dates from several time zones each keep their own clock, since that is what people act by."""
        orders = self._orders.likely if self._orders.are_needed else set()
        order = min(orders) if len(orders) == 1 else ""
        return self._as("date", date_order=order, zone=min(self._zones) if len(self._zones) == 1 else "")

    def _vectors(self, parsed: list[Any]) -> Column | None:
        vectors = [v for v in map(lists.vector, parsed) if v is not None]
        lengths = collections.Counter(len(v) for v in vectors if len(v))
        if not lengths or len(vectors) < MOSTLY * len(parsed):
            return None
        length = lengths.most_common(1)[0][0]
        is_bracketed = all(not isinstance(cell, str) or _BRACKETED.fullmatch(cell) for cell in parsed)
        has_fractions, is_even = any((v % 1 > 0).any() for v in vectors), len(lengths) == 1 and length > 1
        # Whole numbers, in lists of any length, are the codes of items.
        return self._as("vector", length=length) if is_bracketed + has_fractions + is_even >= 2 else None

    def _lists(self) -> Column | None:
        different = list(dict.fromkeys(self.sample))
        if all(map(_LIST_LITERAL.fullmatch, different)):
            with contextlib.suppress(InputError):
                if any(len(lists.items(cell, "") or ()) > 1 for cell in different[:PARSED]):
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
