"""Dense and sparse ARFF. SciPy's reader has no sparse rows or strings, and none reads in blocks."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data import cells
from jaxml.data.schema import Schema
from jaxml.errors import InputError, Message, Option, counted, quoted, several
from jaxml.io import arff_header, roles
from jaxml.io.arff_header import Attribute, split, unquoted
from jaxml.io.columns import Converter
from jaxml.io.limits import CELL_ALLOWANCE, MAX_EXPANSION
from jaxml.io.lines import Lines
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.source import Source

# The attribute index of each value, or None for a dense row, and the values.
Row = tuple[list[int] | None, list[str]]
# Short sparse rows are spread out this many cells at a time, which bounds memory.
_CELLS_AT_ONCE = 2**22


def parse(
    lines: Lines, found: Found, options: Options, like: Schema | None, source: Source
) -> Iterator[Block]:
    relation, attributes = arff_header.read_header(lines)
    found.named, found.decimal = True, "."
    options = _with_labels(options, like, source, relation, attributes, found.notes)
    roles.assign(found, [attribute.name for attribute in attributes], options, like)
    _declare(found, attributes)
    rows = _Rows(Converter(found, options, like), attributes, lines)
    convert, written, made = None, 0, 0
    for numbers, batch in lines.batches(_records(lines, len(attributes))):
        # The first row decides, so that every block has the same type.
        convert = convert or (rows.dense if batch[0][0] is None else rows.sparse)
        width = len(attributes) if convert == rows.dense else len(rows.spread) + 1
        written, made = written + sum(len(values) + 1 for _, values in batch), made + width * len(batch)
        if made > max(CELL_ALLOWANCE, MAX_EXPANSION * written):
            raise lines.error(
                f"its sparse rows would fill more than {MAX_EXPANSION} cells for each value written. "
                "Make the first row sparse too, or store it as LIBSVM text."
            )
        step = max(1, _CELLS_AT_ONCE // width)
        for start in range(0, len(batch), step):
            yield convert(numbers[start : start + step], batch[start : start + step])
    if convert is None:
        yield rows.dense([], [])


def _with_labels(
    options: Options,
    like: Schema | None,
    source: Source,
    relation: str,
    attributes: list[Attribute],
    notes: list[str],
) -> Options:
    """Return the options, with the labels that the XML or else the relation names."""
    given, names = options.labels, [attribute.name for attribute in attributes]
    if isinstance(given, tuple) and len(given) == 1 and given[0].lower().endswith(".xml"):
        xml: Path | None = Path(given[0])
    elif given or options.tags or (like and like.header):
        return options
    else:
        xml = arff_header.xml_beside(source)
    if xml is None:
        count = arff_header.meka_count(relation, source.name)
        if count is None and given is None and like is None:
            raise InputError(
                "has no label XML beside it and no -C in its relation, so its labels are not known. Pass ",
                Option("labels", "labels.xml"),
                ", their names, or ",
                Option("labels", -6),
                " for the last 6.",
                file=source.name,
            )
        labels = names[:count] if count and count > 0 else names[count or len(names) :]
        marked: tuple[str, ...] | int | None = count
    else:
        wanted = {name for name, _ in arff_header.xml_parents(xml)}
        if (absent := wanted.difference(names)) and given is not False:
            cause = Message(
                f"has no attribute for {several(sorted(absent))} of {xml.name}. Check ", Option("labels"), "."
            )
            raise InputError(cause, file=source.name)
        labels = [name for name in names if name in wanted]
        marked = tuple(labels)
        notes.append(f"Took {counted(len(labels), 'label')} from {xml.name}.")
    return (
        replace(options, ignore=(*options.ignore, *labels))
        if given is False
        else replace(options, labels=marked)
    )


def _declare(found: Found, attributes: list[Attribute]) -> None:
    """Give each column its declared kind, unless the caller or the training file has given it one."""
    labels = set() if found.has_tag_column else set(found.label_columns)
    for name, (_, kind, values) in zip(found.header, attributes, strict=True):
        if name in labels and not all(cells.indicator(value) in (0, 1, -1) for value in values):
            cause = Message(
                f"this target takes the values {several(values)}, so it is not binary. ",
                "Give each value a 0/1 attribute of its own",
                Message(", or pass ", Option("tags", name), ".") if len(labels) == 1 else ".",
            )
            raise InputError(cause, file=found.file, column=name)
        if values:
            found.categories[name] = values
            kind = "number" if all(cells.number(value, ".") in (0, 1) for value in values) else kind
        found.kinds.setdefault(name, kind)


def _records(lines: Lines, width: int) -> Iterator[tuple[int, Row] | None]:
    for line in map(str.strip, lines):
        if not line or line.startswith("%"):
            yield None
            continue
        try:
            row = _row(line, width)
        except InputError as error:
            raise lines.error(error.message) from None
        yield lines.number, row


def _row(line: str, width: int) -> Row:
    parts = split(line)
    last = parts[-1].strip()
    if len(parts) > 1 and last.startswith("{"):
        raise InputError("ends with a row weight, which is not read. Remove it, and pass sample weights.")
    indices = None
    if line.startswith("{"):
        if not last.endswith("}"):
            raise InputError("opens a sparse row and does not close it. End the row with }.")
        parts[-1] = last[:-1]
        parts[0] = parts[0][1:]
        indices, parts = _entries([part.split(None, 1) for part in parts], width)
    else:
        if len(parts) == 1 and width > 1:
            parts = parts[0].split("\t" if "\t" in line else None)
        elif len(parts) == width + 1 and not last:
            parts.pop()
        if len(parts) != width:
            raise InputError(
                f"has {counted(len(parts), 'value')}, but the header declares {width:,}. "
                "Complete the row, with ? for a missing value."
            )
    if "?" in line or "'" in line or '"' in line:
        parts = ["" if part.strip() == "?" else unquoted(part) for part in parts]
    return indices, parts


def _entries(pairs: list[list[str]], width: int) -> tuple[list[int], list[str]]:
    try:
        indices = [int(index) for index, _ in filter(None, pairs)]
    except ValueError:
        raise InputError("has an entry that is not an index and a value. Write {0 1,3 0.5}.") from None
    if indices and not 0 <= min(indices) <= max(indices) < width:
        outside = min(indices) if min(indices) < 0 else max(indices)
        raise InputError(f"has index {outside}, but the attributes run from 0 to {width - 1}. Correct it.")
    if len(set(indices)) < len(indices):
        raise InputError("gives an index twice. Keep one value.")
    return indices, [pair[1] for pair in pairs if pair]


class _Rows:
    """Converts rows to blocks. An omitted value is 0, or the first one that its attribute declares."""

    def __init__(self, converter: Converter, attributes: list[Attribute], lines: Lines) -> None:
        self._converter, self._lines, found = converter, lines, converter.found
        self._omitted = np.array(
            [a.values[0] if a.values else "0" * (a.kind == "number") for a in attributes], object
        )
        self._allowed = {j: {*a.values, ""} for j, a in enumerate(attributes) if a.values}
        self._slot = np.full(len(attributes), -1)
        position = {name: j for j, name in enumerate(found.header)}
        columns = [position[name] for name in found.columns or ()]
        self._slot[columns] = np.arange(len(columns))
        self._strings = [j for j in columns if found.kinds[found.header[j]] != "number"]
        labels = [position[name] for name in found.label_columns]
        self._label_at = np.full(len(attributes), -1)
        self._label_at[labels] = np.arange(len(labels))
        # Labels stay sparse, unless an omitted one means something other than 0.
        self._sparse_labels = converter.labels.takes_entries(set(self._omitted[labels]))
        self._labels = [] if self._sparse_labels else labels
        self._slot[self._strings] = -1
        # Where an omitted number is not 0, it has to be stored.
        self._filled = [j for j in columns if self._slot[j] >= 0 and cells.number(self._omitted[j], ".") != 0]
        self.spread = self._labels + self._strings + self._filled

    def dense(self, numbers: list[int], batch: list[Row]) -> Block:
        grid = np.tile(self._omitted, (len(batch), 1))
        for i, (indices, values) in enumerate(batch):
            grid[i, slice(None) if indices is None else indices] = values
        for j, allowed in self._allowed.items():
            if not allowed.issuperset(grid[:, j]):
                self._check_declared(numbers, [j] * len(grid), grid[:, j])
        return self._converter.block(numbers, grid)

    def sparse(self, numbers: list[int], batch: list[Row]) -> Block:
        converter, header = self._converter, self._converter.found.header
        indices = [range(len(header)) if row[0] is None else row[0] for row in batch]
        column = np.fromiter(itertools.chain.from_iterable(indices), np.int64)
        values = np.array([value for _, row in batch for value in row], object)
        row = np.repeat(np.arange(len(batch)), [len(each) for each in indices])
        line = np.array(numbers)[row]
        self._check_declared(line.tolist(), column.tolist(), values)

        place = np.full(len(header), -1)
        place[self.spread] = np.arange(len(self.spread))
        grid, spread = np.tile(self._omitted[self.spread], (len(batch), 1)), place[column] >= 0
        grid[row[spread], place[column[spread]]] = values[spread]
        label_grid, strings, filled = np.split(
            grid, np.cumsum([len(self._labels), len(self._strings)]), axis=1
        )
        if self._sparse_labels:
            given = self._label_at[column] >= 0
            labels: Any = converter.labels.of_entries(
                values[given], row[given], self._label_at[column[given]], numbers
            )
        else:
            labels = converter.labels.parsed(list(label_grid.T), numbers)

        stored = ~spread & (self._slot[column] >= 0)
        extra_row, extra = np.indices(filled.shape).reshape(2, -1)
        row = np.concatenate([row[stored], extra_row])
        column = np.concatenate([column[stored], np.array(self._filled, np.int64)[extra]])
        data = self._numbers(np.concatenate([values[stored], filled.ravel()]), np.array(numbers)[row], column)
        where = row.astype(np.int32), self._slot[column].astype(np.int32)
        X = sparse.csr_array((data, where), shape=(len(batch), len(converter.found.columns or ())))
        named = {header[j]: converter.other(header[j], strings[:, i]) for i, j in enumerate(self._strings)}
        return Block(X, named, labels, numbers)

    def _numbers(self, values: np.ndarray, lines: np.ndarray, columns: np.ndarray) -> np.ndarray:
        try:
            return self._converter.numbers([values], lines.tolist(), [""])[:, 0]
        except ValueError:
            # Find the entry again, to name its attribute.
            for value, line, j in zip(values, lines.tolist(), columns, strict=True):
                self._converter.numbers(
                    [np.array([value], object)], [line], [self._converter.found.header[j]]
                )
            raise

    def _check_declared(self, lines: list[int], columns: list[int], values: np.ndarray) -> None:
        for line, j, value in zip(lines, columns, values, strict=True):
            allowed = self._allowed.get(j)
            if allowed and value not in allowed and cells.tidy(value) not in allowed:
                declared = several(sorted(allowed - {""}))
                cause = f"{quoted(value)} is not among the declared values {declared}. Correct or declare it."
                raise self._lines.error(cause, line=line, column=self._converter.found.header[j])
