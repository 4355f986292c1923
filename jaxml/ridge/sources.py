"""Where the rows come from: memory, or a stream that can be read again, in one process or in several."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from jaxml.errors import InputError
from jaxml.ridge import plan
from jaxml.ridge.examples import Examples, joined, regrouped
from jaxml.ridge.sampling import Survey
from jaxml.runtime.processes import Processes
from jaxml.runtime.progress import Tick

# Rows are handed on in blocks of this many. Each costs a merge of the samples, which are about as large.
_BLOCK_ROWS = 16384
# Processes that hold the same rows take turns at this many.
_SHARE_ROWS = 2048


class Source(Protocol):
    def everything(self) -> Examples:
        """All rows at once, those of other processes too."""

    def mine(self, without: np.ndarray) -> Iterator[Examples]:
        """This process's share of the rows, less those at the positions `without`."""


@dataclass(frozen=True)
class InMemory:
    """Rows that every process holds."""

    examples: Examples
    processes: Processes

    def everything(self) -> Examples:
        return self.examples

    def mine(self, without: np.ndarray) -> Iterator[Examples]:
        rows = np.flatnonzero(~np.isin(self.examples.position, without))
        starts = range(0, len(rows), _SHARE_ROWS)[self.processes.rank :: self.processes.size]
        return (self.examples.take(rows[start : start + _SHARE_ROWS]) for start in starts)


@dataclass(frozen=True)
class Stream:
    """Each process reads its own rows, unless all turn out to read the same."""

    read: Callable[[], Iterator[Examples]]
    processes: Processes
    own: tuple[int, int]  # this process's count of rows, and their checksum
    first: int  # the position of its first row among those of all processes
    shared: bool
    n_labels: int

    @classmethod
    def surveyed(
        cls,
        read: Callable[[], Iterator[Examples]],
        landmarks: int,
        seed: int,
        processes: Processes,
        tick: Tick,
    ) -> tuple[Stream, Survey]:
        """The first pass."""

        def merged(left: Survey, right: Survey) -> Survey:
            return left.merged(right, plan.held_rows(len(right.unknown_keys)), landmarks, seed)

        survey = None
        for block in regrouped(read(), _BLOCK_ROWS):
            found = Survey.of(block, plan.held_rows(block.targets.n_labels), landmarks, seed)
            survey = found if survey is None else merged(survey, found)
            tick(len(block))
        if survey is None:
            raise InputError("blocks gave no rows. Training needs at least one, in every process.")
        own = survey.rows, survey.checksum
        counts, checksums = zip(*processes.gather(own), strict=True)
        shared, first = len(set(checksums)) == 1, 0
        if not shared:
            first = sum(counts[: processes.rank])
            survey = functools.reduce(merged, _surveys(survey, first, processes))
        return cls(read, processes, own, first, shared, len(survey.unknown_keys)), survey

    def everything(self) -> Examples:
        mine = joined(list(self._again()))
        return mine if self.shared else joined(_gathered(mine, self.processes))

    def mine(self, without: np.ndarray) -> Iterator[Examples]:
        rest = (block.take(np.flatnonzero(~np.isin(block.position, without))) for block in self._again())
        rank, size = (self.processes.rank, self.processes.size) if self.shared else (0, 1)
        return itertools.islice(regrouped(rest, _SHARE_ROWS), rank, None, size)

    def _again(self) -> Iterator[Examples]:
        rows = checksum = 0
        for block in regrouped(self.read(), _BLOCK_ROWS):
            rows, checksum = rows + len(block), (checksum + block.checksum) % 2**64
            if rows > self.own[0] or block.targets.n_labels > self.n_labels:
                raise _changed()
            yield replace(block, position=block.position + self.first).widened(self.n_labels)
        if (rows, checksum) != self.own:
            raise _changed()


def _changed() -> InputError:
    return InputError(
        "blocks gave other rows when it was called again. It is read twice, so it must start a fresh "
        "iterator over the same rows in the same order each time."
    )


def _gathered(mine: Examples, processes: Processes) -> list[Examples]:
    found = processes.gather([mine.to_arrays(), mine.X.shape[1], mine.targets.n_labels])
    return [Examples.from_arrays(*theirs) for theirs in found]


def _surveys(mine: Survey, first: int, processes: Processes) -> list[Survey]:
    """Those of all processes, with their rows numbered one after another."""
    held, landmarks = (
        _gathered(replace(part, position=part.position + first), processes)
        for part in (mine.held, mine.landmarks)
    )
    # An odd factor keeps the unknown cells of two processes' first rows apart.
    sums = processes.gather([mine.rows, mine.checksum, mine.unknown_keys * np.uint64(2 * first + 1)])
    return [Survey(*theirs, *rows) for theirs, *rows in zip(sums, held, landmarks, strict=True)]
