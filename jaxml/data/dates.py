"""A column of dates, as datetime64 on the clock of the column's time zone."""

from __future__ import annotations

import contextlib
import re
import zoneinfo
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any

import numpy as np

from jaxml.data import cells, moments
from jaxml.data.schema import Column
from jaxml.errors import InputError, Message, Option, quoted

_NAT, _FIRST_DAY = np.iinfo(np.int64).min, moments.EPOCH.toordinal()
_NO_DATE = re.compile(r"(?i)nat|0000-00-00( 00:00:00)?")
_ALL_ISO = re.compile(
    r"(?:[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?(?:\n|$)|\n)*+", re.ASCII
)
_OF_ANY_ORDER = re.compile(r"(?<![\d./-])(\d\d?([-/]|\. ?)\d\d?\2(?:\d{4}|\d\d))(?!\d)")
_OFFSET = re.compile(r"([-+])([01]\d|2[0-3]):([0-5]\d)")
_IN_WORDS = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}


class Orders:
    """The orders of day, month and year that fit all the cells seen so far."""

    def __init__(self) -> None:
        self._fitting, self._is_dotted = set(moments.ORDERS), False
        self._firsts, self._lasts = set[str](), set[str]()

    def see(self, column: Iterable[Any]) -> None:
        """Rule out orders. A cell that fits none of those left is refused later, when it is converted."""
        if len(self._fitting) == 1:
            return
        text = "\n".join(cell for cell in column if isinstance(cell, str) and not cell[:4].isdecimal())
        for day, mark in dict.fromkeys(_OF_ANY_ORDER.findall(text)):
            if fitting := self._fitting.intersection(moments.readings(day)):
                first, _, last = day.split(mark)
                self._fitting, self._is_dotted = fitting, "." in mark
                self._firsts.add(first)
                self._lasts.add(last)

    @property
    def likely(self) -> set[str]:
        """The orders that fit, less those that nobody would mean."""
        orders = set(self._fitting)
        if self._is_dotted and "dmy" in orders:
            orders -= {"mdy"}
        if self._firsts and len(orders) > 1 and len(self._lasts) <= len(self._firsts):  # years vary least
            orders -= {"ymd"}
        return orders

    @property
    def are_needed(self) -> bool:
        """Whether any cell was written in a way that leaves the order open."""
        return bool(self._firsts)


class DateReader:
    """Converts one column. Its order is `order`, or that of training, or the only one that its cells fit."""

    def __init__(self, column: Column, order: str | None) -> None:
        self._column, self._order = column, order or column.date_order
        self._orders, self._likely = Orders(), {self._order}

    def see(self, column: np.ndarray) -> None:
        """Let cells help to settle the order, before any is converted."""
        if not self._order and column.dtype == object:
            self._orders.see(column.tolist())
            self._likely = self._orders.likely

    def quickly(self, column: np.ndarray) -> np.ndarray | None:
        """Return datetime64[us] if the cells are that already, or all in ISO 8601 with no zone."""
        with contextlib.suppress(TypeError, ValueError):
            if column.dtype.kind == "M" or _ALL_ISO.fullmatch("\n".join(cell or "" for cell in column)):
                return column.astype("M8[us]")
        return None

    def microseconds(self, cell: Any) -> int:
        """Return one cell as the integer of its datetime64[us], which is NaT for a missing value."""
        moment = self._date(cell)
        if moment is None:
            if cells.is_missing_number(cell) or _NO_DATE.fullmatch(cells.as_text(cell).strip()):
                return _NAT
            raise InputError(self._no_date(cells.as_text(cell)))
        if moment.tzinfo is not None and self._column.zone:
            with contextlib.suppress(OverflowError):  # 9999-12-31 often stands for "never"
                moment = moment.astimezone(zone_named(self._column.zone))
        seconds = ((moment.toordinal() - _FIRST_DAY) * 24 + moment.hour) * 3600 + moment.minute * 60
        return (seconds + moment.second) * 1_000_000 + moment.microsecond

    def _date(self, cell: Any) -> datetime | None:
        readings = moments.readings(cell)
        if "" in readings:
            return readings[""]
        if not readings:
            return moments.of_number(cell)
        if (moment := readings.get(self._order)) is not None:
            return moment
        orders = [order for order in readings if order in self._likely]
        if len({readings[order] for order in orders}) == 1:
            return readings[orders[0]]
        text, iso = quoted(cells.as_text(cell)), "Write the dates as in 2024-12-31"
        if not orders:
            first, own = _IN_WORDS[min(self._likely)], next(iter(readings))
            raise InputError(
                f"{text} does not have {first} first, as the column's other dates do. {iso}, or pass ",
                Message(Option("date_order", own), " when reading a file whose dates are all like this one."),
            )
        one, other = orders[:2]
        raise InputError(
            f"{text} may have {_IN_WORDS[one]} or {_IN_WORDS[other]} first, and no other date shows which. ",
            Message(f"{iso}, or pass ", Option("date_order", one), " or ", Option("date_order", other)),
            " when reading them.",
        )

    def _no_date(self, text: str) -> str:
        return Message(
            f"{quoted(text)} is not a date. Write it as in 2024-12-31, pass ",
            Option("missing", text.strip()[:60]),
            " if it stands for a missing value, or pass ",
            Option("categorical", self._column.name),
            " when training to make a category.",
        )


def zone_named(name: str) -> tzinfo:
    """Return the zone for a name such as Europe/Paris or +01:00. Raise InputError if there is none."""
    if match := _OFFSET.fullmatch(name):
        return timezone(timedelta(hours=int(match[2]), minutes=int(match[3])) * int(f"{match[1]}1"))
    try:
        return zoneinfo.ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise InputError(f"the time zone {quoted(name)} is not known here. Install tzdata.") from None


def zone_name(zone: Any) -> str:
    """Return the name under which a tzinfo or a zone's name is saved, or "" if it has none."""
    if isinstance(zone, timezone):
        text = datetime(2000, 1, 1, tzinfo=zone).strftime("%z")
        return f"{text[:3]}:{text[3:5]}"
    name = "+00:00" if str(zone) == "UTC" else str(zone or "")
    with contextlib.suppress(InputError):
        zone_named(name)
        return name
    return ""
