"""Kernel values and outcomes that different processes computed, brought together in each of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxml.cluster import transport
from jaxml.cluster.team import Team
from jaxml.kernels.functions import Precomputed
from jaxml.matrices.engine import Engine, put_mirrored
from jaxml.matrices.rows import Rows
from jaxml.runtime import threads
from jaxml.runtime.devices import Device
from jaxml.runtime.memory import aligned_zeros
from jaxml.solvers.optimality import Status
from jaxml.solvers.runs import Outcome

# A kernel value is worth sending when it costs this many dense features on one core. That is about
# what its 4 bytes cost at 10 Gbit/s. An accelerator always computes faster than it receives.
_FEATURES_WORTH_SENDING = 500


def matrix(team: Team, engine: Engine, K: Any, rows: Rows) -> Any:
    """`engine.matrix`, with the tiles shared out if they are dearer to compute than to send."""
    dear = rows.values.shape[1] >= _FEATURES_WORTH_SENDING * len(engine.seats)
    worth = engine.on_host and dear and not isinstance(engine.kernel, Precomputed)
    worth, side = team.least(worth, engine.side(len(K)))
    if team.size == 1 or not worth:
        return engine.matrix(K, rows)
    count = len(rows)
    spans = [slice(start, min(start + side, count)) for start in range(0, count, side)]
    tiles = [(down, across) for place, down in enumerate(spans) for across in spans[: place + 1]]

    def put(tile: tuple[slice, slice], values: Any) -> None:
        put_mirrored(K[:count, :count], values, tile[0].start, tile[1].start)

    def compute(tile: tuple[slice, slice], _: Device) -> None:
        team.check()
        put(tile, engine.values(*(engine.block(rows, span.start, side, named=True) for span in tile)))

    # Tiles that do not fill a last turn are computed by all, who would otherwise only wait.
    sent = len(tiles) - len(tiles) % team.size
    threads.each(compute, tiles[team.rank : sent : team.size] + tiles[sent:], engine.seats)
    team.meet()
    outgoing = aligned_zeros((side, side), K.dtype)
    for first in range(0, sent, team.size):
        mine = K[tiles[first + team.rank]]
        outgoing[: mine.shape[0], : mine.shape[1]] = mine
        for rank, values in enumerate(transport.all_gather(outgoing, team.leaders)):
            if rank != team.rank:
                put(tiles[first + rank], values)
    return K


def pooled(team: Team, mine: dict[int, Outcome]) -> dict[int, Outcome]:
    """The outcomes of all members, each under its key."""
    if team.size == 1:
        return mine
    return {key: outcome for arrays in team.gather(_joined(mine)) for key, outcome in _split(arrays)}


def _joined(outcomes: dict[int, Outcome]) -> list[np.ndarray]:
    """A few long arrays, which are much quicker to send than many short ones."""
    counts, figures, rows, values = [], [], [np.zeros(0, np.int32)], [np.zeros(0)]
    for key, one in outcomes.items():
        watched = -1 if one.watched is None else len(one.watched)
        counts.append((key, one.status, one.steps, len(one.support), watched))
        figures.append((one.gap, one.objective, one.bias))
        rows.append(one.support)
        values += [one.coef] if one.watched is None else [one.coef, one.watched]
    return [np.array(counts, np.int64), np.array(figures), np.concatenate(rows), np.concatenate(values)]


def _split(arrays: list[np.ndarray]) -> Iterator[tuple[int, Outcome]]:
    counts, figures, rows, values = arrays
    for numbers, (gap, objective, bias) in zip(counts.tolist(), figures.tolist(), strict=True):
        key, status, steps, supported, watched = numbers
        support, rows = rows[:supported], rows[supported:]
        coef, scores, values = np.split(values, [supported, supported + max(watched, 0)])
        given = None if watched < 0 else scores
        yield key, Outcome(Status(status), gap, steps, objective, bias, support, coef, given)
