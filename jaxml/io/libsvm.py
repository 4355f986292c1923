"""LIBSVM multi-label text, with or without the header line of the Extreme Classification Repository.

scikit-learn's reader drops or rejects some valid rows and names no line, so this one is our own.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxml.data.schema import Schema, positions
from jaxml.data.tags import Tags
from jaxml.errors import InputError, Message, Option, counted, quoted
from jaxml.io.limits import MAX_FEATURES, MAX_LABELS
from jaxml.io.lines import Lines
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found

COUNTS_LINE = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s+([0-9]{1,18})\s*")
_PAIR = np.dtype([("index", np.int64), ("value", np.float64)])
_LABEL = re.compile(r"([-+]?[0-9]{1,18})(?:\.0*)?")
_QUERY = re.compile(r"(?<!\S)qid:\S+")


class _Counts(NamedTuple):
    rows: int
    features: int
    labels: int


def parse(lines: Lines, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    if options.labels or options.tags:
        raise InputError(
            "is LIBSVM text, whose labels start each row. Leave out ", Option("labels"), ".", file=found.file
        )
    found.indexed = True
    counts = _counts(lines)
    if counts:
        found.index_base, found.n_features = options.index_base or 0, counts.features
        found.label_names = None if options.labels is False else positions(counts.labels)
    total = 0
    for numbers, rows in lines.batches(_records(lines)):
        total += len(rows)
        tags = None if options.labels is False else _labels(lines, numbers, rows, counts)
        X = _features(lines, numbers, [text.split() for _, text in rows])
        if counts:
            _check_width(lines, numbers, X, counts.features, found.index_base or 0)
        yield Block(X, {}, tags, numbers)
    if counts and total != counts.rows:
        raise InputError(
            f"its header says {counted(counts.rows, 'row')}, but it has {total:,}. "
            "Copy the file again, or correct the header.",
            file=found.file,
        )


def _counts(lines: Lines) -> _Counts | None:
    while (ahead := lines.peek(1)) and (not ahead[0] or ahead[0].lstrip().startswith("#")):
        next(lines)
    if not ahead or not (match := COUNTS_LINE.fullmatch(ahead[0].partition("#")[0])):
        return None
    next(lines)
    counts = _Counts(*map(int, match.groups()))
    if counts.features > MAX_FEATURES or counts.labels > MAX_LABELS:
        raise lines.error(
            f"declares {counts.features:,} features and {counts.labels:,} labels, but at most "
            f"{MAX_FEATURES:,} and {MAX_LABELS:,} are read. Renumber the ones in use."
        )
    return counts


def _records(lines: Lines) -> Iterator[tuple[int, tuple[str, str]] | None]:
    """Yield each row as the text of its labels and of its features."""
    for line in lines:
        text = line.partition("#")[0]
        if "q" in text:
            text = _QUERY.sub("", text)
        colon = text.find(":")
        if colon >= 0:
            start = max(text.rfind(" ", 0, colon), text.rfind("\t", 0, colon)) + 1
            yield lines.number, (text[:start], text[start:])
        elif text.strip() or line == " ":  # writers give a row with nothing in it as one space
            yield lines.number, (text, "")
        else:
            yield None


@functools.lru_cache(maxsize=4096)
def _label(text: str) -> str | None:
    match = _LABEL.fullmatch(text)
    return str(int(match[1])) if match else None


def _labels(
    lines: Lines, numbers: list[int], rows: list[tuple[str, str]], counts: _Counts | None
) -> list[Tags]:
    known: dict[str, Tags] = {}
    for line, (text, _) in zip(numbers, rows, strict=True):
        if text in known:
            continue
        labels = [_label(part) for part in map(str.strip, text.split(",")) if part]
        tags = known[text] = tuple(filter(None, labels))
        if len(tags) < len(labels):
            cause = "is not a list of labels. A row looks like 0,3 1:0.5 7:2, and a comment starts with #."
            raise lines.error(f"{quoted(text.strip())} {cause}", line=line)
        if counts and (outside := [tag for tag in tags if not 0 <= int(tag) < counts.labels]):
            raise lines.error(
                f"has label {outside[0]}, which needs {int(outside[0]) + 1} labels, but the header says "
                f"{counts.labels}, numbered from 0. Correct the row or the header.",
                line=line,
            )
    return [known[text] for text, _ in rows]


def _pairs(tokens: list[str]) -> np.ndarray | None:
    if not tokens:
        return np.empty(0, _PAIR)
    try:
        return np.loadtxt(tokens, dtype=_PAIR, delimiter=":", comments=None, ndmin=1)
    except ValueError:
        return None


def _features(lines: Lines, numbers: list[int], rows: list[list[str]]) -> sparse.csr_array:
    tokens: list[str] = []
    for row in rows:
        tokens += row
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)

    def error(at: int, cause: str) -> InputError:
        return lines.error(f"{quoted(tokens[at])} {cause}", line=line_of(at, starts, numbers))

    pairs = _pairs(tokens)
    if pairs is None:
        raise error(_first_bad(tokens), "is not a feature. Write index:value, such as 7:0.5.")
    indices, values = pairs["index"], pairs["value"].copy()
    if (outside := (indices < 0) | (indices > MAX_FEATURES)).any():
        cause = f"has an index outside 0 to {MAX_FEATURES:,}. Renumber the features in use."
        raise error(int(outside.argmax()), cause)
    if np.isinf(values).any():
        raise error(int(np.isinf(values).argmax()), "is not finite. Replace it, or write nan for missing.")
    shape = len(rows), int(indices.max(initial=-1)) + 1
    return _canonical(
        sparse.csr_array((values, indices.astype(np.int32), starts), shape=shape), lines, numbers
    )


def _first_bad(tokens: list[str]) -> int:
    low, high = 0, len(tokens)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _pairs(tokens[low:middle]) is None else (middle, high)
    return low


def line_of(entry: int, starts: np.ndarray, numbers: Sequence[int]) -> int:
    """Return the line that holds a stored entry of a CSR matrix."""
    return numbers[int(np.searchsorted(starts, entry, side="right")) - 1]


def _canonical(X: sparse.csr_array, lines: Lines, numbers: list[int]) -> sparse.csr_array:
    """Sort each row's indices, and raise if a row gives an index twice."""
    if not X.has_canonical_format:
        X.sort_indices()
        repeated = np.setdiff1d(np.flatnonzero(np.diff(X.indices) == 0) + 1, X.indptr)
        if repeated.size:
            line = line_of(repeated[0], X.indptr, numbers)
            raise lines.error(f"gives index {X.indices[repeated[0]]} twice. Keep one value.", line=line)
    return X


def _check_width(lines: Lines, numbers: list[int], X: sparse.csr_array, width: int, base: int) -> None:
    if X.shape[1] > width + base:
        at = int(X.indices.argmax())
        raise lines.error(
            Message(
                f"has index {X.indices[at]}, which needs {X.shape[1] - base} features, but the header "
                f"says {width}, numbered from {base}. Correct the header, or check ",
                Option("index_base"),
                ".",
            ),
            line=line_of(at, X.indptr, numbers),
        )
