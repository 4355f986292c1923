"""The tags in one cell, as people type them and as other tools export them."""

from __future__ import annotations

import ast
import csv
import itertools
import json
import re
from dataclasses import dataclass
from typing import Any

from jaxml.data import cells
from jaxml.errors import InputError, Option, quoted


@dataclass(frozen=True)
class Either:
    """A cell that is one tag if the file has such a tag, and else means `otherwise`."""

    tag: str
    otherwise: tuple[str, ...] | None


@dataclass(frozen=True)
class Marked:
    """A cell such as {"a": true, "b": false}, which says of each label whether it applies."""

    positive: tuple[str, ...]
    negative: tuple[str, ...]


Tags = tuple[str, ...] | Either | Marked | None  # None when a row's labels are not known

_BRACKETS = {"[": "]", "{": "}", "(": ")"}
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# What NumPy, Python, R and SQL write around a list.
_WRAPPED = re.compile(
    r"(?s)(?:array|frozenset|set|list|c)\(((?:(?:[\[{\"'\d]|NA\b).*?)?)(?:,\s*dtype=[^()]*)?\)|ARRAY(\[.*\])|character\(0\)"
)
_TYPED = re.compile(rf"np\.(?:str_|u?int\d+|float\d+)\(({_STRING}|-?[\d.]+)\)")
_BEFORE_NEXT_STRING = re.compile(rf"""({_STRING})(\s*+(?=['"]))?""")  # NumPy writes no commas
_CODE = re.compile(r"""[\[({]\s*(?:['"]|[\[{(]\s*['"])""")
_NUMBERS = re.compile(r"[-+0-9.\s]+|(?:\s*(?:True|False)\b)+")
_BULLET = re.compile(r"^\s*[-*\u2022] ")
_NULL = re.compile(rf"({_STRING})|\b(?:nan|NA|NULL|null)\b")
_NULL_ITEMS = ("nan", "NULL")  # in a list without quotes, where NA or null may well be a tag
_QUOTED = re.compile(r"""\s*(?:'[^']+'|"[^"]+")\s*""")
# An escape that Python knows, or else a lone backslash, of which it would warn.
_ESCAPE = re.compile(r"""(\\[\n\\'"abfnrtv0-3xNuU])|\\""")
_ENCLOSED = re.compile(r'\([^()|\n]*\)|\[[^][|\n]*\]|(?<![^\s|;,])"[^"|\n]+"(?![^\s|;,])')
# Each finds the tags of a cell that could also be one tag.
_RUN_TOGETHER = [
    (re.compile(r"(?:<[^<>]++>\s*+)++"), re.compile(r"[<>]")),
    (re.compile(r"(?:\[[^][]++\]\s*+){2,}+"), re.compile(r"[][]")),
    (re.compile(r"(?:\{[^{}]++\}\s*+){2,}+"), re.compile(r"[{}]")),
    (re.compile(r"(?:\([^()]++\)\s*+){2,}+"), re.compile(r"[()]")),
    (re.compile(r"__label__.*"), re.compile(r"__label__")),
    (re.compile(r"#.*"), re.compile(r"#(?=\w)")),
    (re.compile(r".*"), re.compile(r"[\t\u3001\uff0c\uff1b\uff5c\u060c\u061b\u2022]|(?<! )#(?=\w)")),
    (re.compile(r".*"), _BULLET),
]
_NAME_KEYS = ("name", "label", "tag", "tag_name", "title", "text", "value", "slug")
_LIST_KEYS = ("choices", "labels", "tags", "categories", "classes", "value", "result")
_DEEPEST = 10  # lists and objects inside each other
_LONGEST_LIST = 1_000_000  # characters; Python's parser takes a few hundred times that in memory


def parsed(cell: Any, separator: str | None) -> Tags:
    """Return a cell's tags. Raise InputError if it could be read in two ways, or in none."""
    if isinstance(cell, cells.CONTAINERS):
        return _marked(value := _builtin(cell)) or _distinct(_names(value, cell))
    text = cells.tidy(cells.as_text(cell))
    if text.startswith(('{"', "{'")) and (marked := _marked(_literal(text))):
        return marked
    if text and text.lower() in cells.MISSING:
        return Either(text, None)
    for whole, between in () if separator or any(mark in text for mark in "|;,\n") else _RUN_TOGETHER:
        if whole.fullmatch(text) and between.search(text) and not _is_code(text):
            return Either(text, _distinct(between.split(text)))
    items = _listed(text, separator)
    return _distinct(_separated(text, separator) if items is None else items)


