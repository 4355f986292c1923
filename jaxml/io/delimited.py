"""CSV and TSV.

The standard library splits quoted rows. pandas' reader is not used: it waits for a full buffer on a
pipe, pads short rows in silence and does not say on which line a cell was.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator

from jaxml.data.cells import looks_numeric, tidy
from jaxml.data.names import made_up_name
from jaxml.data.schema import Schema, positions
from jaxml.errors import InputError, Option, counted, several
from jaxml.io import roles
from jaxml.io.columns import Converter
from jaxml.io.dialect import has_header, sniff
from jaxml.io.limits import MAX_COLUMNS, MAX_LINE
from jaxml.io.lines import Lines
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found

_TOTAL = re.compile(r"\s*(grand |sub)?totals?:?\s*", re.IGNORECASE)


def parse(lines: Lines, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    delimiter, preamble, sample = sniff(lines, options, like)
    if not sample:
        raise InputError("has no rows. Check that it is the right file.", file=found.file)
    above = [next(lines) for _ in range(preamble)]
    if any(line.strip(f" {delimiter}") for line in above):
        found.notes.append(f"Skipped {counted(preamble, 'line')} above the table.")
    found.named = has_header(lines, sample, options, like)
    if like and like.named and like.header and options.header is None and not found.named:
        _note_possible_header(found, sample[0])
    heading = _split(next(lines), lines, delimiter) if found.named else None
    width, kept = _extent(heading, sample[found.named :])
    roles.assign(found, _names(heading, kept), options, like)
    if heading and not heading[kept[0]].strip() and found.header[0] not in found.kinds:
        found.notes.append("Took the first column, which has no heading, as an id.")
        found.kinds[found.header[0]] = "id"  # pandas and R write their row names under no heading
    table = Converter(found, options, like)
    if not found.named and not found.has_tag_column and not (like and like.header):
        found.label_names = positions(len(found.label_columns))
    empty = True
    for numbers, rows in lines.batches(_records(lines, delimiter, heading, width, kept)):
        yield table.block(numbers, rows)
        empty = False
    if empty:
        yield table.block([], [])


def _note_possible_header(found: Found, first: list[str]) -> None:
    """A row of words may be data, or a header whose names have all changed since training."""
    if not any(map(looks_numeric, first)):
        found.notes.append(
            f"Took the first row, {several(first)}, as data, since it names no column of the training file. "
            "If it is a header, give the columns their names from training."
        )


def _extent(heading: list[str] | None, rows: list[list[str]]) -> tuple[int, list[int]]:
    """The width of a row and the columns that count, leaving out the empty margins of a spreadsheet."""
    if heading is None:
        width = len(rows[0])
        trailing = len(rows) > 1 and all(not row[-1].strip() for row in rows)
        return width - trailing, list(range(width - trailing))
    used = [
        j
        for j, name in enumerate(heading)
        if name.strip() or any("".join(r[j : j + 1]).strip() for r in rows)
    ]
    return (used[-1] + 1, used) if used else (1, [0])


def _names(heading: list[str] | None, kept: list[int]) -> list[str]:
    if heading is None:
        return [made_up_name(j) for j in kept]
    names = [" ".join(tidy(heading[j]).splitlines()) or made_up_name(j) for j in kept]
    return [re.sub(r"^# +(?!of\b)", "", names[0]), *names[1:]]  # NumPy writes its header as a comment


def _records(
    lines: Lines, delimiter: str, heading: list[str] | None, width: int, kept: list[int]
) -> Iterator[tuple[int, list[str]] | None]:
    margins = sorted(set(range(width)) - set(kept))
    for line in lines:
        start = lines.number
        row = [] if _is_comment(line, delimiter, width) else _split(line, lines, delimiter, width)
        if row == heading or not (any(map(str.strip, row)) or (width == 1 and '"' in line)):
            yield None
            continue
        if len(row) != width:
            if len(row) < width or any(map(str.strip, row[width:])):
                raise lines.error(
                    f"has {counted(len(row), 'cell')}, but the table has {counted(width, 'column')}. "
                    "Complete or remove the row, quote any cell that holds the delimiter, or check ",
                    Option("delimiter"),
                    ".",
                    line=start,
                )
            row = row[:width]
        if margins:
            if any(row[j].strip() for j in margins):
                raise lines.error("has a value in a column with no heading. Name the column.", line=start)
            row = [row[j] for j in kept]
        if _TOTAL.fullmatch(row[0]) and not lines.live and not any(map(str.strip, lines.peek(3))):
            raise lines.error("is a row of totals, which would be learnt as data. Remove it.", line=start)
        yield start, row


def _is_comment(line: str, delimiter: str, width: int) -> bool:
    if not line.startswith(("#", "```")) or line.count(delimiter) >= width - 1:
        return False
    # A row with an id such as #12 is short of cells too, if a quoted one goes on in the next line.
    return not (line.count('"') % 2 and f'{delimiter}"' in line)


def _split(line: str, lines: Lines, delimiter: str, width: int = 0) -> list[str]:
    """The cells of the row that starts with `line`. A quoted cell may take further lines."""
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
    yield line + "\n"
    if line.count("\t") == tsv_width - 1 > 0:
        # A whole row that another follows has only a stray quote, which must not swallow that one.
        following = next((more for more in lines.peek(10) if more.strip()), line)
        if following.count("\t") >= tsv_width - 1:
            return
    length = len(line)
    for more in lines:
        length += len(more) + 1
        if length > MAX_LINE:
            return
        yield more + "\n"
