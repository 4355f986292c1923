"""Training rows on the host, with their labels kept sparse and the hashes by which they are sampled."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.data.checks import Matrix, stacked
from jaxml.data.labels import Labels
from jaxml.runtime.arrays import SparseParts
from jaxml.selection.folds import as_groups

# Rows are hashed in blocks of this many values, to bound the scratch.
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Examples:
    X: Matrix
    targets: Labels
    position: np.ndarray  # (rows,) the place among all rows that the model has been given
    key: np.ndarray  # (rows,) a hash that equal rows share
    group: np.ndarray  # (rows,) a hash of the caller's group, or `key` where there is none

    @classmethod
    def of(cls, X: Matrix, targets: Labels, groups: Any = None, first: int = 0) -> Examples:
        key = row_keys(X)
        group = key if groups is None else _group_keys(groups, len(key))
        return cls(X, targets, first + np.arange(len(key)), key, group)

    def __len__(self) -> int:
        return len(self.key)

    @property
    def checksum(self) -> int:
        """Of the rows and their places. It adds over blocks, modulo 2^64."""
        return int((mixed(self.key) * (mixed(self.position) | 1)).sum())

    def to_arrays(self) -> dict[str, Any]:
        """Return what a model keeps, or another process is sent. These names are the file format's."""
        matrices = {"X": self.X, "positive": self.targets.positive, "unknown": self.targets.unknown}
        arrays = {
            name: SparseParts.of(part) if sparse.issparse(part) else part for name, part in matrices.items()
        }
        return arrays | {
            "weights": self.targets.weights,
            "position": self.position,
            "key": self.key,
            "group": self.group,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], n_features: int, n_labels: int) -> Examples:
        def matrix(name: str, width: int) -> Any:
            part = arrays[name]
            return SparseParts(*part).matrix(width) if isinstance(part, tuple | list) else part

        targets = Labels(matrix("positive", n_labels), matrix("unknown", n_labels), arrays["weights"])
        return cls(matrix("X", n_features), targets, arrays["position"], arrays["key"], arrays["group"])

    def take(self, rows: Any) -> Examples:
        parts = (self.position[rows], self.key[rows], self.group[rows])
        return Examples(self.X[rows], self.targets.take(rows), *parts)

    def widened(self, n_labels: int) -> Examples:
        return replace(self, targets=self.targets.widened(n_labels))

    def without_features(self) -> Examples:
        """So that taking rows copies no features."""
        return replace(self, X=np.empty((len(self), 0)))

    def split(self, size: int) -> Iterator[Examples]:
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))


def joined(parts: Sequence[Examples]) -> Examples:
    """One below another, with as many labels as the widest has."""
    X, position, key, group = (
        stacked([getattr(part, name) for part in parts]) for name in ("X", "position", "key", "group")
    )
    return Examples(X, Labels.concatenate([part.targets for part in parts]), position, key, group)


def unknown_keys(labels: Labels, position: np.ndarray) -> np.ndarray:
    """Return a hash for each label of the rows where it is not known, or 0 for none. It adds over blocks."""
    cells, keys = labels.unknown.tocoo(), np.zeros(labels.n_labels, np.uint64)
    np.add.at(keys, cells.col, (mixed(position) * (labels.weights > 0))[cells.row])
    return keys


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
