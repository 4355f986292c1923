"""Label columns in which people tick what applies and leave the rest blank."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from jaxml.data import cells
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Message, Option
from jaxml.io.parsed import Found

# Check marks and filled boxes; crosses, which some people tick with; and marks that only mean no.
_TICKS = frozenset([*"\u2713\u2714\u2611\u2705\u221a\u25cf\u2022*+", "checked", "on"])
_CROSSES = frozenset("x\u00d7\u2612")
_UNTICKED = frozenset([*"\u2610\u2717\u2718\u274c", "unchecked", "off"])
_MARKS = _TICKS | _CROSSES | _UNTICKED
# The first rows of a pipe may well lack a 0 by chance, unless there are this many.
_ROWS_OF_A_PIPE = 20


def _mark(cell: Any) -> str:
    return cell.strip().lower().removesuffix("\ufe0f") if isinstance(cell, str) else ""


def is_mark(cell: Any) -> bool:
    return _mark(cell) in _MARKS


class Ticks:
    """Reads the cells of label columns. The first batch with a blank decides whether that means no."""

    def __init__(self, found: Found, like: Schema | None, missing: Collection[str]) -> None:
        self._found, self._like = found, like
        self._marks: set[str] = set()
        self._has_negative = self._has_positive = False
        # ARFF declares its labels' values, and writes a missing one as "?".
        is_declared = not found.categories.keys().isdisjoint(found.label_columns)
        self._is_decided = "" in missing or is_declared or bool(like and like.blank_is_negative)
        found.blank_is_negative = bool(like and like.blank_is_negative) and "" not in missing

    def values(self, flat: np.ndarray, rows: int) -> np.ndarray:
        """Return 1, 0, -1 or NaN for each cell, and any other number for one that is no label value."""
        values = self._parsed(flat) if flat.dtype == object else flat.astype(np.float64)
        has_negative = bool(np.isin(values, (0, -1)).any())
        if (
            has_negative
            and self._found.blank_is_negative
            and not (self._like and self._like.blank_is_negative)
        ):
            raise InputError(
                "has a label that is written as no, though the blank ones above it were taken as no. Fill in "
                "the blanks, or pass ",
                Message(Option("missing", ""), " if they mean not known."),
                file=self._found.file,
            )
        self._has_negative |= has_negative
        self._has_positive |= bool((values == 1).any())
        if (self._is_decided and not self._found.blank_is_negative) or not np.isnan(values).any():
            return values
        blank = cells.mapped(flat, lambda cell: not cells.as_text(cell).strip()) == 1
        if not self._is_decided and blank.any() and (self._has_positive or self._has_negative):
            self._decide(rows)
        return np.where(blank, 0, values) if self._found.blank_is_negative else values

    def _parsed(self, flat: np.ndarray) -> np.ndarray:
        values = cells.mapped(flat, cells.indicator)
        if (odd := np.isinf(values)).any():
            self._marks |= set(marks := list(map(_mark, flat[odd])))
            meanings = dict.fromkeys(_TICKS, 1) | dict.fromkeys(_UNTICKED, 0)
            # Beside ticks a cross means no. Beside a 1 or a yes, it might mean anything.
            if self._marks & _TICKS or not (values == 1).any():
                meanings |= dict.fromkeys(_CROSSES, int(not self._marks & _TICKS))
            values[odd] = [meanings.get(mark, np.inf) for mark in marks]
        return values

    def _decide(self, rows: int) -> None:
        is_enough = self._like is None and (rows >= _ROWS_OF_A_PIPE or not self._found.live)
        self._is_decided = True
        self._found.blank_is_negative = not self._has_negative and (is_enough or bool(self._marks))
        if self._found.blank_is_negative:
            self._found.note(
                Message(
                    "No label is written as no, so a blank one was taken as no. Pass ",
                    Option("missing", ""),
                    " if it means not known.",
                )
            )
