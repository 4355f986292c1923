"""Reading a file whole or in blocks."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxml.data.checks import as_count
from jaxml.data.dataset import Dataset, joined
from jaxml.data.labels import Labels
from jaxml.data.schema import Schema
from jaxml.datasets.like import schema_of
from jaxml.errors import InputError, needing_full_install
from jaxml.io import memory
from jaxml.io.align import Aligner, assembled
from jaxml.io.formats import parsed, parsed_folder
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found
from jaxml.io.source import opened
from jaxml.io.survey import Survey
from jaxml.runtime.warning import warn


def read(source: Any, *, labels: Any = None, like: Any = None, **options: Any) -> Dataset:
    """Read a file, plain or compressed with gzip, bzip2, xz or zstd, or data in memory.

    Parameters
    ----------
    source : path, "-", file or data
        CSV, TSV, JSON Lines, JSON, Parquet or a folder of it, Feather, .xlsx, fastText's format, ARFF,
        LIBSVM, .npz or .mat; "-" is standard input.
        In memory: a pandas or polars DataFrame, an Arrow table, dicts, texts or a matrix.
    labels : str, list of str, int or False, optional
        The label columns: names, a pattern such as "Class*", 6 for the first six or -6 for the last six.
        One column may hold tags. For ARFF, also the path of Mulan's XML; for .npz and .mat, an array's
        name. False reads no labels. Not needed where the file or `like` says which they are.
        For data in memory, also the labels themselves: a list of tags for each row, or a matrix.
    like : Dataset, Preparation or model, optional
        The result gets the columns, kinds, index base and label order of its training data, and each
        difference is a warning. The file need not have labels.
    **options
        tags, ids, ignore, numeric, categorical, text, dates : str or list of str
            Columns to take as such, whatever they look like.
        missing : str or list of str
            Further words that mean a missing value.
        date_order : {"dmy", "mdy", "ymd"}
            The order of day, month and year, for dates that do not show it.
        format : str
            "csv", "tsv", "jsonl", "json", "parquet", "feather", "xlsx", "fasttext", "arff", "libsvm",
            "npz" or "mat".
        sheet : str
            The name of a workbook's sheet.
        header : bool
            Whether the file has one.
        delimiter, decimal, tag_separator, encoding : str
            These overrule detection.
        index_base, n_features : int
            The first index (0 or 1) and the number of features in LIBSVM text.
        split : {"train", "test"}
            One part of an .npz or .mat file that has both.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If the file is damaged, ambiguous or beyond the limits. The message gives the line and a remedy.

    Examples
    --------
    >>> train = datasets.read("train.csv", labels="tags")
    >>> test = datasets.read("test.csv", like=train)
    """
    with needing_full_install():
        return _warned(whole(*_checked(source, labels=labels, **options), schema_of(like)))


def read_blocks(
    source: Any,
    *,
    rows: int = 1024,
    skip: int = 0,
    add_labels: bool = False,
    like: Any = None,
    **options: Any,
) -> Iterator[Dataset]:
    """Read text formats and Parquet in bounded memory. Rows from a pipe are yielded as soon as they arrive.

    Without `like`, a file is first read through once, so that its blocks agree with `read`. A pipe's
    columns are settled by the rows that come first, and its tags are added as they appear.

    Parameters
    ----------
    source, like, **options
        As for `read`, `labels` included.
    rows : int
        Rows in a block. The last block and those from a pipe may have fewer, but never none.
    skip : int
        Rows to pass over first.
    add_labels : bool
        Append labels that `like` lacks, from the block where each first occurs, and do not leave them out.

    Yields
    ------
    Dataset

    Examples
    --------
    >>> sum(len(block) for block in datasets.read_blocks("train.csv", labels="tags"))
    """
    rows, skip = as_count(rows, "rows", at_least=1), as_count(skip, "skip")
    (source, checked), schema = _checked(source, **options), schema_of(like)
    return (_warned(b) for b in blocks(source, checked, schema, rows=rows, skip=skip, add_labels=add_labels))


def _checked(source: Any, labels: Any = None, **options: Any) -> tuple[Any, Options]:
    if memory.is_in_memory(source):
        separate = memory.is_label_data(labels, source)
        source, labels = (memory.Rows(source, labels), None) if separate else (memory.Rows(source), labels)
    return source, Options.checked(labels=labels, **options)


@contextlib.contextmanager
def _parser(source: Any, options: Options) -> Iterator[tuple[Callable[..., Any], bool]]:
    """Yield a function that parses the input from its start, and whether the input is a pipe."""
    if isinstance(source, memory.Rows):
        yield lambda like, live: memory.parse(source, options, like), False
    elif isinstance(source, str | os.PathLike) and (folder := Path(source).expanduser()).is_dir():
        yield functools.partial(parsed_folder, folder, options), False
    else:
        with opened(source) as stream:
            yield functools.partial(parsed, stream, options), stream.start is None


def _warned(data: Dataset) -> Dataset:
    for difference in data.differences:
        warn(difference)
    return data


def whole(
    source: Any,
    options: Options,
    like: Schema | None,
    *,
    add_labels: bool = False,
    implied: Sequence[str] = (),
) -> Dataset:
    """Like `read`, but leave it to the caller to show the differences."""
    with _parser(source, options) as (parse, _):
        found, arriving = parse(like, live=False)
        return assembled(found, list(arriving), options, like, add_labels=add_labels, implied=implied)


def blocks(
    source: Any,
    options: Options,
    like: Schema | None,
    *,
    rows: int,
    skip: int = 0,
    add_labels: bool = False,
    implied: Sequence[str] = (),
) -> Iterator[Dataset]:
    """Like `read_blocks`, but leave it to the caller to show the differences."""
    with _parser(source, options) as (parse, live):
        schema, notes = like, []
        if like is None and not live:
            found, raw = parse(None, live=False)
            schema, notes = Survey(found, options, raw).schema(complete=True), found.notes
        found, raw = parse(like, live=live)
        if schema is None:
            first = list(itertools.islice(raw, 1))
            schema, raw = Survey(found, options, first).schema(complete=False), itertools.chain(first, raw)
        own = like is None
        aligner = Aligner(found, schema, options, own=own, add_labels=add_labels or own, implied=implied)
        aligned = map(aligner.dataset, _without_first(raw, skip, found))
        shown: set[str] = set()
        width = len(schema.label_names)
        for block in _regrouped(aligned, rows, live=live):
            block = _with_labels_so_far(block, width)
            width = len(block.label_names)
            new = tuple(note for note in dict.fromkeys(notes + found.notes) if note not in shown)
            shown.update(new)
            yield block._with(Y=block._labels if width or live or add_labels else None, notes=new)


def _without_first(raw: Iterable[Block], skip: int, found: Found) -> Iterator[Block]:
    left = skip
    for block in raw:
        count = block.numbers.shape[0]
        if 0 < left < count:
            numbers, others, labels, lines = block
            others = {name: cells[left:] for name, cells in others.items()}
            labels = (
                labels.take(slice(left, None)) if isinstance(labels, Labels) else labels and labels[left:]
            )
            block = Block(numbers[left:], others, labels, lines and lines[left:])
        if left < count:
            yield block
        left = max(left - count, 0)
    if left:
        cause = f"has {skip - left:,} rows, so {skip:,} cannot be skipped. Check that it is the same file."
        raise InputError(cause, file=found.file)


def _regrouped(batches: Iterable[Dataset], rows: int, *, live: bool) -> Iterator[Dataset]:
    waiting: list[Dataset] = []
    for batch in batches:
        waiting.append(batch)
        count = sum(map(len, waiting))
        if count < rows and not live:
            continue
        data, ready = joined(waiting), count if live else count - count % rows
        for start in range(0, ready, rows):
            yield data.take(slice(start, start + rows))
            data = data._with(differences=())
        waiting = [data.take(slice(ready, None))] if ready < count else []
    if waiting:
        yield joined(waiting)


def _with_labels_so_far(block: Dataset, known: int) -> Dataset:
    """Hold back added tags until their first row, so that blocks do not depend on how input arrived."""
    schema, labels = block._schema, block._labels
    if labels is None or labels.n_labels == known or (schema.label_columns and not schema.has_tag_column):
        return block
    width = max(known, int(labels.positive.indices.max(initial=-1)) + 1)
    schema = replace(schema, label_names=schema.label_names[:width])
    return block._with(Y=labels.select(np.arange(width)), _schema=schema)
