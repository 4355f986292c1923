"""Reads Excel workbooks with openpyxl. Cells keep their types.

python-calamine is not used: it returns an error cell such as #DIV/0! as empty, and loads a sheet whole.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from jaxml.data.cells import as_text
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Message, Option, counted, quoted, several
from jaxml.io.guards import check_expansion, guarded, library_errors
from jaxml.io.header import SAMPLE_ROWS, count_title_rows, has_header
from jaxml.io.layout import Layout, Record, rejecting_totals
from jaxml.io.limits import CELL_ALLOWANCE, STREAM_ALLOWANCE
from jaxml.io.lines import BATCH_ROWS
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.roles import expected_names
from jaxml.io.sheet_marks import SheetMarks

_BATCH_CELLS = 2**18
_ROWS_PER_READ = 256
_ROWS_TO_A_HEADER = 20


def is_workbook(stream: BinaryIO) -> bool:
    """Return whether a zip archive is an .xlsx file."""
    with contextlib.suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return any(name.startswith("xl/workbook") for name in zipfile.ZipFile(stream).namelist())
    return False


def parse_xlsx(stream: BinaryIO, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    """Yield the blocks of one sheet. Its title rows, header and margins are found as in a CSV file."""
    size = stream.seek(0, io.SEEK_END)
    sheet = _chosen_sheet(_open_sheets(stream, size, found), found, options, like)
    with library_errors(found.file, ".xlsx"):
        marks = SheetMarks.of(zipfile.ZipFile(stream), sheet, found)
    records = _records(sheet, marks, size, found.file)
    first = list(itertools.islice(records, SAMPLE_ROWS))
    if not first:
        raise InputError("has no rows. Check that it is the right file.", file=found.file)
    sample = [list(map(as_text, row)) for _, row in first]
    if titles := count_title_rows(sample):
        first, sample = first[titles:], sample[titles:]
        found.notes.append(f"Skipped {counted(first[0][0] - 1, 'row')} above the table.")
    named = has_header(sample, first[0][0], found, options, like)
    layout = Layout(sample[0] if named else None, sample[named:], found, options, like)
    header = first[0][1][: layout.width] if named else None
    body = (
        (number, layout.without_margins(_merged_across(row, marks.merged.get(number, ())), number))
        for number, row in itertools.chain(first, records)
        if row[: layout.width] != header  # which may be repeated further down
    )
    batch_rows = max(1, min(BATCH_ROWS, _BATCH_CELLS // layout.width))
    batches = _batched(
        rejecting_totals(layout.with_gaps(body, first[0][0] - (not named)), found.file), batch_rows
    )
    yield from layout.blocks(
        ([number for number, _ in batch], [row for _, row in batch]) for batch in batches
    )


def _open_sheets(stream: BinaryIO, size: int, found: Found) -> list[Any]:
    import openpyxl

    with library_errors(found.file, ".xlsx"):
        archive = zipfile.ZipFile(stream)
    check_expansion(
        sum(member.file_size for member in archive.infolist()), STREAM_ALLOWANCE, size, found.file
    )
    with library_errors(found.file, ".xlsx"):
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # which many programs state wrongly
    return list(sheets)


def _chosen_sheet(sheets: list[Any], found: Found, options: Options, like: Schema | None) -> Any:
    """Return the sheet that was asked for, or the only one that has cells or names the expected columns."""
    with library_errors(found.file, ".xlsx"):
        top_cells = {sheet: _top_cells(sheet) for sheet in sheets}
    filled = [sheet for sheet in sheets if top_cells[sheet] and sheet.sheet_state == "visible"]
    if options.sheet:
        fitting = [sheet for sheet in sheets if sheet.title.casefold() == options.sheet.casefold()]
    elif not filled:
        raise InputError("has no rows. Check that it is the right file.", file=found.file)
    else:
        fitting = [s for s in filled if len(filled) == 1 or top_cells[s] & expected_names(options, like)]
    if len(fitting) != 1:
        titles = [sheet.title for sheet in filled or sheets]
        cause = f"has the sheets {several(titles)}. Choose one, as in "
        raise InputError(cause, Option("sheet", titles[0]), ".", file=found.file)
    if len(filled) > 1 and not options.sheet:
        note = f"Read the sheet {quoted(fitting[0].title)}. Pass "
        found.notes.append(Message(note, Option("sheet"), " for another."))
    return fitting[0]


def _top_cells(sheet: Any) -> set[str]:
    rows = (row for row in sheet.iter_rows(values_only=True) if any(value is not None for value in row))
    top = itertools.islice(rows, _ROWS_TO_A_HEADER)
    return {as_text(value).strip().casefold() for row in top for value in row}


def _records(sheet: Any, marks: SheetMarks, size: int, file: str) -> Iterator[Record]:
    """Yield the rows that are not blank, each padded to the greatest width so far.

    A merged range repeats its value downwards. It is not yet repeated across, since a title is merged too.
    """
    batches = guarded(_batched(sheet.iter_rows(values_only=True), _ROWS_PER_READ), file, ".xlsx")
    width = n_cells = n_characters = 0
    above: dict[int, Any] = {}  # the value of each range that goes on in the next row, by its first column
    for number, values in enumerate(itertools.chain.from_iterable(batches), 1):
        width = max(width, len(values))
        n_cells += width if values else 1
        n_characters += sum(len(value) for value in values if isinstance(value, str))
        check_expansion(n_cells, CELL_ALLOWANCE, size, file)
        check_expansion(n_characters, STREAM_ALLOWANCE, size, file)  # a string is stored only once
        row = [_tidy(value) if isinstance(value, str) else value for value in values]
        row += [None] * (width - len(row))
        for column in marks.missing.get(number, ()):
            row[column : column + 1] = ["?"]
        for bottom, left, right in marks.merged.get(number, ()):
            if left < width:
                row[left] = above.pop(left, row[left])
                if bottom > number:
                    above[left] = row[left]
                    marks.merged[number + 1].append((bottom, left, right))
        if row.count(None) < len(row):
            yield number, row


def _merged_across(row: list[Any], merged: Iterable[tuple[int, int, int]]) -> list[Any]:
    for _, left, right in merged:
        row[left : right + 1] = row[left : left + 1] * len(row[left : right + 1])
    return row


def _tidy(text: str) -> str | None:
    """Return a text cell with plain line breaks and no byte-order mark, or None if it is blank."""
    from openpyxl.utils.escape import unescape

    text = unescape(text) if "_x" in text else text  # Excel writes a carriage return as _x000D_
    return "\n".join(text.replace("\ufeff", "").strip().splitlines()) or None


def _batched(items: Iterator[Any], count: int) -> Iterator[list[Any]]:
    return iter(lambda: list(itertools.islice(items, count)), [])
