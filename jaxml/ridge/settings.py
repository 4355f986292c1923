"""What a caller asked of one fit."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxml.data.checks import Matrix, as_features
from jaxml.data.names import in_training_order
from jaxml.data.schema import Schema
from jaxml.errors import Advice, InputError, Message, Option
from jaxml.kernels import functions
from jaxml.kernels.base import Kernel
from jaxml.kernels.centring import Centring
from jaxml.matrices.matrix import KernelMatrix
from jaxml.ridge import plan
from jaxml.ridge.examples import row_keys
from jaxml.ridge.plan import Size, SizePlan
from jaxml.ridge.tiling import Tiling
from jaxml.runtime.backend import Backend
from jaxml.runtime.progress import Tick, bar
from jaxml.solvers.cholesky import NotPositive

_UNWATCHED = functools.partial(bar, False)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


@dataclass(frozen=True)
class Settings:
    dtype: np.dtype
    backend: Backend
    kernel: Kernel | None = None  # None to choose it, and so for alpha
    alpha: Any = None
    landmarks: Any = "auto"  # or None, a count, or checked rows
    seed: int = 0
    held_rows: int | None = None  # None for `plan.held_rows`; 0 spares their cost, and rules out a search
    # Opens a stage of so many rows. Its tick is called often, from any thread, and may raise to end the fit.
    watch: Callable[[Any, str], AbstractContextManager[Tick]] = _UNWATCHED

    @property
    def drawn(self) -> int:
        """How many rows a survey has to set aside as landmarks."""
        if isinstance(self.landmarks, str):
            return plan.most_landmarks(self.backend)
        return self.landmarks if isinstance(self.landmarks, int) else 0

    @property
    def searches(self) -> bool:
        return self.kernel is None or self.alpha is None

    @property
    def has_features(self) -> bool:
        """Whether the kernel can be computed for rows other than the training rows' own."""
        return self.kernel is None or Centring.kind(self.kernel) is Centring

    def with_features(self, schema: Schema) -> Settings:
        """With landmarks that were given as rows checked, and rid of repeats."""
        if not np.ndim(self.landmarks):
            return self
        rows = as_features(
            in_training_order(self.landmarks, schema.feature_names, "landmarks"), self.dtype, "landmarks"
        )
        if not rows.shape[0] or rows.shape[1] != schema.n_features:
            raise InputError(
                Option("landmarks"),
                f" has shape {rows.shape}. Pass a count, or rows of {schema.n_features} features.",
            )
        return replace(self, landmarks=rows[np.sort(np.unique(row_keys(rows), return_index=True)[1])])

    def fitted(self, X: Matrix) -> Settings:
        return self if self.kernel is None else replace(self, kernel=self.kernel._fitted(X))

    def applied(self, matrix: KernelMatrix) -> KernelMatrix:
        return matrix if self.kernel is None else replace(matrix, kernel=self.kernel)

    def chosen(self, kernel: Any, alpha: float) -> Settings:
        """With what the first process found, since rounding could lead the others elsewhere."""
        mine = type(kernel).__name__, getattr(kernel, "gamma", None), alpha
        name, gamma, alpha = self.backend.processes.gather(mine)[0]
        return replace(self, kernel=self.kernel or getattr(functions, name)(gamma), alpha=alpha)

    def plan(self, rows: int, pattern: np.ndarray, example: Matrix, sides: Any = plan.SIDES) -> SizePlan:
        """One for all processes."""
        landmarks, processes = self.landmarks, self.backend.processes
        if np.ndim(landmarks):
            landmarks = landmarks.shape[0]
        elif isinstance(landmarks, int) and len(sides) > 1:  # an update keeps its landmarks, and their tiles
            landmarks = min(landmarks, rows)
        if not self.has_features:
            if landmarks not in (None, "auto"):
                raise InputError(
                    "A precomputed kernel cannot use landmarks. Leave them out, or pass features."
                )
            landmarks, example = None, example[:1, :1]
        held = plan.held_rows(len(pattern)) if self.held_rows is None else self.held_rows
        backend = replace(self.backend, budget=processes.least(self.backend.budget)[0])
        size = Size(rows, len(pattern), len(np.unique(pattern)), held, example, self.dtype, backend)
        return SizePlan(*processes.gather(size.plan(landmarks, sides))[0])

    @contextlib.contextmanager
    def tiling(self, chosen: SizePlan, rows: int) -> Iterator[Tiling]:
        """The stage that solves."""
        try:
            with self.watch(rows, "Training") as tick:
                yield Tiling(self.backend, self.dtype, chosen.side, tick)
        except NotPositive:
            wider = Message(", or pass ", Option("dtype", "float64")) if self.dtype == np.float32 else ""
            raise InputError(
                f"Kernel ridge has no reliable solution in {self.dtype}: either the kernel is not positive "
                "definite on these rows, or alpha is too small beside the kernel's values and the weights. ",
                Advice("Choose a kernel such as kernels.RBF()", "Pass --kernel rbf"),
                ", raise ",
                Option("alpha"),
                ", scale the features",
                wider,
                ".",
            ) from None
