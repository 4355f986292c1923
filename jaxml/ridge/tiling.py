"""How one fit's matrices are cut into tiles, and the threads that work on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxml.runtime import threads
from jaxml.runtime.arrays import einsum, namespace
from jaxml.runtime.backend import Backend
from jaxml.runtime.progress import Tick
from jaxml.solvers.cholesky import NotPositive, Strip

# A row that must not count gets this many times the kernel's size as its ridge. Its pull on the others
# is then below any rounding, and the formulas for held-out rows still hold for it.
_IGNORED = 2.0**50
# The most that rounding may be expected to move a score. Scores lie near 0 to 1.
_MOST_NOISE = 2e-3


class Solution(NamedTuple):
    coef: np.ndarray  # (vectors, labels)
    mean: np.ndarray  # (labels,)
    held_out: np.ndarray  # (held-out rows, labels)

    def checked(self, diagonal: np.ndarray) -> Solution:
        """Refuses coefficients so large that the rounding of the kernel, with this diagonal, would show."""
        if not (is_precise(self.coef, diagonal) and np.isfinite(self.held_out).all()):
            raise NotPositive
        return self


def is_precise(coef: Any, diagonal: Any) -> Any:
    """Return whether the rounding of a kernel with this diagonal moves the scores by next to nothing."""
    xp = namespace(coef)
    spread = einsum("i,ij,ij->j", diagonal, coef, coef).max()
    return np.finfo(coef.dtype).eps * xp.sqrt(abs(spread)) * xp.sqrt(abs(diagonal.mean())) <= _MOST_NOISE


def label_means(class_weights: Any) -> Any:
    """Each label's mean over its known rows, or 0 if it has none."""
    total = class_weights.sum(axis=0)
    return class_weights[1] / namespace(total).where(total > 0, total, 1)


@dataclass(frozen=True)
class Tiling:
    backend: Backend
    dtype: np.dtype
    side: int
    tick: Tick

    @property
    def height(self) -> int:
        """The labels in one strip. There are often few, and padding costs as much as they do."""
        return max(128, self.side // 4)

    def count(self, size: int) -> int:
        return -(-size // self.side)

    def each(self, work: Callable[[Any], None], items: Iterable[Any]) -> None:
        """Shares the items among the threads of the first device's memory."""

        def step(item: Any, _: Any) -> None:
            work(item)
            self.tick(0)

        threads.each(step, items, self.backend.workers[:1] * self.backend.sharing)

    def batches(self, labels: np.ndarray) -> Iterator[np.ndarray]:
        return (labels[start : start + self.height] for start in range(0, len(labels), self.height))

    def strip(self, values: np.ndarray) -> Strip:
        """Up to `height` lines of values as tiles, padded with zeros."""
        tiles = []
        for start in range(0, values.shape[1], self.side):
            part = values[:, start : start + self.side]
            tiles.append(np.zeros((self.height, self.side), self.dtype))
            tiles[-1][: len(part), : part.shape[1]] = part
        return tiles

    def columns(self, strip: Strip, size: int, labels: int) -> np.ndarray:
        """A strip as (size, labels), without its padding."""
        return np.concatenate([np.asarray(tile)[:labels].T for tile in strip])[:size]

    def ridges(self, ridge: np.ndarray, scale: float) -> np.ndarray:
        """(tiles, side): each row's ridge beside a kernel of size `scale`. Padding is ignored."""
        most = min(_IGNORED * scale, float(np.finfo(self.dtype).max))
        padded = np.pad(np.minimum(ridge, most), (0, -len(ridge) % self.side), constant_values=most)
        return padded.astype(self.dtype).reshape(-1, self.side)
