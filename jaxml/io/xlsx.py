"""Excel workbooks, read through openpyxl."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

from jaxml.data.cells import LINE_BREAK, as_text
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Message, Option, quoted, several
from jaxml.io import delimited
from jaxml.io.guards import check_expansion, guarded, library_errors
from jaxml.io.limits import CELL_ALLOWANCE, STREAM_ALLOWANCE
from jaxml.io.lines import Lines
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.roles import expected_names

_BUFFER = 2**18
_ROWS_TO_A_HEADER = 20
# A formula with no stored value, as programs other than spreadsheets write it.
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def is_workbook(stream: BinaryIO) -> bool:
    with contextlib.suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return any(name.startswith("xl/workbook") for name in zipfile.ZipFile(stream).namelist())
    return False


def parse_xlsx(stream: BinaryIO, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    """A sheet is read as the CSV that it would be saved as, since it has the same titles and margins."""
    import openpyxl

    size = stream.seek(0, io.SEEK_END)
    with library_errors(found.file, ".xlsx"):
        expanded = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
    check_expansion(expanded, STREAM_ALLOWANCE, size, found.file)
    with library_errors(found.file, ".xlsx"):
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # which many programs state wrongly
        tops = {sheet: _top_cells(sheet) for sheet in sheets}
        archive = zipfile.ZipFile(stream)
        heads = (archive.open(n).read(_BUFFER) for n in archive.namelist() if n.startswith("xl/worksheets/"))
        if formula := next(filter(None, map(_UNCALCULATED.search, heads)), None):
            found.notes.append(
                f"Took formulas that have no value, as in {formula[1].decode()}, as empty. "
                "Save the file from a spreadsheet to calculate them."
            )
    rows = _chosen(tops, found, options, like).iter_rows(values_only=True)
    batches = guarded(iter(lambda: list(itertools.islice(rows, 256)), []), found.file, ".xlsx")
    lines = Lines(_as_csv(batches, size, found.file), found.file, "utf-8", live=False)
    lines.notes = found.notes
    return delimited.parse(lines, found, replace(options, delimiter=","), like)


def _top_cells(sheet: Any) -> set[str]:
    rows = (row for row in sheet.iter_rows(values_only=True) if any(value is not None for value in row))
    return {
        as_text(value).strip().casefold()
        for row in itertools.islice(rows, _ROWS_TO_A_HEADER)
        for value in row
    }


def _chosen(tops: dict[Any, set[str]], found: Found, options: Options, like: Schema | None) -> Any:
    """The sheet that was asked for, or the only one that has cells, or that names the expected columns."""
    filled = [sheet for sheet, top in tops.items() if top and sheet.sheet_state == "visible"]
    if options.sheet:
        fitting = [sheet for sheet in tops if sheet.title.casefold() == options.sheet.casefold()]
    elif not filled:
        raise InputError("has no rows. Check that it is the right file.", file=found.file)
    else:
        fitting = [s for s in filled if len(filled) == 1 or tops[s] & expected_names(options, like)]
    if len(fitting) != 1:
        titles = [sheet.title for sheet in filled or tops]
        cause = f"has the sheets {several(titles)}. Choose one, as in "
        raise InputError(cause, Option("sheet", titles[0]), ".", file=found.file)
    if len(filled) > 1 and not options.sheet:
        found.notes.append(
            Message(f"Read the sheet {quoted(fitting[0].title)}. Pass ", Option("sheet"), " for another.")
        )
    return fitting[0]


def _as_csv(batches: Iterator[list[Any]], size: int, file: str) -> Iterator[bytes]:
    """One line to a row, so that messages have the sheet's numbers. `tidy` restores a cell's line breaks."""
    width = n_cells = n_characters = 0
    for rows in batches:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        for row in rows:
            cells = [LINE_BREAK.join(as_text(value).strip().splitlines()) for value in row]
            width = max(width, len(cells))
            check_expansion(n_cells := n_cells + (width if cells else 0), CELL_ALLOWANCE, size, file)
            n_characters += writer.writerow(cells + [""] * (width - len(cells)) if any(cells) else [])
            check_expansion(n_characters, STREAM_ALLOWANCE, size, file)
        yield text.getvalue().encode(errors="replace")
