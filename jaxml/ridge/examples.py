"""Training rows on the host, with their labels kept sparse and the hashes by which they are sampled."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, stacked
from jaxml.selection.folds import as_groups

# Rows are hashed in blocks of this many values, to bound the scratch.
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Targets:
    """What is known of some rows' labels."""

    positive: sparse.csr_array  # (rows, labels) bool
    unknown: sparse.csr_array  # (rows, labels) bool
    weights: np.ndarray  # (rows,) float64

    @classmethod
    def of(cls, signs: Any, weights: np.ndarray) -> Targets:
        """From dense (rows, labels) signs: +1, -1, or 0 for not known."""
        return cls(sparse.csr_array(signs > 0), sparse.csr_array(signs == 0), weights)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_labels(self) -> int:
        return self.positive.shape[1]

    def take(self, rows: Any) -> Targets:
        return Targets(self.positive[rows], self.unknown[rows], self.weights[rows])

    def only(self, labels: np.ndarray) -> Targets:
        return Targets(self.positive[:, labels], self.unknown[:, labels], self.weights)

    def widened(self, n_labels: int) -> Targets:
        """With further labels, which these rows do not have."""
        positive, unknown = (
            sparse.csr_array((part.data, part.indices, part.indptr), shape=(len(self), n_labels))
            for part in (self.positive, self.unknown)
        )
        return Targets(positive, unknown, self.weights)

    def signs(self) -> np.ndarray:
        return 2 * self.positive.toarray().view(np.int8) + self.unknown.toarray().view(np.int8) - np.int8(1)

    def known_weights(self, label: int) -> np.ndarray:
        """Each row's weight in the fit of one label."""
        return np.where(self.unknown[:, [label]].toarray()[:, 0], 0, self.weights)

    def class_weights(self) -> np.ndarray:
        """(2, labels): the weight of each label's negative rows, and of its positive ones."""
        counted = (self.weights > 0).astype(np.float64)
        # Whether any negative is left is counted in rows, because weights do not cancel exactly.
        left = counted.sum() - counted @ self.positive - counted @ self.unknown
        positives = self.weights @ self.positive
        negatives = self.weights.sum() - positives - self.weights @ self.unknown
        return np.stack([np.where(left > 0, np.maximum(negatives, 0), 0), positives])

    def unknown_keys(self, position: np.ndarray) -> np.ndarray:
        """A hash for each label of the rows where it is not known; 0 for none. It adds over blocks."""
        cells, keys = self.unknown.tocoo(), np.zeros(self.n_labels, np.uint64)
        np.add.at(keys, cells.col, (mixed(position) * (self.weights > 0))[cells.row])
        return keys


