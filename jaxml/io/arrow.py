"""Parquet files, folders of them, and Feather files, read through pyarrow."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from jaxml.data.frames import columns_of, with_durations_like
from jaxml.data.schema import Schema
from jaxml.errors import InputError
from jaxml.io.columns import Converter, note_arrow_types
from jaxml.io.guards import check_expansion, guarded, library_errors
from jaxml.io.limits import ARRAY_ALLOWANCE, CELL_ALLOWANCE
from jaxml.io.lines import BATCH_ROWS
from jaxml.io.options import Options
from jaxml.io.parsed import Block, Found

_BATCH_CELLS, _BUFFER = 2**20, 2**18


def parse_parquet(stream: BinaryIO, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    from pyarrow import parquet

    size = stream.seek(0, io.SEEK_END)
    with library_errors(found.file, "Parquet"):
        file = parquet.ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False)
    rows = _checked_batch_rows([file.metadata], size, found.file)
    batches = (
        batch
        for group in range(file.num_row_groups)
        for batch in file.iter_batches(rows, row_groups=[group], use_threads=False)
    )
    yield from _blocks(file.schema_arrow, _joined(batches, rows), size, "Parquet", found, options, like)


def parse_folder(folder: Path, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    """Read the parts in the order of their numbers. A subfolder such as year=2024 adds a column."""
    import pyarrow as pa
    from pyarrow import dataset

    paths = [path for path in folder.rglob("*") if _is_part(path, folder)]
    if not paths:
        raise InputError("is a folder with no Parquet files. Pass the file to read.", file=found.file)
    names = sorted(map(str, paths), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    layout = {"format": "parquet", "partitioning": "hive", "partition_base_dir": str(folder)}
    with library_errors(found.file, "Parquet"):
        whole = dataset.dataset(names, **layout)
        parts = list(whole.get_fragments())
        schemas, metadata = [part.physical_schema for part in parts], [part.metadata for part in parts]
    if odd := next(
        (p for p, s in zip(parts, schemas, strict=True) if set(s.names) != set(schemas[0].names)), None
    ):
        cause = f"{Path(odd.path).name} has other columns than {Path(names[0]).name}. Read them separately."
        raise InputError(cause, file=found.file)
    with library_errors(found.file, "Parquet"):
        schema = pa.unify_schemas([whole.schema, *schemas], promote_options="permissive")
    size = sum(path.stat().st_size for path in paths)
    rows = _checked_batch_rows(metadata, size, found.file)
    batches = (
        batch for part in parts for batch in part.to_batches(schema, batch_size=rows, use_threads=False)
    )
    yield from _blocks(schema, _joined(batches, rows), size, "Parquet", found, options, like)


def parse_feather(stream: BinaryIO, found: Found, options: Options, like: Schema | None) -> Iterator[Block]:
    """Read Arrow's format for files, or that for streams."""
    from pyarrow import ipc

    is_file, size = stream.read(6) == b"ARROW1", stream.seek(0, io.SEEK_END)
    stream.seek(0)
    with library_errors(found.file, "Feather"):
        file = ipc.open_file(stream) if is_file else ipc.open_stream(stream)
    stored = map(file.get_batch, range(file.num_record_batches)) if is_file else file
    rows = _batch_rows(len(file.schema))
    batches = (batch.slice(start, rows) for batch in stored for start in range(0, batch.num_rows, rows))
    yield from _blocks(file.schema, _joined(batches, rows), size, "Feather", found, options, like)


def _is_part(path: Path, folder: Path) -> bool:
    if not path.is_file() or any(part.startswith((".", "_")) for part in path.relative_to(folder).parts):
        return False
    with path.open("rb") as stream:
        return path.suffix == ".parquet" or stream.read(4) == b"PAR1"


def _joined(batches: Iterable[Any], rows: int) -> Iterator[Any]:
    """Join small batches, since the first one decides the columns' types."""
    import pyarrow as pa

    waiting, count = [], 0
    for batch in batches:
        waiting.append(batch)
        if 2 * (count := count + batch.num_rows) > rows:
            yield pa.Table.from_batches(waiting)
            waiting, count = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _blocks(
    schema: Any,
    batches: Iterable[Any],
    size: int,
    kind: str,
    found: Found,
    options: Options,
    like: Schema | None,
) -> Iterator[Block]:
    found.named = True
    note_arrow_types(schema, found)
    converter = Converter.for_names(found, schema.names, options, like)
    converted = ((b.num_rows, b.nbytes, columns_of(with_durations_like(b, like))) for b in batches)
    done = expanded = 0
    for count, n_bytes, columns in guarded(converted, found.file, kind):
        check_expansion(expanded := expanded + n_bytes, ARRAY_ALLOWANCE, size, found.file)
        check_expansion((done + count) * len(columns), CELL_ALLOWANCE, size, found.file)
        yield converter.block_of_columns(range(done + 1, done + count + 1), columns)
        done += count
    if not done:
        yield converter.block_of_columns([], [[]] * len(schema))


def _batch_rows(width: int, longest: int = 0) -> int:
    return max(1, min(BATCH_ROWS, _BATCH_CELLS // max(width, 1), ARRAY_ALLOWANCE // (longest + 1)))


def _checked_batch_rows(metadata: list[Any], size: int, file: str) -> int:
    """Refuse Parquet that would expand too far, and return the rows to convert at a time."""
    with library_errors(file, "Parquet"):
        groups = [one.row_group(i) for one in metadata for i in range(one.num_row_groups)]
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    check_expansion(sum(chunk.num_values for chunk in chunks), CELL_ALLOWANCE, size, file)
    check_expansion(sum(chunk.total_uncompressed_size for chunk in chunks), ARRAY_ALLOWANCE, size, file)
    # Each row of a batch might repeat a dictionary's longest entry.
    return _batch_rows(metadata[0].num_columns, max(map(_dictionary_bytes, chunks), default=0))


def _dictionary_bytes(chunk: Any) -> int:
    if not chunk.has_dictionary_page or chunk.physical_type != "BYTE_ARRAY":
        return 0
    stored = max(chunk.data_page_offset - chunk.dictionary_page_offset, 0)
    return stored * chunk.total_uncompressed_size // max(chunk.total_compressed_size, 1)
