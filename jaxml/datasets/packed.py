"""Tables in binary files: Parquet, through pyarrow, and Excel's .xlsx, through openpyxl."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

from jaxml.datasets import delimited
from jaxml.datasets.cells import LINE_BREAK
from jaxml.datasets.layout import Block, Found, Layout
from jaxml.datasets.limits import ARRAY_ALLOWANCE, CELL_ALLOWANCE, MAX_EXPANSION, STREAM_ALLOWANCE
from jaxml.datasets.lines import BATCH_ROWS, Lines
from jaxml.datasets.options import Options
from jaxml.datasets.roles import expected_names
from jaxml.datasets.typed import TypedTable, from_arrow, keep_index_apart, spelt
from jaxml.datasets.wording import option, quoted, refusal, several

_BATCH_CELLS, _BUFFER = 2**20, 2**18
_ROWS_TO_A_HEADER = 20
# A formula with no stored value, as programs other than spreadsheets write it.
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


@contextlib.contextmanager
def _library_errors(file: str, kind: str) -> Iterator[None]:
    """Both libraries meet damage with exceptions of many types, and openpyxl warns of styles."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = " ".join(str(error).split())[:200]
        raise refusal(file, f"cannot be read as {kind} ({cause}). Copy or save it again.") from None


def _guarded(items: Iterator[Any], file: str, kind: str) -> Iterator[Any]:
    while True:
        with _library_errors(file, kind):
            item = next(items, None)
        if item is None:
            return
        yield item


def _check_expansion(amount: int, allowance: int, size: int, file: str) -> None:
    if amount > max(allowance, MAX_EXPANSION * size):
        raise refusal(
            file, f"expands to more than {MAX_EXPANSION} times its size. If you trust it, save it as CSV."
        )


def parse_parquet(stream: BinaryIO, found: Found, options: Options, like: Layout | None) -> Iterator[Block]:
    from pyarrow import parquet

    size, found.named = stream.seek(0, io.SEEK_END), True
    with _library_errors(found.file, "Parquet"):
        file = parquet.ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False)
        names, groups = file.schema_arrow.names, map(file.metadata.row_group, range(file.num_row_groups))
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    _check_expansion(sum(chunk.num_values for chunk in chunks), CELL_ALLOWANCE, size, found.file)
    _check_expansion(
        sum(chunk.total_uncompressed_size for chunk in chunks), ARRAY_ALLOWANCE, size, found.file
    )
    keep_index_apart(file.schema_arrow, found)
    table = TypedTable(found, names, options, like)
    longest = max(map(_dictionary_bytes, chunks), default=0)  # which each row of a batch might repeat
    rows = max(1, min(BATCH_ROWS, _BATCH_CELLS // max(len(names), 1), ARRAY_ALLOWANCE // (longest + 1)))
    batches = (
        (batch.num_rows, batch.nbytes, list(map(from_arrow, batch.columns)))
        for group in range(file.num_row_groups)
        for batch in file.iter_batches(rows, row_groups=[group], use_threads=False)
    )
    done = expanded = 0
    for count, n_bytes, columns in _guarded(batches, found.file, "Parquet"):
        _check_expansion(expanded := expanded + n_bytes, ARRAY_ALLOWANCE, size, found.file)
        yield table.block(range(done + 1, done + count + 1), columns)
        done += count
    if not done:
        yield table.block([], [[]] * len(names))


def _dictionary_bytes(chunk: Any) -> int:
    if not chunk.has_dictionary_page or chunk.physical_type != "BYTE_ARRAY":
        return 0
    stored = max(chunk.data_page_offset - chunk.dictionary_page_offset, 0)
    return stored * chunk.total_uncompressed_size // max(chunk.total_compressed_size, 1)


def is_workbook(stream: BinaryIO) -> bool:
    with contextlib.suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return any(name.startswith("xl/workbook") for name in zipfile.ZipFile(stream).namelist())
    return False


def parse_xlsx(stream: BinaryIO, found: Found, options: Options, like: Layout | None) -> Iterator[Block]:
    """A sheet is read as the CSV that it would be saved as, since it has the same titles and margins."""
    import openpyxl

    size = stream.seek(0, io.SEEK_END)
    with _library_errors(found.file, ".xlsx"):
        expanded = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
    _check_expansion(expanded, STREAM_ALLOWANCE, size, found.file)
    with _library_errors(found.file, ".xlsx"):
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
    batches = _guarded(iter(lambda: list(itertools.islice(rows, 256)), []), found.file, ".xlsx")
    lines = Lines(_as_csv(batches, size, found.file), found.file, "utf-8", live=False)
    lines.notes = found.notes
    return delimited.parse(lines, found, replace(options, delimiter=","), like)


def _top_cells(sheet: Any) -> set[str]:
    rows = (row for row in sheet.iter_rows(values_only=True) if any(value is not None for value in row))
    return {
        spelt(value).strip().casefold() for row in itertools.islice(rows, _ROWS_TO_A_HEADER) for value in row
    }


def _chosen(tops: dict[Any, set[str]], found: Found, options: Options, like: Layout | None) -> Any:
    """The sheet that was asked for, or the only one that has cells, or that names the expected columns."""
    filled = [sheet for sheet, top in tops.items() if top and sheet.sheet_state == "visible"]
    if options.sheet:
        fitting = [sheet for sheet in tops if sheet.title.casefold() == options.sheet.casefold()]
    elif not filled:
        raise refusal(found.file, "has no rows. Check that it is the right file.")
    else:
        fitting = [s for s in filled if len(filled) == 1 or tops[s] & expected_names(options, like)]
    if len(fitting) != 1:
        titles = [sheet.title for sheet in filled or tops]
        cause = f"has the sheets {several(titles)}. Choose one, as in {option('sheet', titles[0])}."
        raise refusal(found.file, cause)
    if len(filled) > 1 and not options.sheet:
        found.notes.append(f"Read the sheet {quoted(fitting[0].title)}. Pass {option('sheet')} for another.")
    return fitting[0]


def _as_csv(batches: Iterator[list[Any]], size: int, file: str) -> Iterator[bytes]:
    """One line to a row, so that messages have the sheet's numbers. `tidy` restores a cell's line breaks."""
    width = n_cells = n_characters = 0
    for rows in batches:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        for row in rows:
            cells = [LINE_BREAK.join(spelt(value).strip().splitlines()) for value in row]
            width = max(width, len(cells))
            _check_expansion(n_cells := n_cells + (width if cells else 0), CELL_ALLOWANCE, size, file)
            n_characters += writer.writerow(cells + [""] * (width - len(cells)) if any(cells) else [])
            _check_expansion(n_characters, STREAM_ALLOWANCE, size, file)
        yield text.getvalue().encode(errors="replace")
