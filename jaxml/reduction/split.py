"""The two-level split of the rows into blocks of neighbours. It is blind to labels, so all share it."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.kernels.functions import Precomputed, ProductKernel
from jaxml.matrices.engine import Engine
from jaxml.matrices.rows import Rows
from jaxml.runtime import threads


def blocks(engine: Engine, rows: Rows, group_size: int, block_size: int) -> list[np.ndarray]:
    """Positions in `rows`, block by block. Blocks that follow each other lie near each other."""
    diagonal = engine.diagonal(rows)
    done, waiting = [], [np.arange(len(rows))]
    while waiting:
        part = waiting.pop()
        if len(part) <= min(group_size, block_size):
            done.append(part)
            continue
        # The last row was the farthest from the anchor before, so each cut takes a new direction.
        with np.errstate(all="ignore"):  # an overflow is refused with the blocks' own values
            distance = diagonal[part] - 2 * _column(engine, rows.take(part), rows.take(part[-1:]))
        part = part[np.argsort(distance, kind="stable")]
        # A group's blocks are made equal, since a small remainder would have a poor hull.
        pieces = 2 if len(part) > group_size else -(-len(part) // block_size)
        cut = -(-len(part) // pieces)
        waiting += [part[cut:], part[:cut]]
    return done


def _column(engine: Engine, rows: Rows, anchor: Rows) -> np.ndarray:
    """The kernel of each row with one anchor. Only kernels with no product form need compiled code."""
    kernel, (at,) = engine.kernel, anchor.index
    values: Any = rows.values
    if isinstance(kernel, Precomputed):
        line = values[[at]]
        return (line.toarray() if sparse.issparse(line) else line)[0, rows.index]
    if isinstance(kernel, ProductKernel):
        vector = values[[at]].toarray()[0] if sparse.issparse(values) else values[at]
        parts = np.array_split(rows.index, -(-len(rows) // engine.tile))
        # einsum, since `@` would leave BLAS threads spinning on the cores that the compiler needs.
        times = operator.matmul if sparse.issparse(values) else functools.partial(np.einsum, "ij,j")
        products = np.concatenate([times(values[part], vector) for part in parts])
        return kernel.from_products(products, rows.norms[rows.index], rows.norms[at])  # type: ignore[arg-type, return-value]
    with threads.scope(engine.seats[0]):
        left = engine.block(anchor, 0, 1, named=True)
        others = engine.blocks(rows, engine.tile, named=True)
        parts = [np.asarray(engine.values(left, right))[0] for right in others]
    return np.concatenate(parts)[: len(rows)]


def largest_block(count: int, group_size: int, block_size: int) -> int:
    """The most rows that `blocks` puts in one block, known before it runs."""
    sizes = {count}
    while max(sizes) > group_size:
        sizes = {half for n in sizes for half in ((n // 2, n - n // 2) if n > group_size else (n,))}
    return max(-(-n // -(-n // block_size)) for n in sizes)
