"""Finds the title rows and the header among the first rows of a delimited file or a sheet."""

from __future__ import annotations

import collections
import fnmatch
import re

from jaxml.data import cells
from jaxml.data.schema import Schema, positions
from jaxml.errors import InputError, Message, Option, quoted, several
from jaxml.features.text import length_in_words
from jaxml.io.options import Options
from jaxml.io.parsed import Found
from jaxml.io.roles import expected_names

SAMPLE_ROWS = 60
_LIST = re.compile(r"""\d+(?:\s*[,;|#]\s*\d+)+|\d{1,3}(?: \d{1,3})+|[\[{][\d'"{][^\n]*[]}]|\[\]""")
_BETWEEN_TAGS = re.compile(r"\s*[,;|#<>]\s*")


def commonest_width(sample: list[list[str]]) -> tuple[int, int]:
    """Return the most frequent number of cells in a row, and how many rows have it."""
    counts = collections.Counter(len(row) for row in sample if not row[0].startswith("#"))
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width]


def count_title_rows(sample: list[list[str]]) -> int:
    """Return how many rows are above the table. `sample` has no blank rows."""
    width, _ = commonest_width(sample)
    return next((i for i, row in enumerate(sample) if not _is_title(row, width, sample[i + 1 :])), 0)


def _is_title(row: list[str], width: int, below: list[list[str]]) -> bool:
    """Return whether a row is a comment, or text that is much narrower than a header further down."""
    filled = [cell for cell in row if cell.strip()]
    if row[0].startswith("#") and (len(row) != width or len(filled) == 1):
        return True
    if cells.looks_numeric(filled[0]) or len(filled) >= width or (len(row) >= width and len(filled) > 2):
        return False
    table = next((other for other in below if sum(map(bool, other)) > len(filled)), None)
    if table is None:
        return False
    return not any(map(cells.looks_numeric, table)) or len(filled) * 2 < width


def has_header(
    sample: list[list[str]], line: int, found: Found, options: Options, like: Schema | None
) -> bool:
    """Return whether the sample's first row, which is on `line`, holds names. Raise if that is ambiguous."""
    if options.header is not None:
        return options.header
    named = _looks_like_header(sample, line, found, options, like)
    if not named and like and like.named and like.header and not any(map(cells.looks_numeric, sample[0])):
        # A row of words may also be a header whose names have all changed since training.
        found.notes.append(
            f"Took the first row, {several(sample[0])}, as data, since it names no column of the training "
            "file. If it is a header, give the columns their names from training."
        )
    return named


def _looks_like_header(
    sample: list[list[str]], line: int, found: Found, options: Options, like: Schema | None
) -> bool:
    first = [cells.tidy(cell) for cell in sample[0]]
    words = [j for j, cell in enumerate(first) if cells.number(cell, ".") is cells.number(cell, ",") is None]
    if _names_a_known_column([first[j] for j in words], options, like):
        return True
    if len(first) > 2 and tuple(first) == positions(len(first)):  # as pandas writes unnamed columns
        return like is None or like.header[: len(first)] == tuple(first)
    lists = {j for j, cell in enumerate(first) if _LIST.fullmatch(cell)}
    above_numbers = [j for j in words if _holds_numbers(sample[1:], j)]
    if not words or (lists and lists.issuperset(above_numbers)):
        return False
    if _numbers_the_labels(first, options):
        return True
    numbers = sum(map(cells.looks_numeric, first))
    if not numbers:
        return bool(above_numbers) or not ((like and like.header) or _is_tagged_row(sample, found, options))
    if not above_numbers:
        return False
    if len(above_numbers) > numbers:
        return True
    raise InputError(
        f"may be a header or data: it holds numbers, but also {quoted(first[above_numbers[0]])} above "
        "numbers. Pass ",
        Option("header", True),
        ", or correct the cell.",
        file=found.file,
        row=line,
    )


def _names_a_known_column(words: list[str], options: Options, like: Schema | None) -> bool:
    known, folded = expected_names(options, like), [word.casefold() for word in words]
    patterns = [name for name in expected_names(options, None) if "*" in name]
    return not known.isdisjoint(folded) or any(fnmatch.filter(folded, pattern) for pattern in patterns)


def _numbers_the_labels(first: list[str], options: Options) -> bool:
    """Return whether the label columns start with distinct integers that cannot be label values."""
    if not isinstance(options.labels, int) or abs(options.labels) < 2:
        return False
    names = first[: options.labels] if options.labels > 0 else first[options.labels :]
    return all(map(str.isdecimal, names)) and len(set(names)) == len(names) and not set(names) <= {"0", "1"}


def _is_tagged_row(sample: list[list[str]], found: Found, options: Options) -> bool:
    """Return whether the tag column is given by position, and a tag in its first row occurs again."""
    given = options.tags or (options.labels[0] if isinstance(options.labels, tuple) else "")
    first, j = sample[0], {1: 0, -1: -1}.get(options.labels) if isinstance(options.labels, int) else None
    j = int(given) - 1 if given.isdecimal() and len(given) < 10 and int(given) <= len(first) else j
    if j is None:
        return False
    later = (row[j] for row in sample[1:] if len(row) == len(first) and row != first)
    tags = set(_BETWEEN_TAGS.split(first[j].strip())) - {""}
    recurs = any(tags.intersection(_BETWEEN_TAGS.split(cell.strip())) for cell in later)
    if recurs or len(tags) > 1 or any(length_in_words(cell) >= 3 for cell in first):
        taken = "data" if recurs else "a header"
        found.notes.append(
            Message(f"Took the first row as {taken}. Pass ", Option("header", recurs), " if it is not.")
        )
    return recurs


def _holds_numbers(rows: list[list[str]], j: int) -> bool:
    filled = [row[j] for row in rows[:10] if j < len(row) and not cells.is_missing_number(row[j])]
    return bool(filled) and all(cells.looks_numeric(c) or c.strip().lower() in cells.TRUTHS for c in filled)
