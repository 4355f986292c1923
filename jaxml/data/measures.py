"""Brings each numeric column to one unit, and refuses the cells that cannot be brought to it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxml.data import amounts, cells, units
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Message, Option, quoted

# Among percentages, a bare number up to this is a fraction. A larger one has probably lost its sign.
_LARGEST_FRACTION = 2
# With fewer cells, preparing a quick parser costs more than it saves.
_CELLS_FOR_QUICK_PARSER = 32


class Measures:
    """The unit of each numeric column of one input: that of training, or else the first one met."""

    def __init__(self, file: str, like: Schema | None) -> None:
        self.units: dict[str, str] = dict(like.units) if like else {}
        self._file, self._is_training, self._shares = file, like is None, like.shares if like else ()
        self._bare: dict[str, float] = {}  # each column's largest number that had no unit

    def parsed(self, name: str, column: np.ndarray, decimal: str) -> np.ndarray:
        """Return the cells in the column's unit. Infinity marks those that are no amounts of its kind."""
        quick = None
        if len(column) >= _CELLS_FOR_QUICK_PARSER:
            examples = (cell for cell in column if isinstance(cell, str) and not cells.is_missing_number(cell))
            quick = amounts.written_like(next(examples, ""), decimal)
        if quick is None or (size := self._factor(name, quick[1].unit)) is None:
            return cells.mapped(column, lambda cell: self._value(name, cell, decimal))
        (parse, one), bare = quick, [0.0]
        times, over = (size, 100) if one.unit == "%" else (one.value * size, 1)

        def value(cell: Any) -> float | None:
            if not isinstance(cell, str) or (number := parse(cell)) is None:
                return self._value(name, cell, decimal)
            if not one.unit:
                bare.append(number)
            return number * times / over

        values = cells.mapped(column, value)
        self._see_bare(name, max(map(abs, bare)))
        return values

    def of_seconds(self, name: str, seconds: np.ndarray) -> np.ndarray:
        """Return typed durations in the column's unit, or infinity if that is no unit of time."""
        return seconds * (self._factor(name, "s") or np.inf)

    def see_bare(self, names: Sequence[str], values: np.ndarray) -> None:
        """Record columns whose cells were all numbers without a unit."""
        if len(values) and (self._is_training or self._shares):
            for name, size in zip(names, np.fmax.reduce(np.abs(values)).tolist(), strict=True):
                self._see_bare(name, size)

    def check_bare(self) -> None:
        """Raise if a number without a unit may be in another one than the rest of its column."""
        for name, unit in self.units.items():
            size = self._bare.get(name, 0)
            if unit == "%" and size > _LARGEST_FRACTION and (self._is_training or name in self._shares):
                cause = f"holds percentages, but {size:g} has no % sign. Write {size:g}% or {size / 100:g}."
                raise InputError(cause, file=self._file, column=name)
            if self._is_training and size and unit != "%" and not units.currency(unit):
                raise InputError(
                    f"has amounts in {quoted(unit)}, but also {size:g} with no unit. ",
                    Message("Give all a unit or none, or pass ", Option("categorical", name), "."),
                    file=self._file,
                    column=name,
                )

    def mismatch(self, name: str, cell: Any, decimal: str) -> str | None:
        """Return the cause and the remedy if the cell is an amount, but in a unit that does not fit."""
        found, unit = amounts.amount(cell, decimal), self.units.get(name)
        if found is None or not found.unit or not math.isfinite(found.value):
            return None
        text = quoted(cells.as_text(cell))
        if unit is None and units.is_known(found.unit):
            return f"{text} has a unit, but training had plain numbers. Write it as those were."
        if unit is None:
            return None
        return Message(
            f"{text} is in {quoted(found.unit)}, but the column is in {quoted(unit)}. Convert it, or pass ",
            Option("ignore", name),
            " when training.",
        )

    def _value(self, name: str, cell: Any, decimal: str) -> float | None:
        if not self._is_training and name not in self.units:
            return cells.number(cell, decimal)
        if (found := amounts.amount(cell, decimal)) is None:
            return None
        if not found.unit:
            self._see_bare(name, abs(found.value))
        return None if (size := self._factor(name, found.unit)) is None else found.value * size

    def _factor(self, name: str, unit: str) -> float | None:
        if not unit:
            return 1.0
        if self._is_training and name not in self.units and units.is_known(unit):
            self.units[name] = unit
        if name in self.units:
            return units.factor(unit, self.units[name])
        return 1.0 if not self._is_training and unit in ("s", "%", *cells.CURRENCY_SIGNS) else None

    def _see_bare(self, name: str, size: float) -> None:
        if size > self._bare.get(name, 0):
            self._bare[name] = size
