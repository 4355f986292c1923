"""The columns of a delimited file or a sheet, without the margins and extra rows of a spreadsheet."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from jaxml.data.cells import as_text, tidy
from jaxml.data.schema import Schema, made_up_name, positions
from jaxml.errors import InputError
from jaxml.io import roles
from jaxml.io.columns import Converter
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found

Record: TypeAlias = tuple[int, list[Any]]  # a row's line number and its cells

_TOTAL = re.compile(r"\s*(grand |sub)?totals?:?\s*", re.IGNORECASE)
# This many blank lines end a table, so that a footnote below them does not hide a row of totals.
_BLANK_LINES = 3


class Layout:
    """Names the columns from the header and the first rows below it, and converts rows to blocks."""

    def __init__(
        self,
        header: list[str] | None,
        sample: list[list[str]],
        found: Found,
        options: Options,
        like: Schema | None,
    ) -> None:
        self._file, self._used = found.file, _used_columns(header, sample)
        self.width = self._used[-1] + 1
        self._margins = sorted(set(range(self.width)) - set(self._used))
        found.named = header is not None
        roles.assign(found, _names(header, self._used), options, like)
        if header and not header[self._used[0]].strip() and found.header[0] not in found.kinds:
            found.notes.append("Took the first column, which has no heading, as an id.")
            found.kinds[found.header[0]] = "id"  # pandas and R write their row names under no heading
        self._converter = Converter(found, options, like)
        # Answers are paired with rows by position, unless the rows have ids.
        has_ids = any(found.kinds.get(name) == "id" for name in found.header)
        self.keeps_blank_rows = like is not None and not (found.label_columns or has_ids)
        if not found.named and not found.has_tag_column and not (like and like.header):
            found.label_names = positions(len(found.label_columns))

    def with_gaps(self, records: Iterable[Record], above: int) -> Iterator[Record]:
        """Add a sheet's blank rows between others, if they count. `above` is the row before the first."""
        for record in records:
            for line in range(above + 1, record[0]) if self.keeps_blank_rows else ():
                yield line, [None] * len(self._used)
            above = record[0]
            yield record

    def without_margins(self, row: list[Any], line: int) -> list[Any]:
        """Return one cell for each column. `row` has at least `width` cells."""
        if len(row) == len(self._used):
            return row
        if any(as_text(row[j]).strip() for j in (*self._margins, *range(self.width, len(row)))):
            cause = "has a value in a column with no heading. Name the column."
            raise InputError(cause, file=self._file, row=line)
        return [row[j] for j in self._used]

    def blocks(self, batches: Iterable[tuple[list[int], list[list[Any]]]]) -> Iterator[Block]:
        """Convert batches of line numbers and rows. A table without rows gives one empty block."""
        empty = True
        for lines, rows in batches:
            yield self._converter.block(lines, rows)
            empty = False
        if empty:
            yield self._converter.block([], [])


def rejecting_totals(records: Iterable[Record | None], file: str) -> Iterator[Record | None]:
    """Pass the records on, and raise if the table ends with a row of totals."""
    total = None
    for record in records:
        if record is not None:
            line, row = record
            if total and line > total + _BLANK_LINES:
                break
            total = line if isinstance(row[0], str) and _TOTAL.fullmatch(row[0]) else None
        yield record
    if total:
        raise InputError(
            "is a row of totals, which would be learnt as data. Remove it.", file=file, row=total
        )


def _used_columns(header: list[str] | None, sample: list[list[str]]) -> list[int]:
    """Return the positions of the columns that are not empty margins."""
    if header is None:
        trailing_delimiter = len(sample) > 1 and all(not row[-1].strip() for row in sample)
        return list(range(len(sample[0]) - trailing_delimiter))
    rows = [header, *sample]
    return [j for j in range(len(header)) if any(j < len(row) and row[j].strip() for row in rows)] or [0]


def _names(header: list[str] | None, used: list[int]) -> list[str]:
    if header is None:
        return [made_up_name(j) for j in used]
    names = [" ".join(tidy(header[j]).splitlines()) or made_up_name(j) for j in used]
    return [re.sub(r"^# +(?!of\b)", "", names[0]), *names[1:]]  # NumPy writes its header as a comment