def joined(row: tuple[Tags, ...]) -> Tags:
    """Return the tags of a row's several cells. A missing value beside a tag is only an unused column."""
    names = [name for cell in row for name in certain(cell)]
    return None if not names and any(isinstance(cell, Either) for cell in row) else _distinct(names)


def certain(cell: Tags) -> tuple[str, ...]:
    """Return a cell's tags where no other cell can tell how to read it."""
    if isinstance(cell, Either):
        return () if cell.otherwise is None else (cell.tag,)
    return cell.positive if isinstance(cell, Marked) else cell or ()


def indicators(cell: Any) -> tuple[float, ...] | None:
    """Return the values of a cell such as [1, 0, 1], or None for any other cell."""
    if isinstance(cell, str):
        text = cell.strip()
        items = text[1:-1] if text and _BRACKETS.get(text[0]) == text[-1] else text
        values = tuple(map(cells.indicator, re.split(r"[\s,;|]+", _TYPED.sub(r"\1", items).strip(" ,"))))
    elif isinstance(cell, cells.LISTS):  # in which "yes" and "no" are tags
        values = tuple(
            cells.indicator(item) if isinstance(item, cells.NUMBERS) or cells.looks_numeric(item) else None
            for item in cells.builtin(cell)
        )
    else:
        return None
    return values if len(values) > 1 and set(values) <= {0, 1} else None  # type: ignore[return-value]


def is_list_of_strings(cell: Any) -> bool:
    """Return whether the cell is a list of strings, typed or quoted, so that each tag's end is clear."""
    if isinstance(cell, str):
        return cell.startswith(('["', "['"))
    return isinstance(cell, cells.LISTS) and isinstance(next(iter(cell), None), str)


def _builtin(value: Any, depth: int = 0) -> Any:
    """Convert nested lists and dicts to JSON's types, down to the depth at which tags are looked for."""
    value = cells.builtin(value)
    if isinstance(value, list) and depth < 2 * _DEEPEST:
        return [_builtin(item, depth + 1) for item in value]
    if isinstance(value, dict) and depth < 2 * _DEEPEST:
        return {key: _builtin(item, depth + 1) for key, item in value.items()}
    return value


def _marked(value: Any) -> Marked | None:
    value = value[0] if isinstance(value, tuple) and len(value) == 1 else value  # as `_literal` wraps it
    if not isinstance(value, dict) or not _is_marks(value):
        return None
    return Marked(*(_distinct([str(k) for k, v in value.items() if v == mark]) for mark in (1, 0)))


def _is_marks(entry: dict[Any, Any]) -> bool:
    is_numbered = len(entry) == 1 and type(entry.get("label")) is int
    return all(value in (0, 1, None) for value in entry.values()) and "id" not in entry and not is_numbered


def _distinct(items: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(cells.tidy, items))))


def _separated(text: str, separator: str | None) -> list[str]:
    if not separator and text.startswith(";#"):  # as SharePoint writes
        separator = ";#"
    # A separator inside brackets or quotes, as in "Fees (bank, card)", is part of a tag.
    masked = _ENCLOSED.sub(lambda inside: "_" * len(inside[0]), text)
    masked = text if set(masked) == {"_"} and text[0] != '"' else masked
    used = [separator] if separator else [mark for mark in "|;,\n" if mark in masked]
    if len(used) > 1:
        raise InputError(
            f"{quoted(text)} has both {quoted(used[0])} and {quoted(used[1])}. Say which one "
            "separates tags, as in ",
            Option("tag_separator", used[0]),
            ".",
        )
    cuts = [match.span() for match in re.finditer(re.escape(used[0]), masked)] if used else []
    parts = [text[start:end] for (_, start), (end, _) in itertools.pairwise([(0, 0), *cuts, (len(text), 0)])]
    if all(map(_QUOTED.fullmatch, parts)):
        return [part.strip()[1:-1] for part in parts]
    parts = [part.strip()[1:-1] if re.fullmatch(r'\s*"[^"]+"\s*', part) else part for part in parts]
    return [_BULLET.sub("", part) for part in parts] if "\n" in text else parts


