"""Solving many blocks of labels, each on its own rows, across the cores or cards."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxml.features.steps import squared_lengths
from jaxml.runtime import compiled, memory, threads
from jaxml.runtime.backend import Backend
from jaxml.runtime.devices import Device
from jaxml.runtime.progress import Tick, no_tick
from jaxml.solvers.linear import BIAS_VARIANCE, Descent, Fit, Room
from jaxml.solvers.linear_batches import BatchDescent

# Without a tol, a block stops when its duality gap is this share of its objective.
_ROUGH_GAP = 0.1
# A block that needs more passes is ill-conditioned, as long dense rows make it. At the rough gap its
# scores are still poor, so it goes on to the finer one.
_FEW_PASSES, _FINER_GAP = 32, 0.01
_MOST_PASSES = 1000
# A tol below this many roundings is taken as that many.
_LEAST_ROUNDINGS = 16
# Weights are searched for those to keep this many at a time, which stay in the cache.
_WEIGHTS_AT_ONCE = 2**17
_ROWS_AT_ONCE = 1024
# A kept weight is held as a value and an index, and twice over while the blocks are joined.
_WEIGHT_COPIES = 2


class Block(NamedTuple):
    """Some labels, or the children of a node. The matrices have a line for each of `rows`."""

    rows: np.ndarray | None  # None for all
    width: int
    cells: Callable[[], tuple[sparse.csr_array, sparse.csr_array]]  # the positive and the unknown ones


class Solved(NamedTuple):
    features: np.ndarray  # those that have a weight
    weights: sparse.csr_array  # with a line for each of them
    bias: np.ndarray
    constant: np.ndarray  # for each label +1 or -1 if it had only that class, and else 0
    converged: np.ndarray

    @staticmethod
    def joined(blocks: Sequence[Solved], features: np.ndarray | None = None) -> Solved:
        """Put blocks side by side, with a line for each of `features`, or else for those that any has."""
        if features is None:
            if len(blocks) == 1:
                return blocks[0]
            features = np.unique(np.concatenate([block.features for block in blocks]))
        parts = []
        for block in blocks:
            own = block.weights.tocoo()
            lines = np.searchsorted(features, block.features).astype(np.int32)[own.row]
            parts.append(sparse.csr_array((own.data, (lines, own.col)), (len(features), own.shape[1])))
        rest = (np.concatenate(values) for values in list(zip(*blocks, strict=True))[2:])
        return Solved(features, sparse.hstack(parts, format="csr"), *rest)


@dataclass(frozen=True)
class Problem:
    """What all blocks share."""

    X: sparse.csr_array
    costs: np.ndarray  # C times each row's weight
    intercept: bool
    tol: float | None
    smallest_weight: float  # for rows of unit length and a cost of 1
    seed: int
    backend: Backend

    @compiled.phase("linear_solve")
    def solve(self, blocks: Sequence[Block], tick: Tick = no_tick) -> list[Solved]:
        """Solve the largest first, so that all workers end at about the same time."""
        X, lengths = self.X, np.diff(self.X.indptr)
        entries = [X.nnz if block.rows is None else int(lengths[block.rows].sum()) for block in blocks]
        rooms = self._rooms(blocks, entries)
        workers, spare = self._workers(rooms, sum(block.width + 1 for block in blocks if block.rows is None))
        squared_length = _mean_squared_length(X, self.costs * (lengths > 0))
        # The weights that a lone row gives are in proportion to c / (1 + 2c), for its cost c at unit length.
        cost = min(squared_length * self.costs.sum() / max(np.count_nonzero(self.costs), 1), 1)
        smallest = self.smallest_weight * 3 * cost / (1 + 2 * cost) / (math.sqrt(squared_length) or 1)
        bias_variance = self.intercept * BIAS_VARIANCE * max(squared_length, 1)
        height = self.backend.layout.linear_rows
        kind = functools.partial(BatchDescent, rows=height) if height > 1 else Descent
        queue = threads.Queue(sorted(range(len(blocks)), key=lambda i: -entries[i] * (blocks[i].width + 32)))
        results, kept = dict[int, Solved](), list[int]()

        def work(device: Device) -> None:
            solvers, table = dict[int, Any](), np.empty(X.shape[1], np.int32)
            for i in queue:
                if (width := blocks[i].width) not in solvers:
                    solvers[width] = kind(rooms[width], X.dtype, device, bias_variance)
                results[i] = self._solved(
                    blocks[i], solvers[width], table, smallest, np.random.default_rng([self.seed, i])
                )
                kept.append(
                    _WEIGHT_COPIES
                    * (X.dtype.itemsize + 4)
                    * (results[i].weights.nnz + len(results[i].features))
                )
                if sum(kept) > spare:
                    self._refuse(
                        sum(kept) * sum(entries) // max(sum(entries[i] for i in list(results)), 1) - spare
                    )
                tick(1)

        threads.run(work, workers[: len(blocks)])
        return [results[i] for i in range(len(blocks))]

    def _rooms(self, blocks: Sequence[Block], entries: list[int]) -> dict[int, Room]:
        rooms = dict[int, Room]()
        for block, count in zip(blocks, entries, strict=True):
            own = self.X.shape if block.rows is None else (len(block.rows), min(count + 1, self.X.shape[1]))
            sizes = (*own, count, block.width)
            rooms[block.width] = Room(*map(max, sizes, rooms.get(block.width, sizes)))
        return rooms

    def _workers(self, rooms: dict[int, Room], full_columns: int) -> tuple[Sequence[Device], int]:
        """Return as many workers as leave half of the budget for the model, and the bytes that they leave.

        `full_columns` of the model may keep a weight for every feature.
        """
        item, backend = self.X.dtype.itemsize, self.backend
        weights = sum(item * room.features * room.labels for room in rooms.values())
        rows = max(
            (item + 2) * room.rows * room.labels + (2 * item + 16) * room.entries for room in rooms.values()
        )
        each, held = weights + rows, (item + 4) * self.X.nnz
        if held + each > backend.budget:
            model = _WEIGHT_COPIES * (item + 4) * full_columns * min(self.X.shape[1], self.X.nnz)
            self._refuse(held + 2 * max(each, model) - backend.budget)
        count = min(max((backend.budget - held) // (2 * each), 1), backend.sharing)
        return backend.workers[
            : count * len(backend.workers) // backend.sharing
        ], backend.budget - held - count * each

    def _refuse(self, lacking: int) -> None:
        raise memory.too_small("The linear model", self.backend.budget + lacking, self.backend.budget)

    def _solved(self, block: Block, solver: Any, table: np.ndarray, smallest: float, rng: Any) -> Solved:
        X, features = (self.X, None) if block.rows is None else _on_own_features(self.X[block.rows], table)
        costs = self.costs if block.rows is None else self.costs[block.rows]
        signs, constant = _signs(*block.cells(), costs > 0, block.width)
        rows, weights = np.flatnonzero(signs.any(axis=1)), np.zeros((0, block.width), X.dtype)
        converged, bias = np.ones(block.width, bool), np.zeros(block.width, X.dtype)
        if len(rows):
            passes = (rng.permutation(rows) for _ in range(_MOST_PASSES))
            gaps = itertools.chain([_ROUGH_GAP] * _FEW_PASSES, itertools.repeat(_FINER_GAP))
            fit = solver.solve(
                X, signs, costs, passes, lambda fit: bool(self._converged(fit, next(gaps)).all())
            )
            weights, bias, converged = fit.weights, fit.bias, self._converged(fit)
        lines, kept = _kept(weights, smallest)
        return Solved(lines if features is None else features[lines], kept, bias, constant, converged)

    def _converged(self, fit: Fit, usual_gap: float = _ROUGH_GAP) -> np.ndarray:
        if self.tol is None:
            return np.full(len(fit.gap), fit.gap.sum() <= usual_gap * fit.objective.sum())
        return fit.gap <= max(self.tol, _LEAST_ROUNDINGS * np.finfo(fit.gap.dtype).eps) ** 2 * fit.objective


def _mean_squared_length(X: sparse.csr_array, weights: np.ndarray) -> float:
    runs = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(weights), _ROWS_AT_ONCE))
    return float(sum(weights[run] @ squared_lengths(X[run]) for run in runs) / (weights.sum() or 1))


def _on_own_features(X: sparse.csr_array, table: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Number the rows' features afresh, at a cost that does not depend on the others. `table` is scratch."""
    columns, places = X.indices.astype(np.intp), np.arange(X.nnz, dtype=np.int32)
    table[columns] = places
    features = columns[table.take(columns) == places]
    table[features] = places[: len(features)]
    return sparse.csr_array(
        (X.data, table.take(columns), X.indptr), (X.shape[0], max(len(features), 1))
    ), features


