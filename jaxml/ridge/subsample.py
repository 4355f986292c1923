"""The small problems on which the search tries its settings, so that it costs little at any size."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jaxml.kernels.base import Kernel
from jaxml.matrices.matrix import KernelMatrix
from jaxml.ridge import sampling, search
from jaxml.ridge.exact import Exact
from jaxml.ridge.examples import Examples
from jaxml.ridge.landmarks import Landmarks
from jaxml.ridge.settings import Settings
from jaxml.ridge.tiling import Tiling
from jaxml.ridge.whitening import Whitening

# An exact subsample has about this many rows, with so many from any one group. More rows would choose a
# slightly narrower kernel, at a cost that grows with their cube.
_ROWS, _GROUP_ROWS = 2500, 256
# In a budget of this size an exact subsample keeps its kernel values, which halves a setting's time.
_ROOMY_BYTES = 2**28
# A subsample has the first landmarks, and about this many of the held-out rows, which fill eight tiles.
_LANDMARKS, _HELD_ROWS = 1024, 4050


def exactly(
    matrix: KernelMatrix, examples: Examples, pattern: np.ndarray, settings: Settings, tiling: Tiling
) -> Settings:
    """The settings with a kernel and an alpha."""
    counted = np.flatnonzero(examples.targets.weights)
    candidates = examples.without_features().take(counted)
    rows, starts = sampling.sample(candidates, _ROWS, settings.seed, of=len(counted), largest=_GROUP_ROWS)
    rows, tiling = counted[rows], _quiet(tiling)
    targets = examples.targets.take(rows)
    targets = targets.select(search.most_variable_labels(targets, pattern))

    def problem(kernel: Kernel) -> Exact:
        keep = settings.backend.budget >= _ROOMY_BYTES
        return Exact(replace(matrix.take(rows), kernel=kernel), targets, starts, tiling, keep=keep)

    if settings.kernel is None:
        return settings.chosen(*search.choose_kernel(problem, examples.X[rows], targets, settings.alpha)[1:])
    start = search.first_alpha(targets, matrix.take(rows).diagonal)
    return settings.chosen(settings.kernel, search.choose_alpha(problem(settings.kernel), targets, start))


def kernel_with_landmarks(
    matrix: KernelMatrix,
    held: Examples,
    starts: np.ndarray,
    pattern: np.ndarray,
    settings: Settings,
    tiling: Tiling,
) -> Settings:
    """The settings that suit the held-out rows alone. Landmarks favour other kernels than exact fits."""
    starts = _first_groups(starts)
    held = held.take(slice(starts[-1]))
    labels = search.most_variable_labels(held.targets, pattern)
    held, pattern = replace(held, targets=held.targets.select(labels)), sampling.patterns(pattern[labels])

    def problem(kernel: Kernel) -> Landmarks:
        whitening = Whitening.of(replace(matrix.take(slice(_LANDMARKS)), kernel=kernel), _quiet(tiling))
        return Landmarks.of(whitening, pattern, held, starts)

    return settings.chosen(*search.choose_kernel(problem, held.X, held.targets, settings.alpha)[1:])


def alpha_with_landmarks(problem: Landmarks, settings: Settings) -> Settings:
    """The settings with the alpha that suits all rows. Their sums hold those of the first landmarks."""
    labels = search.most_variable_labels(problem.targets, problem.sums.pattern)
    small = problem.only(labels, problem.whitening.tiling.count(_LANDMARKS), _first_groups(problem.starts))
    start = settings.alpha or search.first_alpha(small.targets, small.whitening.matrix.diagonal)
    return settings.chosen(settings.kernel, search.choose_alpha(small, small.targets, start))


def _first_groups(starts: np.ndarray) -> np.ndarray:
    return starts[: np.searchsorted(starts, _HELD_ROWS) + 1]


def _quiet(tiling: Tiling) -> Tiling:
    """The hyperparameter search does not advance the progress bar."""
    return replace(tiling, tick=lambda _: tiling.tick(0))
