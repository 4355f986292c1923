"""A cell as a date or a time of day.

python-dateutil is not used: it takes missing parts from today's date, and swaps day and month cell by cell.
"""

from __future__ import annotations

import contextlib
import functools
import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any

from jaxml.data import cells

ORDERS = ("dmy", "mdy", "ymd")
EPOCH = datetime(1970, 1, 1)

_LONGEST = 80
_FIRST_SHORT_YEAR = 1950
# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari",
    "february februar fevrier febrero febbraio fevereiro februari",
    "march marz mars marzo marco maart mrz mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
    if name[:length] != "jui"
}
_FILLER = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|at|of|de)\b|(?<=\d)(?:st|nd|rd|th|er)\b"
)
_HOURS_AHEAD = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_HOURS_AHEAD |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?)(?::([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?|(?= ?[aApP]\.?[mM]\b))"
    rf"(?: ?([aApP])\.?[mM]\b\.?)?(?: ?({'|'.join(_HOURS_AHEAD)})\b)?"
    r"(?: ?([-+])([01]?\d):?([0-5]\d)?(?: UTC)?)?(?: ?[\[(][\w /+-]+[])])?",
    re.ASCII,
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:|$)|\d{8}T\d{4}")
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-/]|[.\u5e74\ub144] ?)(\d\d?)(?:[-/]|[.\u6708\uc6d4] ?)(\d\d?)[.\u65e5\uc77c]?"
)
_ANY_ORDER = re.compile(r"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)\.?")
_ONLY_MONTH = re.compile(r"((?:19|20)\d\d)[-/](\d\d)|(\d\d?)/((?:19|20)\d\d)")
_NAMED_MONTH = re.compile(r"(\d*)[-/., ]*([a-z]+)[-/., ]*(\d+)(?:[-/., ]+(\d+))?")
# A number in a column of dates is told apart by its size: (from, below, its value in 1970, units in a day).
_COUNTS = [
    (10_000, 80_000, 25_569, 1),
    *((10 ** (8 + k), 10 ** (10 + k), 0, 86_400 * 10**k) for k in (0, 3, 6, 9)),
]


def readings(cell: Any) -> dict[str, datetime]:
    """Return what a typed or written date means in each order of day, month and year that fits it.

    The only key is "" if the order is in no doubt, and there is none if the cell is not a date.
    """
    if isinstance(cell, date):
        return {"": cell if isinstance(cell, datetime) else datetime.combine(cell, time())}
    text = cells.as_text(cell).strip()
    if _ISO.match(text):
        try:
            return {"": datetime.fromisoformat(text)}
        except ValueError:
            pass
    if len(text) > _LONGEST:
        return {}
    text = cells.with_plain_signs(text)
    if not (clock := _CLOCK.search(text)):
        return dict(_days(text))
    since, zone = _since_midnight(clock), _zone(clock)
    if since is None or since.days:
        return {}
    days = _days(text[: clock.start()].removesuffix("T") + text[clock.end() :])
    return {order: day + since if zone is None else (day + since).replace(tzinfo=zone) for order, day in days}


def time_of_day(cell: Any) -> timedelta | None:
    """Return a cell such as 14:30 or 2:30 PM as the time since midnight. The hours may pass 24."""
    if isinstance(cell, timedelta):
        return None
    clock = _CLOCK.fullmatch(cells.with_plain_signs(cells.as_text(cell)).strip())
    return None if clock is None else _since_midnight(clock)


def of_number(cell: Any) -> datetime | None:
    """Return the date that a number stands for: a year, 20240131, Excel's count of days or Unix time."""
    value = cells.number(cell, ".") or cells.number(cell, ",") or 0
    if 1000 <= value < 3000 and value == int(value):
        return datetime(int(value), 1, 1)
    if 10**7 <= value < 3 * 10**7 and value == int(value):
        return _day(int(value) // 10_000, int(value) // 100 % 100, int(value) % 100)
    for low, high, start, in_a_day in _COUNTS:
        if low <= value < high:
            moment = EPOCH + timedelta(milliseconds=round((value - start) / in_a_day * 86_400_000))
            return moment if start else moment.replace(tzinfo=UTC)
    return None


def _since_midnight(clock: re.Match[str]) -> timedelta | None:
    hours, minutes, seconds, fraction, half = clock.groups()[:5]
    hour = int(hours)
    if half:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (half in "pP")
    whole = hour * 3600 + int(minutes or 0) * 60 + int(seconds or 0)
    return timedelta(0, whole, int(fraction.ljust(6, "0")[:6]) if fraction else 0)


def _zone(clock: re.Match[str]) -> timezone | None:
    name, sign, hours, minutes = clock.groups()[5:]
    if sign:
        return timezone(timedelta(hours=int(hours), minutes=int(minutes or 0)) * (-1 if sign == "-" else 1))
    return timezone(timedelta(hours=_HOURS_AHEAD[name])) if name else None


@functools.lru_cache(maxsize=2**15)
def _days(text: str) -> tuple[tuple[str, datetime], ...]:
    """Return the readings of a date that has no time of day."""
    text = " ".join(_FILLER.sub("", text.lower()).split()).strip(" ,:").lstrip(". ")
    found: dict[str, datetime | None] = {}
    if match := _YEAR_FIRST.fullmatch(text):
        found[""] = _day(*map(int, match.groups()))
    elif match := _ANY_ORDER.fullmatch(text):
        first, mark, second, last = match.groups()
        is_padded = len(first) == len(second) == 2
        if is_padded or len(last) == 4 or mark != ".":  # 1.2.10 is a version
            found["dmy"] = _day(_year(last), int(second), int(first))
            found["mdy"] = _day(_year(last), int(first), int(second))
        if is_padded and len(last) == 2:
            found["ymd"] = _day(_year(first), int(second), int(last))
    elif match := _ONLY_MONTH.fullmatch(text):
        found[""] = _day(int(match[1] or match[4]), int(match[2] or match[3]), 1)
    else:
        found[""] = _with_named_month(text)
    return tuple((order, day) for order, day in found.items() if day)


def _with_named_month(text: str) -> datetime | None:
    plain = "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    if not (match := _NAMED_MONTH.fullmatch(plain)) or not (month := _MONTHS.get(match[2])):
        return None
    numbers = [number for number in (match[1], match[3], match[4]) if number]
    if len(numbers) == 1:
        return _day(int(numbers[0]), month, 1) if len(numbers[0]) == 4 else None
    day, year, *more = numbers[::-1] if len(numbers[0]) == 4 else numbers
    return None if more or len(year) not in (2, 4) else _day(_year(year), month, int(day))


def _year(digits: str) -> int:
    return int(digits) if len(digits) == 4 else _FIRST_SHORT_YEAR + (int(digits) - _FIRST_SHORT_YEAR) % 100


def _day(year: int, month: int, day: int) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        return datetime(year, month, day)
    return None
