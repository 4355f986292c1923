"""The readers' options, checked once."""

from __future__ import annotations

import codecs
import numbers
import os
from dataclasses import dataclass, fields, replace
from typing import Any

from jaxml.data.cells import tidy
from jaxml.data.checks import as_count
from jaxml.data.moments import ORDERS
from jaxml.errors import InputError, Message, Option
from jaxml.io.limits import MAX_FEATURES

FORMATS = (
    "csv",
    "tsv",
    "arff",
    "libsvm",
    "npz",
    "mat",
    "jsonl",
    "json",
    "parquet",
    "feather",
    "xlsx",
    "fasttext",
)
_CHOICES: dict[str, tuple[Any, ...]] = {
    "format": FORMATS,
    "split": ("train", "test"),
    "header": (True, False),
    "decimal": (".", ","),
    "date_order": ORDERS,
    "index_base": (0, 1),
}
COLUMN_OPTIONS = ("ids", "ignore", "numeric", "categorical", "text", "dates")
TABLE_OPTIONS = (*COLUMN_OPTIONS, "tag_separator", "missing", "date_order")


@dataclass(frozen=True)
class Options:
    """The options of `read`. None and () mean that the file decides."""

    labels: tuple[str, ...] | int | bool | None = None
    tags: str | None = None
    ids: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    format: str | None = None
    split: str | None = None
    sheet: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    tag_separator: str | None = None
    encoding: str | None = None
    index_base: int | None = None
    n_features: int | None = None

    @classmethod
    def checked(cls, **given: Any) -> Options:
        known = [field.name for field in fields(cls)]
        if unknown := sorted(given.keys() - set(known)):
            raise TypeError(f"There is no option {unknown[0]!r}. The options are {', '.join(known)}.")
        values = {name: _checked(name, value) for name, value in given.items() if value is not None}
        if values.get("labels") and "tags" in values:
            raise InputError("Pass either ", Option("labels"), " or ", Option("tags"), ", not both.")
        return cls(**values)

    def with_groups(self, column: str) -> Options:
        """Return the options with the column of groups as an id, so that it is no feature."""
        ignored = tuple(name for name in self.ignore if name != column)
        return replace(self, ids=(*self.ids, column), ignore=ignored)

    def check_only(self, applying: tuple[str, ...], kind: str, file: str) -> None:
        """Raise if an option is set that does not apply to this kind of input."""
        for name, value in vars(self).items():
            if name not in ("labels", "tags", *applying) and value not in (None, ()):
                other = Message(", or pass ", Option("format")) if "format" in applying else ""
                raise InputError(
                    Option(name), f" means nothing in {kind}. Leave it out", other, ".", file=file
                )


def _checked(name: str, value: Any) -> Any:
    if name == "labels":
        return _labels(value)
    if name in COLUMN_OPTIONS:
        return _names(name, value)
    if name == "missing":
        words = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
        if not all(isinstance(word, str | numbers.Real) for word in words):
            raise InputError(Option(name), f" is {value!r}. Pass a word or a list of words.")
        return tuple(sorted({tidy(str(word)).lower().removesuffix(".0") for word in words}))
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            choices = ", ".join(map(repr, _CHOICES[name]))
            raise InputError(Option(name), f" is {value!r}. Pass one of {choices}.")
        return _CHOICES[name][_CHOICES[name].index(value)]
    if name == "n_features":
        if as_count(value, name, at_least=1) > MAX_FEATURES:
            raise InputError(Option(name), f" is {value:,}. Pass at most {MAX_FEATURES:,}.")
        return int(value)
    if not isinstance(value, str) or not value:
        raise InputError(Option(name), f" is {value!r}. Pass some text.")
    return {"delimiter": _delimiter, "encoding": _encoding}.get(name, str)(value)


def _labels(value: Any) -> tuple[str, ...] | int | bool | None:
    if value is False:
        return False
    if isinstance(value, numbers.Integral):
        if value is True or value == 0:
            raise InputError(
                Option("labels"),
                f" is {value}. Pass names, a count such as ",
                Option("labels", -6),
                " for the last 6 columns, or ",
                Option("labels", False),
                " for a file without labels.",
            )
        return int(value)
    return _names("labels", value) or None


def _names(name: str, value: Any) -> tuple[str, ...]:
    single = isinstance(value, str | os.PathLike) or not hasattr(value, "__iter__")
    items = [value] if single else list(value)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError(
            Option(name),
            f" is {value!r}. Pass a column's name, a pattern or a list of them; the third column is "
            'also "3".',
        )
    return tuple(os.fspath(item) for item in items)


def _delimiter(value: str) -> str:
    value = {"\\t": "\t", "tab": "\t", "space": " "}.get(value, value)
    if len(value) != 1 or value in '"\r\n':
        raise InputError(Option("delimiter"), f" is {value!r}. Pass the one character between cells.")
    return value


def _encoding(value: str) -> str:
    try:
        "a".encode(value)
        return codecs.lookup(value).name
    except (LookupError, ValueError):
        raise InputError(Option("encoding"), f" is {value!r}. Pass a name such as utf-8 or cp1252.") from None
