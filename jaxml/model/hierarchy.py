"""Labels that imply others."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.labels import Labels
from jaxml.errors import InputError
from jaxml.runtime.arrays import is_jax_array
from jaxml.runtime.fields import require


@dataclass(frozen=True)
class Hierarchy:
    """Pairs of a child and its parent, by position. A label's children come before its own pairs."""

    pairs: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]], names: Sequence[str]) -> Hierarchy:
        """From pairs of names, which are all among `names`."""
        pairs, at = set(pairs), {name: j for j, name in enumerate(names)}
        rank = {name: i for i, name in enumerate(children_first(pairs))}
        ordered = sorted(pairs, key=lambda pair: (rank[pair[0]], rank[pair[1]]))
        return cls(tuple((at[child], at[parent]) for child, parent in ordered))

    def __bool__(self) -> bool:
        return bool(self.pairs)

    @property
    def parents(self) -> list[int]:
        return sorted({parent for _, parent in self.pairs})

    def named(self, names: Sequence[str]) -> list[tuple[str, str]]:
        return [(names[child], names[parent]) for child, parent in self.pairs]

    def labels(self, predicted: Any) -> Any:
        """Add the parents of the predicted labels. A NumPy array is changed in place."""
        for child, parent in self.pairs:
            if is_jax_array(predicted):
                predicted = predicted.at[:, parent].max(predicted[:, child])
            else:
                predicted[:, parent] |= predicted[:, child]
        return predicted

    def closed(self, labels: sparse.csr_array) -> sparse.csr_array:
        """`labels` for a sparse matrix."""
        pairs, side = np.array(self.pairs, int).reshape(-1, 2).T, labels.shape[1]
        links, found = sparse.csr_array((np.ones(len(self.pairs), bool), pairs), (side, side)), labels > 0
        while (more := found + found @ links).nnz > found.nnz:
            found = more
        return found.astype(labels.dtype).sorted_indices()

    def implied(self, labels: Labels) -> Labels:
        """Add the parents of the positives. A parent that is known in no row stands for its children."""
        is_absent = (labels.unknown.sum(axis=0) == len(labels)) & np.isin(
            np.arange(labels.n_labels), self.parents
        )
        positive = self.closed(labels.positive)
        return replace(
            labels,
            positive=positive,
            unknown=sparse.csr_array(labels.unknown.multiply(~is_absent)) > positive,
        )

    def with_parents(self, probabilities: dict[int, float]) -> dict[int, float]:
        """`labels` for one row's probabilities, in place. A parent is at least as likely as its children."""
        waiting = list(probabilities)
        while waiting:
            for parent in self._parents_of.get(child := waiting.pop(), ()):
                if probabilities.get(parent, -1) < probabilities[child]:
                    probabilities[parent] = probabilities[child]
                    waiting.append(parent)
        return probabilities

    @cached_property
    def _parents_of(self) -> dict[int, list[int]]:
        parents = dict[int, list[int]]()
        for child, parent in self.pairs:
            parents.setdefault(child, []).append(parent)
        return parents

    def most_specific(self, relevant: np.ndarray) -> np.ndarray:
        """Return the relevant labels that have no relevant child."""
        own = relevant.copy()
        for child, parent in self.pairs:
            own[:, parent] &= ~relevant[:, child]
        return own

    def exclusive(self, probabilities: np.ndarray) -> np.ndarray:
        """Take from each parent the probability of the classes below it, in place, for single-label data."""
        below: dict[int, set[int]] = {}
        for child, parent in self.pairs:
            for label in ({child} | below.get(child, set())) - below.setdefault(parent, set()):
                probabilities[:, parent] -= probabilities[:, label]
                below[parent].add(label)
        return probabilities

    def signs(self, signs: np.ndarray) -> np.ndarray:
        """A relevant child makes its parents relevant, and an irrelevant parent its unknown children not.

        A parent that is known in no row stands for its children alone.
        """
        signs, absent = signs.copy(), [parent for parent in self.parents if not signs[:, parent].any()]
        signs[:, absent] = -1
        for child, parent in self.pairs:
            if parent in absent:
                signs[signs[:, child] == 0, parent] = 0
        signs = np.where(self.labels(signs > 0), np.int8(1), signs)
        for child, parent in reversed(self.pairs):
            signs[signs[:, parent] < 0, child] = -1
        return signs

    def logits(self, logits: np.ndarray) -> np.ndarray:
        """Lower each child to just below its parents, in place, so that a ranking has them first."""
        for child, parent in reversed(self.pairs):
            np.minimum(logits[:, child], np.nextafter(logits[:, parent], -np.inf), out=logits[:, child])
        return logits

    def _validate(self) -> None:
        children: set[int] = set()
        for child, parent in self.pairs:
            children.add(child)
            require(min(child, parent) >= 0 and parent not in children, "a parent comes before its child")


def children_first(pairs: Iterable[tuple[str, str]]) -> list[str]:
    sorter: Any = graphlib.TopologicalSorter()
    for child, parent in sorted(pairs):
        sorter.add(parent, child)
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle = " implies ".join(map(repr, error.args[1]))
        raise InputError(f"The hierarchy has a cycle: {cycle}. Remove one of these links.") from None
