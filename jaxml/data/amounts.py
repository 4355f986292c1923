"""A cell as a number with a unit: a price, a weight, a percentage or a duration."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from jaxml.data import cells, units

_LONGEST = 80
_SIGN = re.compile(f"[%{cells.CURRENCY_SIGNS}]")
_AMOUNT = re.compile(
    r"(?P<open>\(?[-+]?)(?P<before>[^\d\s().,+-]{1,4}\.?)? ?"
    r"(?P<number>[-+]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?) ?"
    r"(?P<after>(?:[^\W\d_]|[^\x00-\x7f]|[$/])(?:[^\W\d_]|[^\x00-\x7f]|[$/. ]){0,15}(?:(?<=[mt])[23])?)?"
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
_AROUND_A_NUMBER = re.compile(r"([^\d().,+-]*)-?[\d.,]+([^\d().,+-]*)")


class Amount(NamedTuple):
    value: float  # NaN if missing; a percentage is already divided by 100
    unit: str  # empty for a bare number


def amount(cell: Any, decimal: str) -> Amount | None:
    """Return the cell's value and unit, or None if it is no amount with this decimal mark."""
    if (value := cells.number(cell, decimal)) is not None:
        if not isinstance(cell, str):
            return Amount(value, "s" if isinstance(cell, timedelta | np.timedelta64) else "")
        signs = _SIGN.findall(cells.with_plain_signs(cell))
        return Amount(value, signs[-1] if signs else "")
    if not isinstance(cell, str) or len(cell) > _LONGEST:
        return None
    text = cells.with_plain_signs(cell).strip()
    if (seconds := _seconds(text)) is not None:
        return Amount(seconds, "s")
    match = _AMOUNT.fullmatch(text)
    if not match or (value := cells.number(match["open"] + match["number"] + match["close"], decimal)) is None:
        return None
    return _with_unit(value, match["before"] or "", match["after"] or "")


def in_either_notation(cell: Any) -> Amount | None:
    """Return the amount with a decimal point, or else with a decimal comma."""
    return amount(cell, ".") or amount(cell, ",")


def written_like(example: str, decimal: str) -> tuple[Callable[[str], float | None], Amount] | None:
    """Return a quick parser of the digits of cells that are written as `example` is, and what 1 is in them.

    The parser gives None for any other cell.
    """
    around = _AROUND_A_NUMBER.fullmatch(example) if len(example) <= _LONGEST else None
    if not around or (one := amount(f"{around[1]}1{around[2]}", decimal)) is None or around[1] == "P":
        return None
    group = "," if decimal == "." else "."
    digits = rf"(-?(?:\d{{1,30}}|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{decimal}]\d+)?)"
    matches = re.compile(re.escape(around[1]) + digits + re.escape(around[2]), re.ASCII).fullmatch

    def parse(cell: str) -> float | None:
        return float(match[1].replace(group, "").replace(",", ".")) if (match := matches(cell)) else None

    return parse, one


def _with_unit(value: float, before: str, after: str) -> Amount | None:
    if before and not units.currency(before):
        return None
    if (multiple := _MULTIPLE.fullmatch(after)) and (before or units.currency(multiple[2])):
        value, after = value * _POWERS[multiple[1][0].lower()], multiple[2]
    if before and after and not units.currency(after):  # such as $120/night
        return Amount(value, f"{before} {after}")
    return Amount(value, after or before)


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