@dataclass(frozen=True)
class Examples:
    X: Matrix
    targets: Targets
    position: np.ndarray  # (rows,) the place among all rows that the model has been given
    key: np.ndarray  # (rows,) a hash that equal rows share
    group: np.ndarray  # (rows,) a hash of the caller's group, or `key` where there is none

    @classmethod
    def of(cls, X: Matrix, targets: Targets, groups: Any = None, first: int = 0) -> Examples:
        key = row_keys(X)
        group = key if groups is None else _group_keys(groups, len(key))
        return cls(X, targets, first + np.arange(len(key)), key, group)

    def __len__(self) -> int:
        return len(self.key)

    @property
    def checksum(self) -> int:
        """Of the rows and their places. It adds over blocks, modulo 2^64."""
        return int((mixed(self.key) * (mixed(self.position) | 1)).sum())

    def to_arrays(self) -> dict[str, np.ndarray]:
        """For a file or another process. These names are the file format's."""
        X, targets = self.X, self.targets
        arrays = {"weights": targets.weights, "position": self.position, "key": self.key, "group": self.group}
        arrays |= {"X": X} if isinstance(X, np.ndarray) else {"X.data": X.data}
        for name, part in ("X", X), ("positive", targets.positive), ("unknown", targets.unknown):
            if not isinstance(part, np.ndarray):
                arrays |= {f"{name}.indices": part.indices, f"{name}.indptr": part.indptr}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], n_features: int, n_labels: int) -> Examples:
        def matrix(name: str, width: int) -> sparse.csr_array:
            indices, starts = arrays[f"{name}.indices"], arrays[f"{name}.indptr"]
            values = arrays.get(f"{name}.data", np.ones(len(indices), bool))
            return sparse.csr_array((values, indices, starts), shape=(len(starts) - 1, width))

        targets = Targets(matrix("positive", n_labels), matrix("unknown", n_labels), arrays["weights"])
        X = arrays["X"] if "X" in arrays else matrix("X", n_features)
        return cls(X, targets, arrays["position"], arrays["key"], arrays["group"])

    def take(self, rows: Any) -> Examples:
        parts = (self.position[rows], self.key[rows], self.group[rows])
        return Examples(self.X[rows], self.targets.take(rows), *parts)

    def widened(self, n_labels: int) -> Examples:
        return replace(self, targets=self.targets.widened(n_labels))

    def without_features(self) -> Examples:
        """So that taking rows copies none."""
        return replace(self, X=np.empty((len(self), 0)))

    def split(self, size: int) -> Iterator[Examples]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))


def joined(parts: Sequence[Examples]) -> Examples:
    """One below another, with as many labels as the widest has."""
    width = max(part.targets.n_labels for part in parts)
    targets = [part.targets.widened(width) for part in parts]
    positive, unknown, weights = (
        stacked([getattr(part, name) for part in targets]) for name in ("positive", "unknown", "weights")
    )
    X, position, key, group = (
        stacked([getattr(part, name) for part in parts]) for name in ("X", "position", "key", "group")
    )
    return Examples(X, Targets(positive, unknown, weights), position, key, group)


def regrouped(parts: Iterable[Examples], size: int) -> Iterator[Examples]:
    """The same rows in blocks of `size`, but for the last."""
    waiting: list[Examples] = []
    count = 0
    for part in parts:
        waiting.append(part)
        count += len(part)
        if count >= size:
            rows, ready = waiting[0] if len(waiting) == 1 else joined(waiting), count - count % size
            yield from (rows.take(slice(start, start + size)) for start in range(0, ready, size))
            waiting, count = [rows.take(np.arange(ready, count))], count - ready
    if count:
        yield joined(waiting)


def mixed(numbers: np.ndarray, salt: int = 0) -> np.ndarray:
    """The finaliser of SplitMix64: each bit of a number moves every bit of its hash."""
    bits = numbers.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def row_keys(X: Matrix) -> np.ndarray:
    """A hash of each row's values, the same for dense and sparse rows, on every machine and in any order."""
    if not isinstance(X, np.ndarray):
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(_bits(X.data) * (mixed(X.indices) | 1))])
        return np.diff(sums[X.indptr])
    factors, step = mixed(np.arange(X.shape[1])) | 1, 1 + _VALUES_AT_ONCE // X.shape[1]
    return np.concatenate([_bits(X[start : start + step]) @ factors for start in range(0, len(X) or 1, step)])


def _bits(values: np.ndarray) -> np.ndarray:
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # the sum turns -0.0 into 0.0
    # Values that differ only in a high bit, such as the sign, must differ in the low bits too. 0 stays 0.
    bits = (bits ^ (bits >> 32)) * np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ (bits >> 29)


def _group_keys(groups: Any, count: int) -> np.ndarray:
    """Hashed by value, so that a group is still itself in a later update, where 7 may have become 7.0."""
    member = as_groups(groups, count)
    distinct = np.asarray(groups)[np.unique(member, return_index=True)[1]]
    names = (
        int(name) if isinstance(name, float) and name.is_integer() else name for name in distinct.tolist()
    )
    digests = (hashlib.blake2b(ascii(name).encode(), digest_size=8).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")[member]
