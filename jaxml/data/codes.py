"""Finds a training category again in later input, which may write its code in another way."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from jaxml.data import cells

_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,40}(?:\.[0-9]{1,40}|,0)?")


class Categories:
    """The values that a column had in training, with look-ups that are built once."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.known = names, frozenset(names)

    @cached_property
    def missing_words(self) -> frozenset[str]:
        """The usual words for a missing value, except any that names a category, such as "NA"."""
        return cells.MISSING - {name.lower() for name in self.names}

    def of_typed(self, cell: Any) -> str:
        """Return a cell as a name. A number takes that of the category with its value, so 1 is "01"."""
        name = cells.as_text(cell)
        if name in self.known or not isinstance(cell, cells.NUMBERS):
            return name
        # An integer is compared exactly, since long codes round to the same float.
        key: Any = cell if isinstance(cell, int | np.integer) else cells.typed_number(cell)
        return self._by_float.get(key, name)

    def of_text(self, text: str) -> str:
        """Return the only category that a spreadsheet or pandas could have rewritten as `text`, or `text`.

        They change case and whole numbers' zeros, but never turn 1.1 into 1.10, which may be another code.
        """
        if text in self.known or len(names := self._by_value.get(value := _value(text), [])) != 1:
            return text
        is_fraction = isinstance(value, Decimal) and value != value.to_integral_value()
        return text if is_fraction and len(text) > len(names[0]) else names[0]

    @cached_property
    def _by_float(self) -> dict[float, str]:
        return {value: name for name in self.names if (value := cells.number(name, ".")) is not None}

    @cached_property
    def _by_value(self) -> dict[Decimal | str, list[str]]:
        names = collections.defaultdict(list)
        for name in self.names:
            names[_value(name)].append(name)
        return dict(names)


def _value(text: str) -> Decimal | str:
    if _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text.replace(",", "."))
    return text.casefold()
