"""How a delimited file is laid out: its delimiter, where its table starts and whether it has a header."""

from __future__ import annotations

import collections
import csv
import fnmatch
import re
from typing import NamedTuple

from jaxml.data import cells
from jaxml.data.schema import Schema, positions
from jaxml.errors import Message, Option, quoted
from jaxml.features.text import length_in_words
from jaxml.io.limits import MAX_COLUMNS
from jaxml.io.lines import Lines
from jaxml.io.options import Options
from jaxml.io.roles import expected_names

# Among delimiters that fit equally well the comma comes last, since it also occurs inside numbers.
_DELIMITERS = "\t;|,"
_SAMPLE_LINES = 60
# A sample needs each line's shape, not all of a long text.
_LONG_QUOTE = re.compile(r'"[^"]{1000,}+"')
_LIST = re.compile(r"""\d+(?:\s*[,;|#]\s*\d+)+|\d{1,3}(?: \d{1,3})+|[\[{][\d'"{][^\n]*[]}]|\[\]""")
_BETWEEN_TAGS = re.compile(r"\s*[,;|#<>]\s*")


class Dialect(NamedTuple):
    delimiter: str
    preamble: int  # lines above the table
    sample: list[list[str]]  # the table's first rows


def sniff(lines: Lines, options: Options, like: Schema | None) -> Dialect:
    """Looks at the first lines, and on a pipe waits for no more of them than it must."""
    delimiter, default = options.delimiter, "\t" if options.format == "tsv" else ","
    first = lines.peek(1)
    if first and like and _names_the_only_feature(first[0], like):
        # With one column, marks inside its text separate nothing. A tab is the least likely of them.
        delimiter = delimiter or ("\t" if like.non_numeric else default)
    if first and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t ]*', first[0], re.IGNORECASE)):
        next(lines)
        delimiter = delimiter or declared[1]
    wanted = 1
    while True:
        text = lines.peek(max(_SAMPLE_LINES, wanted), at_least=wanted)
        for offset, line in enumerate(text, lines.number + 1):
            if len(line) > MAX_COLUMNS and max(map(line.count, _DELIMITERS)) >= MAX_COLUMNS:
                raise lines.error(
                    f"has more than {MAX_COLUMNS:,} columns. Store it as LIBSVM text.", line=offset
                )
        dialect = _best(text, delimiter, default)
        rows = dialect.sample
        enough = len(rows) > 1 or (rows and sum(map(cells.looks_numeric, rows[0])) * 2 >= len(rows[0]))
        if enough or len(text) < wanted or len(text) >= _SAMPLE_LINES:
            return dialect
        wanted = len(text) + 1


def _names_the_only_feature(line: str, like: Schema) -> bool:
    return [name.casefold() for name in like.columns or ()] == [cells.tidy(line).strip('"').casefold()]


def _best(text: list[str], delimiter: str | None, default: str) -> Dialect:
    if delimiter:
        return _fit(text, delimiter)[1]
    if _is_plain_tsv(text) and not any(re.search(r"[,;|]\t|\t[,;|]", line) for line in text):
        return _fit(text, "\t")[1]
    fits = [_fit(text, mark) for mark in _DELIMITERS if any(mark in line for line in text)]
    score, dialect = max(fits, key=lambda fit: fit[0], default=((0, 0.0), None))
    if dialect and score[0]:
        return dialect
    spaced = _fit(text, " ")
    return spaced[1] if spaced[0][1] > 0.5 else _fit(text, default)[1]


def _is_plain_tsv(text: list[str]) -> bool:
    """Whether all lines have as many tabs, so that no cell goes on in the next line."""
    counts = [line.strip(" ").count("\t") for line in text if line.strip()]
    return len(counts) > 1 and min(counts) == max(counts) > 0 and not all(line[-1:] in "\t" for line in text)


