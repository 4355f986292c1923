"""Parquet files, read through pyarrow."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from jaxml.data.frames import columns_of, with_durations_like
from jaxml.data.schema import Schema
from jaxml.io.columns import Converter, note_arrow_types
from jaxml.io.guards import check_expansion, guarded, library_errors
from jaxml.io.limits import ARRAY_ALLOWANCE, CELL_ALLOWANCE
from jaxml.io.lines import BATCH_ROWS
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found

_BATCH_CELLS, _BUFFER = 2**20, 2**18


def parse_parquet(stream: BinaryIO, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    from pyarrow import parquet

    size, found.named = stream.seek(0, io.SEEK_END), True
    with library_errors(found.file, "Parquet"):
        file = parquet.ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False)
        names, groups = file.schema_arrow.names, map(file.metadata.row_group, range(file.num_row_groups))
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    check_expansion(sum(chunk.num_values for chunk in chunks), CELL_ALLOWANCE, size, found.file)
    check_expansion(sum(chunk.total_uncompressed_size for chunk in chunks), ARRAY_ALLOWANCE, size, found.file)
    note_arrow_types(file.schema_arrow, found)
    converter = Converter.for_names(found, names, options, like)
    longest = max(map(_dictionary_bytes, chunks), default=0)  # which each row of a batch might repeat
    rows = max(1, min(BATCH_ROWS, _BATCH_CELLS // max(len(names), 1), ARRAY_ALLOWANCE // (longest + 1)))
    batches = (
        (batch.num_rows, batch.nbytes, columns_of(with_durations_like(batch, like)))
        for group in range(file.num_row_groups)
        for batch in file.iter_batches(rows, row_groups=[group], use_threads=False)
    )
    done = expanded = 0
    for count, n_bytes, columns in guarded(batches, found.file, "Parquet"):
        check_expansion(expanded := expanded + n_bytes, ARRAY_ALLOWANCE, size, found.file)
        yield converter.block_of_columns(range(done + 1, done + count + 1), columns)
        done += count
    if not done:
        yield converter.block_of_columns([], [[]] * len(names))


def _dictionary_bytes(chunk: Any) -> int:
    if not chunk.has_dictionary_page or chunk.physical_type != "BYTE_ARRAY":
        return 0
    stored = max(chunk.data_page_offset - chunk.dictionary_page_offset, 0)
    return stored * chunk.total_uncompressed_size // max(chunk.total_compressed_size, 1)
