"""The processes that share one call: who does what, and how all of them come to hold every result."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

from jaxml.cluster import transport
from jaxml.cluster.board import Board, lost
from jaxml.runtime.devices import Device, resolve

P = ParamSpec("P")
T = TypeVar("T")

# Messages up to this long go through the coordinator, which is quick to start and slow for bulk.
_SHORT_BYTES = 2**14
# This share of the items is dealt in advance, which costs no message. The rest go to whoever is
# free, which makes up for wrong estimates and for unequal machines.
_DEALT_SHARE = 0.8

_open: dict[tuple[int, ...], Team] = {}
_calls: Counter[tuple[int, ...]] = Counter()


class Team:
    """All members must call the same methods in the same order. A team of one sends nothing."""

    def __init__(self, leaders: tuple[Device, ...], board: Board | None) -> None:
        self.leaders, self._board, self._topics = leaders, board, map(str, itertools.count())
        self.size = len(leaders)
        self.rank = [device.process_index for device in leaders].index(jax.process_index())

    def check(self) -> None:
        """Raises if another member is lost. Call it between steps of long work, from any thread."""
        if self._board is not None:
            self._board.check()

    def deal(self, count: int) -> list[int]:
        """This member's items out of `count`, which are ordered by falling work. They go back and forth."""
        places = (self.rank, 2 * self.size - 1 - self.rank)
        return [item for item in range(count) if item % (2 * self.size) in places]

    def claims(self, count: int) -> Iterator[int]:
        """As `deal`, but the lighter items are taken only as this iterator is advanced."""
        if (board := self._board) is None:
            return iter(range(count))
        dealt, topic = min(count, max(self.size, int(_DEALT_SHARE * count))), next(self._topics)
        drawn = (dealt + board.draw(topic) for _ in itertools.count())
        return itertools.chain(self.deal(dealt), itertools.takewhile(lambda item: item < count, drawn))

    def gather(self, arrays: Sequence[Any]) -> list[list[np.ndarray]]:
        """Every member's arrays, by rank. Their number and their shapes may differ."""
        if (board := self._board) is None:
            return [[np.asarray(array) for array in arrays]]
        message, topic = transport.pack(arrays), next(self._topics)
        board.post(topic, len(message).to_bytes(8) + (message if len(message) <= _SHORT_BYTES else b""))
        notes = [board.read(topic, device.process_index) for device in self.leaders]
        lengths, messages = [int.from_bytes(note[:8]) for note in notes], [note[8:] for note in notes]
        if max(lengths) > _SHORT_BYTES:
            messages = transport.exchange(message, lengths, self.leaders)
        return [transport.unpack(message) for message in messages]

    def meet(self) -> None:
        """Returns once every member is here."""
        self.gather([])

    def least(self, *numbers: int) -> list[int]:
        """The smallest of each number over all members."""
        return np.min([theirs[0] for theirs in self.gather([numbers])], axis=0).tolist()

    def require_same(self, values: dict[str, Any]) -> None:
        """Refuses, in every member, unless they all hold equal values under these names."""
        if self.size == 1:
            return
        mine = [list(values), [transport.digest(value) for value in values.values()]]
        (names, digests), *others = self.gather(mine)
        for device, theirs in zip(self.leaders[1:], others, strict=True):
            same_call = np.array_equal(names, theirs[0])
            if not same_call or (digests != theirs[1]).any():
                what = " and ".join(names[digests != theirs[1]]) if same_call else "the call that they make"
                raise ValueError(
                    f"Processes {self.leaders[0].process_index} and {device.process_index} differ in {what}. "
                    "Make the same call in every process, each with all of the rows."
                )


@contextmanager
def team_of(devices: Sequence[Device]) -> Iterator[Team]:
    """The processes that own `devices`. If the body fails in one of them, it fails in all."""
    owners = {device.process_index: device for device in reversed(devices)}
    processes = tuple(sorted(owners))
    leaders = tuple(owners[process] for process in processes)
    if len(processes) == 1 or processes in _open:
        yield _open.get(processes) or Team(leaders, None)
        return
    _calls[processes] += 1
    board = Board(f"{transport.digest(processes)}-{_calls[processes]}", processes)
    _open[processes], failure = Team(leaders, board), None
    try:
        yield _open[processes]
    except BaseException as error:
        failure = error
        if any(library in str(error) for library in ("Gloo", "gloo/", "NCCL")):
            raise lost("The connection to another process broke, and it has probably died") from error
        raise
    finally:
        del _open[processes]
        board.close(failure)


def joint(function: Callable[P, T]) -> Callable[P, T]:
    """Keeps the team of `devices=` together for the whole call, the checks of its input included."""

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        if options.get("devices") is None:
            return function(*args, **options)
        with team_of(resolve(options["devices"])):
            return function(*args, **options)

    return call