def _signs(positive: Any, unknown: Any, counted: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the signs to solve for, which are 0 for a constant label, and the class of each such label."""
    signs = np.full((len(counted), width), -1, np.int8)
    signs[unknown.nonzero()], signs[positive.nonzero()] = 0, 1
    signs[~counted] = 0
    has_positives, has_negatives = signs.max(axis=0, initial=0) > 0, signs.min(axis=0, initial=0) < 0
    constant = np.where(has_positives, 1 - has_negatives, -1)
    signs *= constant == 0
    return signs, constant


def _kept(weights: np.ndarray, smallest: float) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the lines that have a weight above `smallest` in size, and those weights."""
    flat, limit = weights.reshape(-1), weights.dtype.type(smallest)
    starts = range(0, len(flat), _WEIGHTS_AT_ONCE)
    found = (
        start + np.flatnonzero(np.abs(flat[start : start + _WEIGHTS_AT_ONCE]) > limit) for start in starts
    )
    cells = np.concatenate([np.zeros(0, np.intp), *found])
    lines, columns = np.divmod(cells, weights.shape[1])
    firsts = np.flatnonzero(np.diff(lines, prepend=-1))
    parts = flat[cells], columns.astype(np.int32), np.append(firsts, len(cells)).astype(np.int32)
    return lines[firsts], sparse.csr_array(parts, (len(firsts), weights.shape[1]))
