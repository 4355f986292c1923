"""Tells the formats apart and starts the right parser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from jaxml.datasets import arff, arrays, delimited, libsvm
from jaxml.datasets.layout import Block, Found, Layout
from jaxml.datasets.lines import Lines
from jaxml.datasets.options import TABLE_OPTIONS, Options
from jaxml.datasets.source import Source, peeked
from jaxml.datasets.wording import refusal

_MAGICS = {b"PK\x03\x04": "npz", b"MATLAB 5.0 MAT-file": "mat", b"MATLAB 7.3 MAT-file": "mat"}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\x93NUMPY": "a single .npy array",
    b"\x89HDF": "an HDF5 file",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}
# The end of a safetensors header's length, and the start of its JSON.
_SAFETENSORS_AT, _SAFETENSORS = 5, b'\0\0\0{"'
_SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".arff": "arff", ".mat": "mat", ".npz": "npz"}
_SUFFIXES |= dict.fromkeys([".svm", ".libsvm", ".svmlight"], "libsvm")
_LIBSVM_ROW = re.compile(r"(?:[-+0-9., \t]*[ \t])?(?:qid:\S+\s+)?[0-9]+:[^\s,;:]+(?:\s+[0-9]+:|\s*$|\s*#)")
_COMMENT = re.compile(r"#+(\s|$)")
_ONLY_LABELS = re.compile(r"[0-9, ]*")
_SNIFFED_LINES = 50


def parsed(
    source: Source, options: Options, like: Layout | None, *, live: bool
) -> tuple[Found, Iterator[Block]]:
    """The file's blocks from its start. What is found out about it is filled in as they are read."""
    head, chunks = peeked(source.chunks(), (*_MAGICS, *_UNREADABLE))
    if not head:
        raise refusal(source.name, "is empty. Check that it is the right file.")
    for magic, kind in _UNREADABLE.items():
        if head.startswith(magic):
            raise refusal(source.name, f"is {kind}, which is not read. Save it as CSV or .npz.")
    if head[_SAFETENSORS_AT:].startswith(_SAFETENSORS):
        raise refusal(source.name, "is a saved model or another safetensors file. Pass a file of rows here.")
    by_name = _SUFFIXES.get(source.plain_name.suffix.lower())
    by_magic = next((kind for magic, kind in _MAGICS.items() if head.startswith(magic)), None)
    chosen = options.format or by_magic or by_name
    if chosen in ("npz", "mat"):
        _check_options_apply(options, chosen, source.name)
        found = Found(source.name, [])
        return found, arrays.parse(b"".join(chunks), found, replace(options, format=chosen))
    lines = Lines(chunks, source.name, options.encoding, live=live)
    found = Found(source.name, lines.notes)
    _skip_long_preamble(lines)
    options = replace(options, format=chosen or _by_content(lines, options, like))
    _check_options_apply(options, options.format, source.name)
    if options.format == "arff":
        return found, arff.parse(lines, found, options, like, source)
    parse = libsvm.parse if options.format == "libsvm" else delimited.parse
    return found, parse(lines, found, options, like)


def _skip_long_preamble(lines: Lines) -> None:
    """Keeps comments from filling the lines that are sniffed. The last stays, as it may be a header."""
    while any(map(_COMMENT.match, lines.peek(1))) and any(map(_COMMENT.match, lines.peek(2, 2)[1:])):
        next(lines)


def _by_content(lines: Lines, options: Options, like: Layout | None) -> str:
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
    if any(map(_LIBSVM_ROW.match, rows)):
        return "libsvm"
    if options.labels or options.tags or not rows:
        return "csv"
    # Rows without features look like CSV, so other evidence has to decide.
    expected = like is not None and like.index_base is not None
    counts = libsvm.COUNTS_LINE.fullmatch(rows[0]) and not any(map(libsvm.COUNTS_LINE.fullmatch, rows[1:]))
    return "libsvm" if counts or (expected and all(map(_ONLY_LABELS.fullmatch, rows))) else "csv"


def _check_options_apply(options: Options, kind: str | None, file: str) -> None:
    by_format = {
        "arff": TABLE_OPTIONS,
        "libsvm": ("index_base", "n_features"),
        "npz": ("split",),
        "mat": ("split",),
    }
    applies = by_format.get(kind or "", (*TABLE_OPTIONS, "header", "delimiter", "decimal"))
    options.check_only((*applies, "format", "encoding"), kind or "", file)
