"""What `fit` was asked to do, checked once."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from jaxml.auto.blocks import BlockStore
from jaxml.auto.descriptions import Descriptions
from jaxml.data.labels import Labels
from jaxml.model.hierarchy import Hierarchy
from jaxml.runtime.backend import Backend
from jaxml.selection.classes import Classes

# More folds would train on more of the rows, at a cost that gained nothing on held-out rows.
FOLDS = 3


@dataclass(frozen=True)
class Task:
    store: BlockStore
    labels: Labels
    folds: np.ndarray  # each row's; no group is in two
    metric: str
    seed: int
    dtype: np.dtype
    backend: Backend  # the host, which holds the features and the scores
    hierarchy: Hierarchy = field(default_factory=Hierarchy)
    keep_rows: bool = False  # whether a base model may hold training rows
    accelerator: Backend | None = None
    descriptions: Descriptions | None = None
    spare: Callable[[], float] = lambda: math.inf  # the seconds that base models may still take

    def __len__(self) -> int:
        return len(self.folds)

    @property
    def device(self) -> Backend:
        """Where the dense algebra runs. An accelerator has a memory budget of its own."""
        return self.accelerator or self.backend

    @cached_property
    def classes(self) -> Classes | None:
        return Classes.of(self.labels, self.hierarchy)

    @cached_property
    def unknown_patterns(self) -> int:
        """The number of sets of labels that are known in the same rows, and so can share their work."""
        if not self.labels.unknown.nnz:
            return 1
        return len({column.tobytes() for column in np.packbits(self.labels.signs.T == 0, axis=1)})

    def some_rows(self, count: int, among: np.ndarray | None = None) -> np.ndarray:
        """Return at most `count` random rows, in their order. The same count always gives the same rows."""
        rows = np.arange(len(self)) if among is None else np.flatnonzero(among)
        return np.sort(np.random.default_rng(self.seed).permutation(rows)[: max(count, 1)])


def assign_folds(labels: Labels, seed: int) -> np.ndarray:
    """Return each row's fold. Groups are assigned in turn from the largest down, whatever their labels."""
    sizes = np.bincount(labels.groups, labels.labelled)
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    return (np.argsort(order) % FOLDS)[labels.groups]
