"""A cell as a number with a unit: a price, a weight, a percentage, a duration or a time of day."""

from __future__ import annotations

import math
import re
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from jaxml.data import cells, moments, units

_LONGEST = 80
_AMOUNT = re.compile(
    r"(?P<open>\(?[-+]?)(?P<before>[^\d\s().,+-]{1,4}\.?)? ?"
    r"(?P<number>[-+]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?) ?"
    r"(?P<after>(?:[^\W\d_]|[^\x00-\x7f]|[$%/])(?:[^\W\d_]|[^\x00-\x7f]|[$/. ]){0,15}(?:(?<=[mt])[23])?)?"
    r"(?P<close>\)?)"
)
_MULTIPLE = re.compile(r"(k|K|m|M|mn|B|bn|thousand|million|billion)\b ?(.*)")
_POWERS = {"k": 1e3, "t": 1e3, "m": 1e6, "b": 1e9}

_COUNT = r"\d+(?:[.,]\d+)?"
_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?|(?P<minus>-))?(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?", re.ASCII
)
_ISO = re.compile(
    rf"P(?=.*\d)(?:({_COUNT})Y)?(?:({_COUNT})M)?(?:({_COUNT})W)?(?:({_COUNT})D)?"
    rf"(?:T(?:({_COUNT})H)?(?:({_COUNT})M)?(?:({_COUNT})S)?)?"
)
_ISO_UNITS = ("y", "mo", "w", "d", "h", "min", "s")
_PART = re.compile(rf"({_COUNT}) ?([a-z\u00b5]+)(?:,? (?:and )?)?")
_PARTS = re.compile(rf"-?(?:{_PART.pattern}){{2,}}")
_AROUND_DIGITS = re.compile(r"([^\d().,+-]*)(\d[\d.,]*)([^\d().,+-]*)")


class Amount(NamedTuple):
    number: str | float  # as it is written, since its decimal mark is that of the whole file
    unit: str
    multiple: float = 1.0  # as in $3M


def split(cell: Any) -> Amount | None:
    """Return the cell's number and unit, or None unless it has both."""
    if isinstance(cell, timedelta | np.timedelta64):
        return Amount(cells.typed_number(cell) or 0.0, "s")
    if not isinstance(cell, str) or len(cell) > _LONGEST:
        return None
    text = cells.with_plain_signs(cell).strip()
    if (seconds := _seconds(text)) is not None:
        return Amount(seconds, "s")
    match = _AMOUNT.fullmatch(text)
    if not match or not (match["before"] or match["after"]):
        return None
    number, before, after = match["open"] + match["number"] + match["close"], match["before"], match["after"]
    if before and not units.currency(before):
        return None
    size = 1.0
    if (multiple := _MULTIPLE.fullmatch(after or "")) and (before or units.currency(multiple[2])):
        size, after = _POWERS[multiple[1][0].lower()], multiple[2]
    is_rate = before and after and not units.currency(after)  # such as $120/night
    return Amount(number, f"{before} {after}" if is_rate else after or before, size)


def without_unit(column: np.ndarray, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's bare number, and the factor that brings it to `unit`, or infinity if none does."""
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s"), np.full(len(column), _factor("s", unit))
    if column.dtype != object:
        return column, np.ones(len(column))
    # Most cells are written like the first, and need only lose the same letters.
    example = _AROUND_DIGITS.fullmatch(next((c for c in column if c and isinstance(c, str)), ""))
    is_usual = example and unit != "%" and _bare(example[0], unit) == (example[2], 1.0)
    before, after = map(re.escape, (example[1], example[3]) if example and is_usual else ("", ""))
    usual = re.compile(rf"{before}(\d[\d.,]*){after}").fullmatch

    def bare(cell: Any) -> tuple[Any, float]:
        match = usual(cell) if is_usual and isinstance(cell, str) else None
        return (match[1], 1.0) if match else _bare(cell, unit)

    pairs = cells.each(column.tolist(), bare)
    return np.fromiter((p[0] for p in pairs), object, len(pairs)), np.array([p[1] for p in pairs])


def _bare(cell: Any, unit: str) -> tuple[Any, float]:
    if unit == units.TIME_OF_DAY and (since := moments.time_of_day(cell)) is not None:
        return since.total_seconds(), 1.0
    if (amount := split(cell)) is None:
        # Among percentages, 0.5 is a fraction, but 50 may have lost its sign.
        lost_sign = unit == "%" and isinstance(cell, str) and cells.looks_numeric(cell)
        size = abs(cells.number(cell, ".") or cells.number(cell, ",") or 0) if lost_sign else 0
        return cell, math.inf if size > 1 else 1.0
    if amount.unit == unit == "%":
        return cell, 1.0
    return amount.number, amount.multiple * _factor(amount.unit, unit)


def _factor(unit: str, target: str) -> float:
    return units.factor(unit, "s" if target == units.TIME_OF_DAY else target) or math.inf


def _seconds(text: str) -> float | None:
    """Return a duration that has several parts, as clocks, pandas, ISO 8601 and people write it."""
    if match := _CLOCK.fullmatch(text):
        days, minus, first, second, third, fraction = match.groups()
        whole = int(first) * 60 + int(second)  # two parts are minutes and seconds
        whole = whole if third is None else whole * 60 + int(third)
        seconds = int(days or 0) * 86_400 + whole + float("0" + (fraction or "").replace(",", "."))
        return -seconds if minus else seconds
    if match := _ISO.fullmatch(text.removeprefix("-")):
        parts = [(count, unit) for count, unit in zip(match.groups(), _ISO_UNITS, strict=True) if count]
    elif _PARTS.fullmatch(text.lower()):
        parts = _PART.findall(text.lower())
    else:
        return None
    total = 0.0
    for count, unit in parts:
        if (size := units.factor(unit, "s")) is None:
            return None
        total += float(count.replace(",", ".")) * size
    return -total if text.startswith("-") else total
