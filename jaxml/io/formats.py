"""Detects a file's format and starts its parser."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from jaxml.data.schema import Schema
from jaxml.errors import ByRow, InputError
from jaxml.io import arff, arrays, arrow, delimited, libsvm, plain_texts, records, xlsx
from jaxml.io.limits import MAX_JSON_LINE, MAX_LINE
from jaxml.io.lines import Lines
from jaxml.io.options import TABLE_OPTIONS, Options
from jaxml.io.parsed import Block, Found
from jaxml.io.source import Source, peeked

_ZIP, _PARQUET, _FEATHER = b"PK\x03\x04", b"PAR1\x15", b"ARROW1\0\0"
_MAGICS = {_ZIP: "npz", _PARQUET: "parquet", b"MATLAB 5.0 MAT-file": "mat", b"MATLAB 7.3 MAT-file": "mat"}
_MAGICS |= {_FEATHER: "feather"}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook",
    b"\x93NUMPY": "a single .npy array",
    b"\x89HDF": "an HDF5 file",
}
# The end of a safetensors header's length, and the start of its JSON.
_SAFETENSORS_AT, _SAFETENSORS = 5, b'\0\0\0{"'
_SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".arff": "arff", ".mat": "mat", ".npz": "npz"}
_SUFFIXES |= dict.fromkeys([".svm", ".libsvm", ".svmlight"], "libsvm")
_SUFFIXES |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".parquet": "parquet", ".xlsx": "xlsx"}
_SUFFIXES |= dict.fromkeys([".feather", ".arrow"], "feather")
_DELIMITED = (*TABLE_OPTIONS, "header", "delimiter", "decimal")
# Each format's parser, and the options that apply to it.
_FORMATS: dict[str, tuple[Callable[..., Iterator[Block]], tuple[str, ...]]] = {
    **dict.fromkeys(["csv", "tsv"], (delimited.parse, _DELIMITED)),
    **dict.fromkeys(["json", "jsonl"], (records.parse_json, (*TABLE_OPTIONS, "decimal"))),
    **dict.fromkeys(["npz", "mat"], (arrays.parse, ("split",))),
    "arff": (arff.parse, TABLE_OPTIONS),
    "libsvm": (libsvm.parse, ("index_base", "n_features")),
    "fasttext": (records.parse_fasttext, ()),
    "parquet": (arrow.parse_parquet, (*TABLE_OPTIONS, "decimal")),
    "feather": (arrow.parse_feather, (*TABLE_OPTIONS, "decimal")),
    "xlsx": (xlsx.parse_xlsx, (*TABLE_OPTIONS, "header", "decimal", "sheet")),
}
_JSON_START = re.compile(r'\s*(?:\[\s*)?(?:\{\s*(?:"[^\t]*)?)?')
_LIBSVM_ROW = re.compile(r"(?:[-+0-9., \t]*[ \t])?(?:qid:\S+\s+)?[0-9]+:[^\s,;:]+(?:\s+[0-9]+:|\s*$|\s*#)")
_FASTTEXT_ROW = re.compile(rf"{records.FASTTEXT_LABELS}[^\s,;]+\s")
_COMMENT = re.compile(r"#+(\s|$)")
_ONLY_LABELS = re.compile(r"[0-9, ]*")
_SNIFFED_LINES = 50


def parsed(
    source: Source, options: Options, like: Schema | None, *, live: bool
) -> tuple[Found, Iterator[Block]]:
    """Return the facts about a file and its blocks. The facts are filled in as the blocks are read."""
    head, chunks = peeked(source.chunks(), (*_MAGICS, *_UNREADABLE))
    if not head:
        raise InputError("is empty. Check that it is the right file.", file=source.name)
    for magic, kind in _UNREADABLE.items():
        if head.startswith(magic):
            raise InputError(
                f"is {kind}, which is not read. Save it as CSV, .xlsx or .npz.", file=source.name
            )
    if head[_SAFETENSORS_AT:].startswith(_SAFETENSORS):
        raise InputError(
            "is a saved model or another safetensors file. Pass a file of rows here.", file=source.name
        )
    by_name = _SUFFIXES.get(source.plain_name.suffix.lower())
    by_magic = next((kind for magic, kind in _MAGICS.items() if head.startswith(magic)), None)
    chosen = options.format or by_magic or by_name
    if chosen in ("npz", "mat", "parquet", "feather", "xlsx"):
        stream = source.seekable({"parquet": _PARQUET, "feather": _FEATHER}.get(chosen, _ZIP), chunks)
        if not options.format and chosen == "npz" and (by_name == "xlsx" or xlsx.is_workbook(stream)):
            chosen = "xlsx"
        stream.seek(0)
        found, options = Found(ByRow(source.name), []), replace(options, format=chosen)
        return found, _parser(options, source.name)(stream, found, options, like)
    longest = MAX_JSON_LINE if chosen == "json" else MAX_LINE
    lines = Lines(chunks, source.name, options.encoding, live=live, longest=longest)
    found = Found(source.name, lines.notes, live=live)
    if like and plain_texts.are_plain(lines, options, like, by_name):
        return found, plain_texts.parse(lines, found, options, like)
    _skip_long_preamble(lines)
    if chosen in ("csv", "tsv") and not options.format and _is_misnamed_fasttext(lines, options, like):
        chosen = "fasttext"
    options = replace(options, format=chosen or _by_content(lines, options, like))
    beside = (source,) if options.format in ("arff", "json", "jsonl") else ()  # for its XML, or its keys
    return found, _parser(options, source.name)(lines, found, options, like, *beside)


def parsed_folder(
    folder: Path, options: Options, like: Schema | None, *, live: bool
) -> tuple[Found, Iterator[Block]]:
    """Return the same for a folder of Parquet files."""
    found = Found(ByRow(str(folder)), [])
    options.check_only((*_FORMATS["parquet"][1], "format"), "parquet", found.file)
    return found, arrow.parse_folder(folder, found, options, like)


def _parser(options: Options, file: str) -> Callable[..., Iterator[Block]]:
    parse, applying = _FORMATS[options.format or "csv"]
    options.check_only((*applying, "format", "encoding"), options.format or "csv", file)
    return parse


def _skip_long_preamble(lines: Lines) -> None:
    """Skip leading comments, which would fill the sample. The last one stays, as it may be a header."""
    while any(map(_COMMENT.match, lines.peek(1))) and any(map(_COMMENT.match, lines.peek(2, 2)[1:])):
        next(lines)


def _is_fasttext(rows: list[str], like: Schema | None) -> bool:
    """Return whether rows have fastText labels."""
    return bool(records.FASTTEXT_LABEL.search(rows[0])) or any(
        row.startswith(records.FASTTEXT_LABELS) or (like and records.FASTTEXT_LABEL.search(row))
        for row in rows
    )


def _is_misnamed_fasttext(lines: Lines, options: Options, like: Schema | None) -> bool:
    """Return whether most lines start with a fastText label, and no label columns were named."""
    if (
        options.labels is not None
        or options.tags
        or (like and like.label_columns != (records.FASTTEXT_LABELS,))
    ):
        return False
    rows = lines.peek(_SNIFFED_LINES)
    return sum(bool(_FASTTEXT_ROW.match(row)) for row in rows) * 2 > len(rows)


def _by_content(lines: Lines, options: Options, like: Schema | None) -> str:
    """Return the format of a text file whose name does not give it."""
    while (ahead := lines.peek(1)) and (not ahead[0] or ahead[0].lstrip().startswith("%")):
        if ahead[0].count(",") > 1 and not ahead[0].startswith("% "):
            break
        next(lines)
    wanted = 1
    while True:
        ahead = lines.peek(_SNIFFED_LINES, at_least=wanted)
        rows = [line[:1000] for line in ahead if line.strip() and not line.lstrip().startswith("#")]
        if rows or len(ahead) < wanted or len(ahead) == _SNIFFED_LINES:
            break
        wanted = len(ahead) + 1
    if rows and rows[0].lstrip().lower().startswith(("@relation", "@attribute")):
        return "arff"
    if rows and _JSON_START.fullmatch(rows[0]):
        return "json"
    if rows and not (options.labels or options.tags) and _is_fasttext(rows, like):
        return "fasttext"
    if any(map(_LIBSVM_ROW.match, rows)):
        return "libsvm"
    if options.labels or options.tags or not rows:
        return "csv"
    # Rows without features look like CSV, so other evidence has to decide.
    expected = like is not None and like.index_base is not None
    counts = libsvm.COUNTS_LINE.fullmatch(rows[0]) and not any(map(libsvm.COUNTS_LINE.fullmatch, rows[1:]))
    return "libsvm" if counts or (expected and all(map(_ONLY_LABELS.fullmatch, rows))) else "csv"
