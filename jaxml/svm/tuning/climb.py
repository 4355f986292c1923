"""A search of the default grid that tries only the leader's neighbours, for large problems."""

from __future__ import annotations

from dataclasses import dataclass

from jaxml.matrices.training import TrainingData
from jaxml.svm.fitters import Fitter
from jaxml.svm.tuning.grid import Grid
from jaxml.svm.tuning.search import Search, Solution

# From this many rows one fold tells neighbours apart, and from this many cells the whole grid takes long.
_LEAST_ROWS, _LEAST_CELLS = 1000, 2**15


@dataclass
class Climb(Search):
    place: tuple[int, int] = (0, 0)  # the leader's path, and its step on that

    @staticmethod
    def suits(data: TrainingData) -> bool:
        return len(data.kept) >= _LEAST_ROWS and data.signs.size >= _LEAST_CELLS

    @staticmethod
    def size(grid: Grid) -> int:
        return sum(grid.shape) - 2

    def _walk(self, fitter: Fitter, heads: dict[int, Solution]) -> None:
        """The first kernel chooses the costs and then C. Each of the others tries that place in the grid."""
        paths = self.grid.paths(fitter.variance)

        def visit(path: int, step: int) -> None:
            before = self.leader
            self._try(fitter, paths[path][step], dict(enumerate(before.fits, start=1)) if before else {})
            self.place = self.place if self.leader is before else (path, step)

        if self.leader:
            return visit(*self.place)
        middle = len(paths[0]) // 2
        for path in range(len(paths)):
            visit(path, middle)
        for step in (middle + 1, middle - 1):
            visit(self.place[0], step)
        return None

    def _margin(self, positives: float) -> float:
        return 0
