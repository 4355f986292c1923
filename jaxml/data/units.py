"""Currencies and units of measure, and the factors between those that measure the same thing."""

from __future__ import annotations

_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW "
    "MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
_SIGNS = (
    "$=USD US$=USD A$=AUD AU$=AUD C$=CAD CA$=CAD HK$=HKD NZ$=NZD S$=SGD R$=BRL \u20ac=EUR \u00a3=GBP "
    "\u00a5=JPY \u5186=JPY \u5143=CNY RMB=CNY \u20b9=INR Rs=INR \u20a9=KRW \u20bd=RUB \u20ba=TRY \u20aa=ILS "
    "\u0e3f=THB \u20ab=VND \u20b1=PHP \u20a6=NGN z\u0142=PLN K\u010d=CZK Fr=CHF kr=kr "
    "dollar=USD dollars=USD euro=EUR euros=EUR"
)
_CURRENCIES = {code.lower(): code for code in _CODES.split()}
_CURRENCIES |= {sign.lower(): code for sign, code in (pair.split("=") for pair in _SIGNS.split())}

# The unit of a column of clock times, whose values are seconds since midnight; and that of 950 beside 1.2k.
TIME_OF_DAY, _ONES = "time of day", "ones"
_DAY = 86_400
# For each quantity, the spellings of each unit and its size.
_SIZES: dict[str, dict[str, float]] = {
    "time": {
        "ns nanosecond": 1e-9,
        "us \u00b5s \u03bcs microsecond": 1e-6,
        "ms millisecond": 1e-3,
        "s sec second": 1,
        "min minute": 60,
        "h hr hour": 3600,
        "d day": _DAY,
        "w wk week": 7 * _DAY,
        "mo month": 30.4375 * _DAY,
        "y yr year": 365.25 * _DAY,
    },
    "mass": {
        "mcg \u00b5g \u03bcg": 1e-6,
        "mg milligram": 1e-3,
        "g gram": 1,
        "kg kilo kilogram": 1e3,
        "t tonne": 1e6,
        "oz ounce": 28.349523125,
        "lb pound": 453.59237,
    },
    "length": {
        "mm millimetre millimeter": 1e-3,
        "cm centimetre centimeter": 1e-2,
        "m metre meter": 1,
        "km kilometre kilometer": 1e3,
        "in inch inches": 0.0254,
        "ft foot feet": 0.3048,
        "yd yard": 0.9144,
        "mi mile": 1609.344,
    },
    "area": {"m2 m\u00b2 sqm": 1, "ft2 ft\u00b2 sqft": 0.09290304, "ha": 1e4, "km2 km\u00b2": 1e6},
    "volume": {"ml cc": 1e-3, "cl": 1e-2, "dl": 0.1, "l L litre liter": 1, "m3 m\u00b3": 1e3},
    "speed": {"m/s": 1, "km/h kmh kph": 1 / 3.6, "mph": 0.44704},
    "data": {"byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
    | {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40},
    "frequency": {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "power": {"W watt": 1, "kw": 1e3},
    "energy": {"wh": 1, "kwh": 1e3},
    "Celsius": {"\u00b0c": 1},
    "Fahrenheit": {"\u00b0f": 1},
    "share": {"%": 1},
    "count": {_ONES: 1, "k K thousand": 1e3, "M mn million": 1e6, "B bn billion": 1e9},
}
_UNITS = {
    spelling: (quantity, size)
    for quantity, sizes in _SIZES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}


def currency(unit: str) -> str | None:
    """Return the code of a currency, however it is written, or None for anything else."""
    return _CURRENCIES.get(unit.lower().removesuffix("."))


def is_known(unit: str) -> bool:
    return currency(unit) is not None or _spelling(unit) in _UNITS


def is_time(unit: str) -> bool:
    return _measure(unit)[0] == "time"


def factor(unit: str, target: str) -> float | None:
    """Return how many of `target` one `unit` is, or None if that is not fixed or not known."""
    if unit == "m" and is_time(target):
        unit = "min"
    (quantity, size), (wanted, target_size) = _measure(unit), _measure(target)
    return size / target_size if quantity == wanted else None


def base(unit: str) -> str:
    """Return the unit for a column that mostly has this one."""
    return _ONES if _measure(unit)[0] == "count" else unit


def describe(unit: str) -> str:
    """Say in a few words what a column of numbers in this unit holds."""
    if is_time(unit):
        return f"duration in {'seconds' if unit == 's' else unit}"
    return {"%": "percentage", TIME_OF_DAY: TIME_OF_DAY, _ONES: "number"}.get(unit, f"amount in {unit}")


def _spelling(unit: str) -> str:
    """Ignore plurals, and case except in a lone letter: 5G is no mass."""
    word = unit if len(unit) == 1 else unit.lower().replace(" ", "").replace(".", "")
    return word if word in _UNITS or len(word) < 3 else word.removesuffix("s")


def _measure(unit: str) -> tuple[str, float]:
    """Return what a unit measures, and its size. An unknown one, such as "rooms", equals only itself."""
    if code := currency(unit):
        return code, 1
    return _UNITS.get(spelling := _spelling(unit), (f"unknown {spelling}", 1))
