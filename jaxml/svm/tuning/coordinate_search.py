"""Coordinate search over the default grid, for large problems: one hyperparameter varies at a time."""

from __future__ import annotations

from dataclasses import dataclass

from jaxml.matrices.training import TrainingData
from jaxml.svm.fitters import Fitter
from jaxml.svm.tuning.grid import Grid
from jaxml.svm.tuning.search import GridSearch, Solution

# From this many rows one fold tells neighbours apart, and from this many cells the whole grid takes long.
_LEAST_ROWS, _LEAST_CELLS = 1000, 2**15


@dataclass
class CoordinateSearch(GridSearch):
    """Tries only the neighbours of the best setting so far."""

    place: tuple[int, int] = (0, 0)  # the best trial's path, and its step on that path

    @staticmethod
    def suits(data: TrainingData) -> bool:
        """Return whether the problem is large enough for this search."""
        return len(data.kept) >= _LEAST_ROWS and data.signs.size >= _LEAST_CELLS

    @staticmethod
    def size(grid: Grid) -> int:
        return sum(grid.shape) - 2

    def _try_settings(self, fitter: Fitter, warm_starts: dict[int, Solution]) -> None:
        """Choose the class weights and then C on the first kernel. Other kernels try only that grid point."""
        paths = self.grid.paths(fitter.variance)

        def visit(path: int, step: int) -> None:
            before = self.best
            self._try(fitter, paths[path][step], dict(enumerate(before.fits, start=1)) if before else {})
            self.place = self.place if self.best is before else (path, step)

        if self.best:
            return visit(*self.place)
        middle = len(paths[0]) // 2
        for path in range(len(paths)):
            visit(path, middle)
        for step in (middle + 1, middle - 1):
            visit(self.place[0], step)
        return None

    def _margin(self, positives: float) -> float:
        return 0
