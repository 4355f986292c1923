"""Closed-form leave-one-group-out residuals of a ridge regression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxml.solvers.cholesky import Each, NotPositive, Strip, sum_of_products

# One minus a row's leverage has to be this many roundings, or its held-out residual is noise.
_LEAST_ROUNDINGS = 100

_Tiles = dict[tuple[int, int], np.ndarray]


class GroupBlocks(NamedTuple):
    """The blocks on the diagonal of V V', one for each group of consecutive rows, stacked by their size g."""

    rows: list[np.ndarray]  # (groups, g), counted from the first group's start
    blocks: list[np.ndarray]  # (groups, g, g) float64

    @classmethod
    def of(cls, strips: Mapping[int, Strip], starts: np.ndarray, side: int, each: Each) -> GroupBlocks:
        """Compute the blocks. `strips[i]` is V from row `i * side`, without its leading tiles of zeros."""
        tops, sizes = starts[:-1], np.diff(starts)
        spans = np.unique(np.column_stack([tops, starts[1:] - 1]) // side, axis=0).tolist()
        pairs = {(i, j) for first, last in spans for i in range(first, last + 1) for j in range(first, i + 1)}
        tiles: _Tiles = {}

        def multiply(pair: tuple[int, int]) -> None:
            left, right = (strips[i][::-1] for i in pair)
            tiles[pair] = np.asarray(sum_of_products(zip(left, right, strict=False)))

        each(multiply, sorted(pairs))
        found = cls([], [])
        for size in np.unique(sizes):
            found.rows.append(tops[sizes == size, None] - starts[0] + np.arange(size))
            blocks = [_block(tiles, top, top + size, side) for top in tops[sizes == size].tolist()]
            found.blocks.append(np.array(blocks, np.float64))
        return found


def _block(tiles: _Tiles, start: int, end: int, side: int) -> np.ndarray:
    first, top = divmod(start, side)
    if end <= (first + 1) * side:
        return tiles[first, first][top : top + end - start, top : top + end - start]
    parts = {i: slice(max(start - i * side, 0), end - i * side) for i in range(first, -(-end // side))}
    return np.block(
        [[(tiles[i, j] if j <= i else tiles[j, i].T)[parts[i], parts[j]] for j in parts] for i in parts]
    )


def dual_residuals(inverse: GroupBlocks, coef: np.ndarray) -> np.ndarray:
    """Return inv(G_gg) A_g for each group g, where G is inv(K + ridge) and A the coefficients."""
    residuals = np.empty_like(coef)
    for rows, blocks in zip(*inverse, strict=True):
        if not (diagonal := np.einsum("gii->gi", blocks)).all():
            raise NotPositive
        scale = diagonal[:, :, None] ** -0.5  # weights put the rows of G on very different scales
        residuals[rows] = scale * _solved(blocks * scale * scale.mT, scale * coef[rows])
    return residuals


def primal_residuals(hat: GroupBlocks, fitted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return inv(I - H_gg W_g) r_g, where H is F inv(F'WF + alpha I) F' and r the `fitted` residuals."""
    residuals = np.empty_like(fitted)
    for rows, blocks in zip(*hat, strict=True):
        remaining = np.eye(rows.shape[1]) - blocks * weights[rows][:, None]
        if not (np.einsum("gii->gi", remaining) > _LEAST_ROUNDINGS * np.finfo(fitted.dtype).eps).all():
            raise NotPositive
        residuals[rows] = _solved(remaining, fitted[rows])
    return residuals


def _solved(blocks: np.ndarray, sides: np.ndarray) -> np.ndarray:
    try:
        return sides / blocks if blocks.shape[1] == 1 else np.linalg.solve(blocks, sides)
    except np.linalg.LinAlgError:
        raise NotPositive from None