def _is_code(text: str) -> bool:
    return bool(_CODE.match(text)) or (text[:1] == "[" and "]" not in text[1:-1] and text[-1:] == "]")


def _listed(text: str, separator: str | None) -> list[str] | None:
    """Return the items of a Python, JSON, NumPy, R or SQL list, or None for other text."""
    if wrapped := _WRAPPED.fullmatch(text):
        inner = wrapped[1] or wrapped[2] or ""
        text = inner if inner[:1] in _BRACKETS else f"[{inner}]"
    if "'" in text or '"' in text or text.startswith("[["):
        if (text[0] in _BRACKETS or text[0] == text[-1] in "'\"") and (value := _literal(text)) is not None:
            return _names(value, text)
        closed = text[-1] == _BRACKETS.get(text[0]) or (text[0] == "(" and ")" in text)
        if _CODE.match(text) and (not closed or re.search(r"""['"]\s*:""", text)):
            raise InputError(
                f"{quoted(text)} starts like a list of tags, but is cut short or damaged. Correct it."
            )
    if len(text) < 2 or _BRACKETS.get(text[0]) != text[-1]:
        return None
    inner = _TYPED.sub(r"\1", text[1:-1].strip())
    if -1 < inner.find(text[-1]) < inner.find(text[0]):
        return None  # as in [a]|[b], where the brackets belong to the tags
    if _NUMBERS.fullmatch(inner):
        return [item.removesuffix(".") for item in inner.split()]
    if "," not in inner and '"' not in inner:
        return [] if inner in _NULL_ITEMS else _separated(inner, separator)
    line, quote = " ".join(inner.splitlines()), '"' if '"' in inner or inner.count("'") < 2 else "'"
    try:
        items = next(
            csv.reader(
                [line], quotechar=quote, skipinitialspace=True, escapechar="\\" if quote in line else None
            )
        )
    except csv.Error as error:
        raise InputError(f"{quoted(text)} is no list of tags ({error}). Correct it.") from None
    return [item for item in items if item not in _NULL_ITEMS]


def _literal(text: str) -> Any:
    if len(text) > _LONGEST_LIST:
        raise InputError(f"is a list of more than {_LONGEST_LIST:,} characters. Check the column.")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        code = _NULL.sub(lambda m: m[1] or "None", _TYPED.sub(r"\1", text))
        code = _BEFORE_NEXT_STRING.sub(lambda m: m[1] + ("" if m[2] is None else ","), code)
    try:
        return ast.literal_eval(f"({_ESCAPE.sub(lambda m: m[1] or 2 * m[0], code)},)")
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _names(value: Any, cell: Any, depth: int = 0) -> list[str]:
    """Return the tags in a list, an object or a single value. `cell` is for the error message."""
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if isinstance(value, str):
        return [value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")]
    if value is None or isinstance(value, int | float):
        return [] if value is None or value != value else [str(value)]
    inner = _inside(value) if isinstance(value, dict) else value
    if isinstance(inner, list | tuple | set) and depth < _DEEPEST:
        items = sorted(inner, key=str) if isinstance(inner, set) else list(map(_without_span, inner))
        if not any(isinstance(item, list | tuple) and len(item) > 1 for item in items) or len(items) == 1:
            return [name for item in items for name in _names(item, cell, depth + 1)]
    raise InputError(
        f"it is unclear which parts of {quoted(cells.as_text(cell))} are tags. "
        'Write a list of names, or give each entry a "name".'
    )


def _without_span(item: Any) -> Any:
    """Return the tag of an annotation tool's [start, end, tag], and any other item as it is."""
    return item[2] if isinstance(item, list | tuple) and [*map(type, item)] == [int, int, str] else item


def _inside(entry: dict[Any, Any]) -> list[Any] | None:
    """Return the part of an object that holds its tags."""
    if _is_marks(entry):
        return [key for key, value in entry.items() if value]
    known = {str(key).lower(): value for key, value in entry.items()}
    lists = [known[key] for key in _LIST_KEYS if isinstance(known.get(key), list | dict)]
    names = [known[key] for key in _NAME_KEYS if isinstance(known.get(key), str)]
    if type(known.get("label")) is int:  # beside which a "text" is what was labelled, and no tag
        names = [known[key] for key in ("name", "label") if key in known]
    only = [value for value in entry.values() if len(entry) == 1 and isinstance(value, list | dict | str)]
    return (lists or names or only)[:1] or None
