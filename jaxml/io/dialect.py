"""Detects the delimiter of a CSV or TSV file.

CleverCSV and DuckDB are not used: the first takes the commas in long texts for the delimiter, and the
second takes decimal commas for it.
"""

from __future__ import annotations

import csv
import re
from typing import NamedTuple

from jaxml.data import cells
from jaxml.data.schema import Schema
from jaxml.io.header import SAMPLE_ROWS, commonest_width, count_title_rows
from jaxml.io.limits import MAX_COLUMNS
from jaxml.io.lines import Lines
from jaxml.io.options import Options

# Among delimiters that fit equally well the comma comes last, since it also occurs inside numbers.
_DELIMITERS = "\t;|,"
# A sample needs each line's shape, not all of a long text.
_LONG_QUOTE = re.compile(r'"[^"]{1000,}+"')


class Dialect(NamedTuple):
    """A delimiter, and the table that it gives."""

    delimiter: str
    preamble: int  # lines above the table
    sample: list[list[str]]  # the table's first rows


def sniff(lines: Lines, options: Options, like: Schema | None) -> Dialect:
    """Detect the dialect from the first lines. On a live pipe, wait for as few of them as possible."""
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
        text = lines.peek(max(SAMPLE_ROWS, wanted), at_least=wanted)
        for offset, line in enumerate(text, lines.number + 1):
            if len(line) > MAX_COLUMNS and max(map(line.count, _DELIMITERS)) >= MAX_COLUMNS:
                raise lines.error(
                    f"has more than {MAX_COLUMNS:,} columns. Store it as LIBSVM text.", line=offset
                )
        dialect = _best_dialect(text, delimiter, default)
        rows = dialect.sample
        enough = len(rows) > 1 or (rows and sum(map(cells.looks_numeric, rows[0])) * 2 >= len(rows[0]))
        if enough or len(text) < wanted or len(text) >= SAMPLE_ROWS:
            return dialect
        wanted = len(text) + 1


def _names_the_only_feature(line: str, like: Schema) -> bool:
    return [name.casefold() for name in like.columns or ()] == [cells.tidy(line).strip('"').casefold()]


def _best_dialect(text: list[str], delimiter: str | None, default: str) -> Dialect:
    if delimiter:
        return _scored(text, delimiter)[1]
    if _is_plain_tsv(text) and not any(re.search(r"[,;|]\t|\t[,;|]", line) for line in text):
        return _scored(text, "\t")[1]
    fits = [_scored(text, mark) for mark in _DELIMITERS if any(mark in line for line in text)]
    score, dialect = max(fits, key=lambda fit: fit[0], default=((0, 0.0), None))
    if dialect and score[0]:
        return dialect
    spaced = _scored(text, " ")
    return spaced[1] if spaced[0][1] > 0.5 else _scored(text, default)[1]


def _is_plain_tsv(text: list[str]) -> bool:
    """Return whether all lines have the same number of tabs, so that no cell spans lines."""
    counts = [line.strip(" ").count("\t") for line in text if line.strip()]
    return len(counts) > 1 and min(counts) == max(counts) > 0 and not all(line[-1:] in "\t" for line in text)


def _scored(text: list[str], delimiter: str) -> tuple[tuple[int, float], Dialect]:
    """Score a delimiter by how many rows get the same width, and then by the share of numeric cells."""
    rows = _sample_rows(text, delimiter)
    sample = [row for _, row in rows]
    width, count = commonest_width(sample)
    start = count_title_rows(sample)
    table = sample[start:]
    last = table[-1][:100] if table else [""]
    score = (count, sum(map(cells.looks_numeric, last)) / len(last)) if width > 1 else (0, 0.0)
    return score, Dialect(delimiter, rows[start][0] if rows else 0, table)


def _sample_rows(text: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Return the offset and the cells of each row that is not blank."""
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
