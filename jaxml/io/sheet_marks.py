"""What openpyxl does not tell of a sheet that it streams: merged ranges, and cells with no true value."""

from __future__ import annotations

import collections
import zipfile
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from jaxml.io.parsed import Found

# A formula that was never calculated is stored with no value, or by some programs with a 0.
_PLACEHOLDERS = ("", "0")


@dataclass
class SheetMarks:
    # By row: the columns with no value, and the bottom, left and right of the merges that start there.
    missing: dict[int, list[int]] = field(default_factory=lambda: collections.defaultdict(list))
    merged: dict[int, list[tuple[int, int, int]]] = field(
        default_factory=lambda: collections.defaultdict(list)
    )

    @classmethod
    def of(cls, archive: zipfile.ZipFile, sheet: Any, found: Found) -> SheetMarks:
        from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

        marks, scan = cls(), _Scan()
        with archive.open(sheet._worksheet_path) as stream:
            scan.parser.ParseFile(stream)
        is_stale = sheet.parent.calculation is not None and sheet.parent.calculation.fullCalcOnLoad
        uncalculated = scan.empty + (scan.zeros if is_stale and not scan.has_result else [])
        for name in (*uncalculated, *scan.errors):
            row, column = coordinate_to_tuple(name)
            marks.missing[row].append(column - 1)
        for left, top, right, bottom in map(range_boundaries, scan.merged):
            marks.merged[top].append((bottom, left - 1, right - 1))
        if uncalculated:
            found.notes.append(
                f"Took formulas that have no value, as in {uncalculated[0]}, as missing. "
                "Save the file from a spreadsheet to calculate them."
            )
        if scan.errors:
            found.notes.append(f"Took cells that show an error, as in {scan.errors[0]}, as missing.")
        return marks


class _Scan:
    """Collects the names of cells and ranges, such as B2, from a sheet's XML."""

    def __init__(self) -> None:
        self.merged, self.errors, self.empty, self.zeros = (list[str]() for _ in range(4))
        self.has_result = False
        self._cell: dict[str, str] = {}
        self._value: list[str] = []
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if (name := tag.rpartition(":")[2]) == "c":
            self._cell = attributes
            if attributes.get("t") == "e" and "r" in attributes:
                self.errors.append(attributes["r"])
        elif name == "f" and "r" in self._cell:
            self._value.clear()
            self.parser.EndElementHandler = self._end_of_formula
        elif name == "v" and self.parser.EndElementHandler:
            self.parser.CharacterDataHandler = self._value.append
        elif name == "mergeCell":
            self.merged.append(attributes["ref"])

    def _end_of_formula(self, tag: str) -> None:
        self.parser.CharacterDataHandler = None
        if tag.rpartition(":")[2] != "c":
            return
        value, self.parser.EndElementHandler = "".join(self._value).strip(), None
        if value not in _PLACEHOLDERS or self._cell.get("t") == "str":
            self.has_result = True
        else:
            (self.zeros if value else self.empty).append(self._cell["r"])
        self._cell = {}
