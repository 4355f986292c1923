"""`jaxml train --ridge-regression` on a file that need not fit in memory."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxml.cli.files import need_labels, noted
from jaxml.data.blank import BlankTexts
from jaxml.data.dataset import joined
from jaxml.datasets import Dataset, Preparation, reader
from jaxml.errors import InputError
from jaxml.io.options import Options
from jaxml.runtime.warning import muted

# A smaller file is read once, and held.
LARGE_BYTES = 2**26
# Scales, categories and words come from at most this many rows, and this many of their cells.
_SAMPLE_ROWS, _SAMPLE_CELLS = 100_000, 2**24
_BLOCK_ROWS = 4096


def is_large(source: str) -> bool:
    """A pipe never is, since it cannot be read again."""
    path = Path(source).expanduser()
    return source != "-" and path.is_file() and path.stat().st_size > LARGE_BYTES


def sampled(source: str, options: Options, seed: int) -> tuple[Dataset, int]:
    """Rows drawn evenly from all of the file, and how many it has."""
    rng, kept, draws, share, rows = np.random.default_rng(seed), [], np.zeros(0), 1.0, 0
    for block in map(noted, reader.blocks(source, options, None, rows=_BLOCK_ROWS)):
        table, labels = block._table, need_labels(block, source)
        cells = table.numbers.size + len(block) * (len(table.non_numeric) + labels.n_labels)
        drawn, rows = rng.random(len(block)), rows + len(block)
        kept.append(block.take(drawn < share))
        draws = np.r_[draws, drawn[drawn < share]]
        if len(draws) > min(_SAMPLE_ROWS, max(_BLOCK_ROWS, _SAMPLE_CELLS * len(block) // cells)):
            share /= 2
            kept, draws = [joined(kept).take(draws < share)], draws[draws < share]
    if not rows:
        raise InputError(f"{source} has no rows. Check that it is the right file.")
    return joined(kept), rows


def prepared(source: str, options: Options, preparation: Preparation) -> Iterator[tuple[Any, Any]]:
    """One more pass. What the sample lacked, such as a rare category or word, is no fault of the file's."""
    for block in reader.blocks(source, options, reader.schema_of(preparation), rows=_BLOCK_ROWS):
        with muted(BlankTexts):
            X = preparation.transform(block._table)
        yield X, block._labels
