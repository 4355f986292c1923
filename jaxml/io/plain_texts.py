"""A text on each line, with no header, for a model whose only feature is a text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from jaxml.data import cells
from jaxml.data.schema import Schema
from jaxml.errors import quoted
from jaxml.io.columns import Converter
from jaxml.io.lines import Lines
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.records import FASTTEXT_LABELS

_SNIFFED_LINES = 50
_BETWEEN_CELLS = re.compile(r"""[]["'\t,;|]""")
_OTHER_FORMAT = re.compile(r'(?i)\s*(?:\[\s*$|(?:\[\s*)?\{\s*(?:"|$)|@relation\s|"?sep=.)')


def are_plain(lines: Lines, options: Options, like: Schema | None, by_name: str | None) -> bool:
    """Return whether nothing in the first lines suggests columns. `by_name` is the extension's format."""
    asked = options.format or options.delimiter or options.header or options.labels or options.tags
    if asked or like is None or not 1 == like.n_features == len(like.text_columns):
        return False
    others = set(like.header) - {*like.text_columns, *like.label_columns}
    rows = [line for line in lines.peek(_SNIFFED_LINES) if line.strip()]
    if by_name not in (None, "csv", "tsv") or (others and not like.named) or not rows:
        return False
    parts = [[cells.tidy(part).casefold() for part in _BETWEEN_CELLS.split(row)] for row in rows]
    names = {name.casefold() for name in like.header}
    has_header = any(like.text_columns[0].casefold() in own for own in parts) or set(parts[0]) <= names
    if has_header or _OTHER_FORMAT.match(rows[0]) or any(FASTTEXT_LABELS in row for row in rows):
        return False
    if all("\t" in row for row in rows) or (by_name and any(row.startswith('"') for row in rows)):
        return False
    if by_name == "csv" and len(counts := {row.count(",") for row in rows}) == 1 and counts != {0}:
        return False
    labels = {"0", "1", *(name.casefold() for name in like.label_names)}
    return 2 * sum(len(own) > 1 and not labels.isdisjoint(own) for own in parts) <= len(rows)


def parse(lines: Lines, found: Found, options: Options, like: Schema) -> Iterator[Block]:
    """Yield every line as a row, also a blank one, so that the answers can be paired with the lines."""
    found.named = True
    converter = Converter.for_names(found, like.text_columns, options, replace(like, named=True))
    if like.named and len((first := lines.peek(1)[0]).split()) == 1:
        found.notes.append(
            f"Took the first row, {quoted(first)}, as data, since it names no column of the training file. "
            f"If it is a header, call the column {quoted(like.text_columns[0])}."
        )
    for numbers, texts in lines.batches((lines.number, line) for line in lines):
        yield converter.block_of_columns(numbers, [texts])