def _fit(text: list[str], delimiter: str) -> tuple[tuple[int, float], Dialect]:
    """How many rows share a width above 1 and how numeric they are, with the dialect that gives that."""
    rows = _sample_rows(text, delimiter)
    widths = collections.Counter(len(row) for _, row in rows if not row[0].startswith("#"))
    width = max(widths, key=lambda w: (widths[w], w), default=0)
    start = next((i for i, (_, row) in enumerate(rows) if not _is_title(row, width, rows[i + 1 :])), 0)
    table = [row for _, row in rows[start:]]
    last = table[-1][:100] if table else [""]
    score = (widths[width], sum(map(cells.looks_numeric, last)) / len(last)) if width > 1 else (0, 0.0)
    return score, Dialect(delimiter, rows[start][0] if rows else 0, table)


def _sample_rows(text: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    if delimiter == " ":
        return [(i, line.split(None, MAX_COLUMNS)) for i, line in enumerate(text) if line.strip()]
    if not any('"' in line for line in text):
        rows = [(i, line.split(delimiter, MAX_COLUMNS)) for i, line in enumerate(text)]
    elif delimiter == "\t" and _is_plain_tsv(text):
        rows = [(i, [cell.strip('" ') for cell in line.split("\t")]) for i, line in enumerate(text)]
    else:
        short = (_LONG_QUOTE.sub('"..."', line) for line in text)
        reader = csv.reader(short, delimiter=delimiter, skipinitialspace=True)
        rows, line = [], 0
        while line < len(text):
            try:
                rows.append((line, next(reader)))
            except csv.Error:  # a cell too long for the sample; the full reader takes it
                rows.append((line, text[line].split(delimiter, MAX_COLUMNS)))
            line = reader.line_num
    return [(line, row) for line, row in rows if any(map(str.strip, row))]


def _is_title(row: list[str], width: int, below: list[tuple[int, list[str]]]) -> bool:
    """Whether a row is a comment, or text that is much narrower than a header further down."""
    filled = [cell for cell in row if cell.strip()]
    if row[0].startswith("#") and (len(row) != width or len(filled) == 1):
        return True
    if cells.looks_numeric(filled[0]) or len(filled) >= width or (len(row) >= width and len(filled) > 2):
        return False
    table = next((other for _, other in below if sum(map(bool, other)) > len(filled)), None)
    if table is None:
        return False
    return not any(map(cells.looks_numeric, table)) or len(filled) * 2 < width


def has_header(lines: Lines, sample: list[list[str]], options: Options, like: Schema | None) -> bool:
    """Whether the first row holds names. Refuses when it could as well be data."""
    if options.header is not None:
        return options.header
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
        return bool(above_numbers) or not ((like and like.header) or _is_tagged_row(lines, sample, options))
    if not above_numbers:
        return False
    if len(above_numbers) > numbers:
        return True
    raise lines.error(
        f"may be a header or data: it holds numbers, but also {quoted(first[above_numbers[0]])} above "
        "numbers. Pass ",
        Option("header", True),
        ", or correct the cell.",
        line=lines.number + 1,
    )


def _names_a_known_column(words: list[str], options: Options, like: Schema | None) -> bool:
    known, folded = expected_names(options, like), [word.casefold() for word in words]
    patterns = [name for name in expected_names(options, None) if "*" in name]
    return not known.isdisjoint(folded) or any(fnmatch.filter(folded, pattern) for pattern in patterns)


def _numbers_the_labels(first: list[str], options: Options) -> bool:
    """Whether the label columns start with different whole numbers that no row of labels could hold."""
    if not isinstance(options.labels, int) or abs(options.labels) < 2:
        return False
    names = first[: options.labels] if options.labels > 0 else first[options.labels :]
    return all(map(str.isdecimal, names)) and len(set(names)) == len(names) and not set(names) <= {"0", "1"}


def _is_tagged_row(lines: Lines, sample: list[list[str]], options: Options) -> bool:
    """Whether a first row of words has, in a column of tags given by position, a tag of a later row."""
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
        lines.notes.append(
            Message(f"Took the first row as {taken}. Pass ", Option("header", recurs), " if it is not.")
        )
    return recurs


def _holds_numbers(rows: list[list[str]], j: int) -> bool:
    filled = [row[j] for row in rows[:10] if j < len(row) and not cells.is_missing_number(row[j])]
    return bool(filled) and all(cells.looks_numeric(c) or c.strip().lower() in cells.TRUTHS for c in filled)
