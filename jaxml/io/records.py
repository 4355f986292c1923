"""Text with a record to a row: JSON Lines, JSON and fastText's format."""

from __future__ import annotations

import collections
import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from jaxml.data.schema import Schema
from jaxml.errors import ByRow, InputError, Option, place, quoted
from jaxml.io.columns import Converter
from jaxml.io.limits import CELL_ALLOWANCE, MAX_EXPANSION
from jaxml.io.lines import BATCH_ROWS, Lines
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.roles import expected_names
from jaxml.io.source import Source

FASTTEXT_LABELS = "__label__"
FASTTEXT_LABEL = re.compile(rf"(?<!\S){FASTTEXT_LABELS}(\S+)")
# A label that a comma or a semicolon joins to the text, or that runs into the next label.
_GLUED = re.compile(rf"({FASTTEXT_LABELS}[^\s,;]+?)(?:[,;]|(?={FASTTEXT_LABELS}))")
Batches = Iterable[tuple[Any, list[Any]]]
_ROW = 'Write each row as an object, such as {"text": "...", "tags": ["a", "b"]}.'


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entry = dict(pairs)
    if len(entry) < len(pairs):
        repeated, _ = collections.Counter(key for key, _ in pairs).most_common(1)[0]
        raise InputError(f"the key {quoted(repeated)} comes twice in one object")
    return entry


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def _decoded(text: str, file: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause, line = f"{error.msg.removesuffix(' at')} at character {error.colno}", line + error.lineno - 1
    except (ValueError, RecursionError) as error:
        cause, line = str(error), 0 if "\n" in text else line
    raise InputError(f"is not valid JSON ({cause}). Correct it, or export it again.", file=file, row=line)


def parse_json(
    lines: Lines, found: Found, options: Options, like: Schema | None, source: Source
) -> Iterator[Block]:
    """Parse JSON or JSON Lines. Both occur under either extension, so the content decides."""
    while (ahead := lines.peek(1)) and _is_filler(ahead[0]):
        next(lines)
    if not ahead or _is_one_to_a_line(lines, options):
        records = (
            None if _is_filler(x) else (lines.number, _decoded(x, found.file, lines.number)) for x in lines
        )
        return _blocks(lines.batches(records), _keys_in(source, options), found, options, like)
    start = lines.number + 1
    document = _decoded("\n".join("" if _is_filler(line) else line for line in lines), found.file, start)
    rows = _rows_of(document, expected_names(options, like), found.file)
    found.file = ByRow(found.file)
    starts = range(0, len(rows), BATCH_ROWS)
    batches = (
        (range(at + 1, min(at + BATCH_ROWS, len(rows)) + 1), rows[at : at + BATCH_ROWS]) for at in starts
    )
    return _blocks(batches, _keys_of(rows), found, options, like)


def _keys_of(rows: Iterable[Any]) -> dict[str, None]:
    return dict.fromkeys(itertools.chain.from_iterable(row for row in rows if isinstance(row, dict)))


def _keys_in(source: Source, options: Options) -> dict[str, None]:
    """Return the keys of all lines up to any bad one, which parsing reports. A pipe cannot be read ahead."""
    if source.start is None:
        return {}

    def rows() -> Iterator[Any]:
        with contextlib.suppress(ValueError, RecursionError):
            lines = Lines(source.chunks(), source.name, options.encoding, live=False)
            yield from map(json.JSONDecoder(strict=False).decode, itertools.filterfalse(_is_filler, lines))

    position, keys = source.stream.tell(), _keys_of(rows())
    source.stream.seek(position)
    return keys


def _is_filler(line: str) -> bool:
    return not line or line.isspace() or line.startswith(("#", "//", "```"))


def _is_one_to_a_line(lines: Lines, options: Options) -> bool:
    first = lines.peek(1)[0].strip()
    if first[0] != "{":
        return first[0] != "[" and options.format == "jsonl"
    if first[-1] != "}":
        return options.format == "jsonl" and first != "{"
    if options.format == "jsonl" or (lines.live and not re.match(r'\{\s*"[^"]*"\s*:\s*[\[{]', first)):
        return True
    return not all(map(_is_filler, lines.peek(3, at_least=2)[1:]))


def _rows_of(document: Any, expected: set[str], file: str) -> list[Any]:
    """Return the rows of a list, of an object around one, or of the forms that pandas writes."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    names, values = list(document), list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(data := document.get("data"), list):
        names = list(map(str, document["columns"]))
        if all(isinstance(row, list) and len(row) == len(set(names)) == len(names) for row in data):
            return [dict(zip(names, row, strict=True)) for row in data]
        raise InputError(f"has rows that do not match its columns. {_ROW}", file=file)
    named = not expected.isdisjoint(name.casefold() for name in names)
    tables = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if tables and not named:
        if len(tables) > 1:
            raise InputError(
                "holds several lists of rows. Save the one to read as a file of its own.", file=file
            )
        return tables[0]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]
    if not values or not all(isinstance(value, dict) for value in values):
        return [document]
    if not (named or all(key.isdecimal() for key in values[0])):
        return values
    index = dict.fromkeys(itertools.chain.from_iterable(values))
    return [{name: column[key] for name, column in document.items() if key in column} for key in index]


def _blocks(
    batches: Batches, keys: dict[str, None], found: Found, options: Options, like: Schema | None
) -> Iterator[Block]:
    """Convert batches of objects. `keys` and those of the first batch are the columns."""
    converter, found.named = None, True
    n_cells = n_values = 0
    for numbers, rows in batches:
        for number, row in zip(numbers, rows, strict=True):
            if not isinstance(row, dict):
                raise InputError(f"is not a JSON object. {_ROW}", file=found.file, row=number)
        present = _keys_of(rows)
        keys = keys if converter else keys | present
        n_cells, n_values = n_cells + len(rows) * len(keys), n_values + sum(map(len, rows))
        if n_cells > max(CELL_ALLOWANCE, MAX_EXPANSION * n_values):
            cause = f"has {len(keys):,} keys, of which each row uses very few. Store it as LIBSVM text."
            raise InputError(cause, file=found.file)
        converter = converter or Converter.for_names(found, list(keys), options, like)
        if new := [key for key in present if key not in keys]:
            number = next(number for number, row in zip(numbers, rows, strict=True) if new[0] in row)
            _note_new_key(new[0], number, found)
        yield converter.block_of_columns(numbers, [[row.get(key) for row in rows] for key in keys])
    if converter is None and like and like.header:
        yield Converter.for_names(found, like.header, options, like).block_of_columns(
            [], [[]] * len(like.header)
        )


def _note_new_key(key: str, number: int, found: Found) -> None:
    if len(found.notes) < 100 and not any(note.startswith(f"Left out {quoted(key)}") for note in found.notes):
        found.notes.append(
            f"Left out {quoted(key)}, which the first rows lack and {place(found.file, number)} has. "
            "To use it, give it to the first row too, as null."
        )


def parse_fasttext(lines: Lines, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    if options.labels or options.tags:
        raise InputError(
            "is fastText's format, which marks its labels. Leave out ", Option("labels"), ".", file=found.file
        )
    # The two columns take the place of the training file's text and tags.
    text = like.columns[0] if like and like.columns and like.n_features == 1 else "text"
    labels = like.label_columns[0] if like and like.has_tag_column and like.label_columns else FASTTEXT_LABELS
    found.named = True
    converter = Converter.for_names(
        found, [labels, text], replace(options, tags=labels, text=(text,)), like and replace(like, named=True)
    )
    records = ((lines.number, line) if line.strip() else None for line in lines)
    whole = like is not None and any("," in name or ";" in name for name in like.label_names)
    for numbers, given in lines.batches(records):
        rows = given if whole else [_GLUED.sub(r"\1 ", row) for row in given]
        if rows != given:
            found.note("Took a comma or a semicolon as the end of a label.")
        texts = [FASTTEXT_LABEL.sub("", row).strip().removeprefix(", ") for row in rows]
        yield converter.block_of_columns(numbers, [list(map(FASTTEXT_LABEL.findall, rows)), texts])
