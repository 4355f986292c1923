"""Which rows are held out and which become landmarks.

Both are the rows whose hashes are least. So neither depends on the order of the rows or on how they came in
blocks, and the choice from two parts is the choice from what was chosen in each.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxml.errors import InputError
from jaxml.ridge.examples import Examples, joined, mixed, unknown_keys
from jaxml.selection.groups import merged

# A sample takes at most this many rows of one group, or a few large groups would be all of it.
LARGEST_GROUP = 2048


class Sample(NamedTuple):
    """Rows that are held out a group at a time."""

    rows: np.ndarray  # with each group's side by side
    starts: np.ndarray  # where in `rows` each group starts, and the last one ends


def sample(examples: Examples, size: int, seed: int, *, of: int, largest: int | None = None) -> Sample:
    """The first groups that reach `size` rows. The examples are what is left `of` that many.

    A group is one of the caller's, together with the rows that equal any of its rows. Only its `largest`
    first rows are taken, unless there is room for all rows.
    """
    priority = _priorities(examples, seed)
    rows = np.lexsort((examples.position, priority))
    if of > size:
        starts = _starts(priority[rows])
        rows = rows[
            np.arange(len(rows)) - np.repeat(starts[:-1], np.diff(starts)) < (largest or LARGEST_GROUP)
        ]
    starts = _starts(priority[rows])
    starts = starts[: np.searchsorted(starts, size) + 1]
    return Sample(rows[: starts[-1]], starts)


def check_groups(examples: Examples) -> None:
    """Held-out scores need a second group to be fitted on."""
    counted = examples.targets.weights > 0
    if len(np.unique(examples.group[counted])) == 1:
        raise InputError("groups has one value, so no row could be held out. Split it, or leave groups out.")
    if len(np.unique(merged(examples.group, examples.key)[counted])) == 1:
        raise InputError(
            "Equal rows are held out together, and they join all groups into one, so no row could be held "
            "out. Drop the rows that several groups share, such as empty ones, or leave groups out."
        )


def splits_groups(held: Examples, starts: np.ndarray, *, of: int) -> bool:
    """Whether a sample may lack rows of the caller's groups.

    Mere duplicates of a row do not count: a row that common will also be among those to predict.
    """
    full = np.repeat(np.diff(starts) >= LARGEST_GROUP, np.diff(starts))
    return len(held) < of and bool((held.group != held.key)[full].any())


def _starts(ordered: np.ndarray) -> np.ndarray:
    return np.r_[np.unique(ordered, return_index=True)[1], len(ordered)]


def _priorities(examples: Examples, seed: int) -> np.ndarray:
    """A hash for each row, which the rows of a group share."""
    own = mixed(examples.group, 2 * seed)
    if np.array_equal(examples.group, examples.key):
        return own
    member, least = merged(examples.group, examples.key), np.full_like(own, np.iinfo(np.uint64).max)
    np.minimum.at(least, member, own)
    return least[member]


def distinct(examples: Examples, count: int, seed: int) -> np.ndarray:
    """Up to `count` different rows of weight above 0, in an order that is as good as random."""
    counted = np.flatnonzero(examples.targets.weights)
    return counted[np.unique(mixed(examples.key[counted], 2 * seed + 1), return_index=True)[1][:count]]


@dataclass(frozen=True)
class Survey:
    """What one pass over the rows keeps of them."""

    rows: int
    checksum: int
    unknown_keys: np.ndarray  # (labels,) as from `unknown_keys`
    held: Examples  # those of the sample
    landmarks: Examples

    @classmethod
    def of(cls, part: Examples, held: int, landmarks: int, seed: int) -> Survey:
        return cls(
            len(part),
            part.checksum,
            unknown_keys(part.targets, part.position),
            part.take(sample(part, held, seed, of=len(part)).rows),
            part.take(distinct(part, landmarks, seed)),
        )

    def merged(self, other: Survey, held: int, landmarks: int, seed: int) -> Survey:
        sampled, candidates = joined([self.held, other.held]), joined([self.landmarks, other.landmarks])
        width = sampled.targets.n_labels
        keys = (np.pad(part.unknown_keys, (0, width - len(part.unknown_keys))) for part in (self, other))
        return Survey(
            self.rows + other.rows,
            (self.checksum + other.checksum) % 2**64,
            np.add(*keys),
            sampled.take(sample(sampled, held, seed, of=self.rows + other.rows).rows),
            candidates.take(distinct(candidates, landmarks, seed)),
        )


def patterns(*keys: np.ndarray) -> np.ndarray:
    """Numbers the labels by the rows where they are known: 0 for all rows, and 1, 2, ... for other sets.

    Labels of one pattern share a factor. Each of `keys` has a number for each label, 0 for no unknown cell.
    """
    table = np.pad(np.column_stack([key.astype(np.uint64) for key in keys]), ((1, 0), (0, 0)))
    return np.unique(table, axis=0, return_inverse=True)[1][1:]
