"""The two-level split of the rows into blocks of neighbours. It ignores labels, so all share it."""

from __future__ import annotations

import numpy as np

from jaxml.matrices.matrix import KernelMatrix


def blocks(matrix: KernelMatrix, group_size: int, block_size: int) -> list[np.ndarray]:
    """Return each block's positions in the matrix. Consecutive blocks lie near each other."""
    done, waiting = [], [np.arange(len(matrix))]
    while waiting:
        part = waiting.pop()
        if len(part) <= min(group_size, block_size):
            done.append(part)
            continue
        # The last row was the farthest from the anchor before, so each cut takes a new direction.
        with np.errstate(all="ignore"):  # an overflow is refused with the blocks' own values
            distance = matrix.diagonal[part] - 2 * matrix.take(part).column(len(part) - 1)
        part = part[np.argsort(distance, kind="stable")]
        # A group's blocks are made equal, since a small remainder would have a poor hull.
        pieces = 2 if len(part) > group_size else -(-len(part) // block_size)
        cut = -(-len(part) // pieces)
        waiting += [part[cut:], part[:cut]]
    return done


def largest_block(count: int, group_size: int, block_size: int) -> int:
    """Return the size of the largest block that `blocks` would make, without running it."""
    sizes = {count}
    while max(sizes) > group_size:
        sizes = {half for n in sizes for half in ((n // 2, n - n // 2) if n > group_size else (n,))}
    return max(-(-n // -(-n // block_size)) for n in sizes)
