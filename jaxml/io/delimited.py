"""Reads CSV and TSV.

The standard library splits quoted rows. pandas' reader is not used: it waits for a full buffer on a
pipe, pads short rows in silence and does not say on which line a cell was.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator

from jaxml.data.schema import Schema
from jaxml.errors import InputError, Option, counted
from jaxml.io.dialect import sniff
from jaxml.io.header import has_header
from jaxml.io.layout import Layout, Record, rejecting_totals
from jaxml.io.limits import MAX_COLUMNS, MAX_LINE
from jaxml.io.lines import Lines
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found


def parse(lines: Lines, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    """Yield the blocks of a delimited file."""
    delimiter, preamble, sample = sniff(lines, options, like)
    if not sample:
        raise InputError("has no rows. Check that it is the right file.", file=found.file)
    above = [next(lines) for _ in range(preamble)]
    if any(line.strip(f" {delimiter}") for line in above):
        found.notes.append(f"Skipped {counted(preamble, 'line')} above the table.")
    named = has_header(sample, lines.number + 1, found, options, like)
    header = _split(next(lines), lines, delimiter) if named else None
    layout = Layout(header, sample[named:], found, options, like)
    records = _records(lines, delimiter, header, layout, found.notes)
    yield from layout.blocks(lines.batches(records if lines.live else rejecting_totals(records, found.file)))


def _records(
    lines: Lines, delimiter: str, header: list[str] | None, layout: Layout, notes: list[str]
) -> Iterator[Record | None]:
    """Yield each row, and None for a comment, a blank row or a repeated header."""
    width, blank = layout.width, list[int]()
    for line in lines:
        start = lines.number
        row = [] if _is_comment(line, delimiter, width) else _split(line, lines, delimiter, width)
        is_blank = not (any(map(str.strip, row)) or (width == 1 and '"' in line))
        if is_blank and layout.keeps_blank_rows and width == 1:
            yield start, [""]
        elif row == header or is_blank:
            if is_blank and layout.keeps_blank_rows and len(row) >= width:
                blank.append(start)  # a row only if another follows: spreadsheets write many at the end
            yield None
        elif len(row) < width or any(map(str.strip, row[width:])):
            raise lines.error(
                f"has {counted(len(row), 'cell')}, but the table has {counted(width, 'column')}. "
                "Complete or remove the row, quote any cell that holds the delimiter, or check ",
                Option("delimiter"),
                ".",
                line=start,
            )
        else:
            if blank:
                yield from ((number, layout.without_margins([""] * width, number)) for number in blank)
                blank.clear()
            yield start, layout.without_margins(row, start)
    if blank:
        notes.append(
            f"Skipped {counted(len(blank), 'row')} of empty cells at the end, from line {blank[0]:,}."
        )


def _is_comment(line: str, delimiter: str, width: int) -> bool:
    if not line.startswith(("#", "```")) or line.count(delimiter) >= width - 1:
        return False
    # A row with an id such as #12 also has too few cells if a quoted cell spans lines.
    return not (line.count('"') % 2 and f'{delimiter}"' in line)


def _split(line: str, lines: Lines, delimiter: str, width: int = 0) -> list[str]:
    """Return the cells of the row that starts with `line`. A quoted cell may span further lines."""
    if '"' not in line:
        return line.split(None if delimiter == " " else delimiter, 2 * MAX_COLUMNS)
    start, limit = lines.number, csv.field_size_limit(MAX_LINE)
    try:
        try:
            return _quoted_row(_continued(line, lines, width if delimiter == "\t" else 0), delimiter)
        except csv.Error:
            if lines.number > start:
                raise
        padding = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
        if delimiter == "\t" and not padding.search(line):  # in plain TSV a quote is only a character
            return line.split(delimiter)
        return _quoted_row(iter([padding.sub('"', line)]), delimiter)
    except csv.Error:
        raise lines.error(
            'has a quoted cell that does not end at a delimiter. Close it, and write a quote in it as "".',
            line=start,
        ) from None
    finally:
        csv.field_size_limit(limit)


def _quoted_row(text: Iterator[str], delimiter: str) -> list[str]:
    return next(csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True))


def _continued(line: str, lines: Lines, tsv_width: int) -> Iterator[str]:
    """Yield `line`, and then the lines that an open quote may take."""
    yield line + "\n"
    if line.count("\t") == tsv_width - 1 > 0:
        # If this line and the next are both complete rows, the quote is a stray one.
        following = next((more for more in lines.peek(10) if more.strip()), line)
        if following.count("\t") >= tsv_width - 1:
            return
    length = len(line)
    for more in lines:
        length += len(more) + 1
        if length > MAX_LINE:
            return
        yield more + "\n"
