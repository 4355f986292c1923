"""The scorer of a label tree, which finds a row's best labels without scoring the others."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from jaxml.model.scorer import Engine, SearchingScorer
from jaxml.model.scores import Scores
from jaxml.runtime import limits
from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.fields import array, require, require_shape
from jaxml.runtime.pytrees import pytree, static

# The margin of a child that had one class in training. Its cube is about `CONSTANT_SCORE`.
CONSTANT_MARGIN = 999.0
# A thread takes up to this many rows of a node at a time. Fewer in all would mostly wait for Python's lock.
_ROWS_AT_ONCE = 1024
_ROWS_IN_CACHE = 256


@pytree
class LabelTree(SearchingScorer):
    """A linear classifier at each node. A label's score is minus the sum of `max(1 - margin, 0)^3` above it.

    Nodes are numbered depth by depth. At a depth with a fanout of f, node n has the children from n * f on,
    and those at the last depth are positions in `order`.
    """

    fanouts: tuple[int, ...] = static()
    beam: int = static()  # how many nodes of each depth a search follows
    n_features: int = static()
    order: Any = array("int32", "labels")
    starts: Any = array("index", "starts")  # where each node's lines start in the next two
    features: Any = array("int32", "lines")
    weights: Any = array("model", "lines children", sparse=True)
    bias: Any = array("model", "nodes children")

    @property
    def n_labels(self) -> int:
        return len(self.order)

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.n_features,)

    @property
    def dtype(self) -> np.dtype:
        return self.bias.dtype

    @property
    def searched(self) -> int:
        return self.beam * self.fanouts[-1]

    def scores(self, *inputs: Any, engine: Engine | None = None) -> np.ndarray:
        values, _ = self._search(inputs[0], None)
        result = np.empty_like(values)
        result[:, np.asarray(self.order)] = values
        return result

    def best(self, *inputs: Any, k: int) -> Scores:
        # One more leaf than k needs, since the last one may be nearly empty.
        values, leaves = self._search(inputs[0], max(self.beam, -(-k // self.fanouts[-1]) + (k > 1)))
        shape = len(values), min(k, self.n_labels)
        best, columns = np.empty(shape, self.dtype), np.empty(shape, np.int32)

        def select(starts: Iterable[int]) -> None:
            for own in (slice(start, start + _ROWS_IN_CACHE) for start in starts):
                best[own], columns[own] = Scores(values[own]).top(shape[1])

        _shared(select, range(0, len(values), _ROWS_IN_CACHE), len(values))
        places = _children(leaves, columns, self.fanouts[-1])
        return Scores(best, np.asarray(self.order).take(places, mode="clip")).top(k)

    def _search(self, X: Any, beam: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's scores at the last depth, and their leaves. Labels past the end have -inf."""
        X = sparse.csr_array(X, dtype=self.dtype)
        values, nodes = np.zeros((X.shape[0], 1), self.dtype), np.zeros((X.shape[0], 1), np.int32)
        above, count = 1, 1
        for fanout, first, children in self._depths():
            kept = np.broadcast_to(np.arange(values.shape[1]), values.shape)
            if beam is not None and values.shape[1] > beam:
                kept = np.argpartition(-values, beam - 1, axis=1)[:, :beam]
            nodes = np.minimum(_children(nodes, kept, above), count - 1)
            values = self._below(X, first + nodes, np.take_along_axis(values, kept, axis=1), fanout)
            values[nodes.ravel() == count - 1, children - (count - 1) * fanout :] = -np.inf
            # While nothing has been pruned, the children that do not exist are the last ones.
            values = values.reshape(len(nodes), nodes.shape[1] * fanout)[:, :children]
            above, count = fanout, children
        return values, nodes

    def _below(self, X: sparse.csr_array, nodes: np.ndarray, scores: np.ndarray, fanout: int) -> np.ndarray:
        """Return the scores of the children, for each of each row's nodes in turn."""
        below = np.empty((nodes.size, fanout), self.dtype)
        visits = np.argsort(nodes, axis=None, kind="stable")
        by_node = np.split(visits, np.flatnonzero(np.diff(nodes.ravel()[visits])) + 1) if nodes.size else []
        runs = [own[at : at + _ROWS_AT_ONCE] for own in by_node for at in range(0, len(own), _ROWS_AT_ONCE)]

        def fill(share: Iterable[np.ndarray]) -> None:
            table = np.zeros(self.n_features, np.int32)
            for own in share:
                margins = self._margins(nodes.flat[own[0]], X[own // nodes.shape[1]], table)
                shortfall = np.clip(1 - margins[:, :fanout], 0, 1 + CONSTANT_MARGIN)
                below[own] = scores.flat[own][:, None] - shortfall * shortfall * shortfall

        _shared(fill, runs, len(nodes))
        return below

    def _margins(self, node: int, X: sparse.csr_array, table: np.ndarray) -> np.ndarray:
        """`table` is zeros, and is left so. Here it numbers the node's features from 1."""
        lines, (values, children, starts) = slice(*self.starts[node : node + 2]), self.weights
        features, starts = np.asarray(self.features)[lines], np.asarray(starts)[lines.start : lines.stop + 1]
        own = slice(starts[0], starts[-1])
        table[features] = np.arange(1, len(features) + 1, dtype=np.int32)
        local = sparse.csr_array((X.data, table.take(X.indices), X.indptr), (X.shape[0], len(features) + 1))
        table[features] = 0
        parts = np.asarray(values)[own], np.asarray(children)[own], np.append(starts[:1], starts) - starts[0]
        weights = sparse.csr_array(parts, (len(features) + 1, self.bias.shape[1]))
        return (local @ weights).toarray() + np.asarray(self.bias)[node]

    def _depths(self) -> Iterator[tuple[int, int, int]]:
        """Yield each depth's fanout, the number of its first node, and how many children its nodes have."""
        first, nodes = 0, 1
        for depth, fanout in enumerate(self.fanouts):
            children = -(-self.n_labels // math.prod(self.fanouts[depth + 1 :]))
            yield fanout, first, children
            first, nodes = first + nodes, children

    def _validate(self) -> None:
        count, lines = self.n_labels, len(self.features)
        require(
            self.fanouts and min(self.fanouts) > 0 and self.beam > 0, "its fanouts or beam are not positive"
        )
        require(0 < count <= math.prod(self.fanouts) < 2**31, "its fanouts do not cover its labels")
        require(np.array_equal(np.sort(self.order), np.arange(count)), "order does not list each label once")
        nodes = 1 + sum(children for _, _, children in list(self._depths())[:-1])
        require(self.bias.shape == (nodes, max(self.fanouts)), "bias has the wrong shape")
        require_shape("features", SparseParts(None, self.features, self.starts), nodes, self.n_features)
        require(isinstance(self.weights, SparseParts) and self.n_features < 2**31, "weights is not sparse")
        require_shape("weights", self.weights, lines, max(self.fanouts))


def _children(nodes: np.ndarray, columns: np.ndarray, fanout: int) -> np.ndarray:
    """Return the children that these columns stand for, where each of a row's nodes has `fanout` columns."""
    return np.take_along_axis(nodes, columns // fanout, axis=1) * fanout + columns % fanout


def _shared(work: Callable[[Iterable[Any]], None], items: Iterable[Any], rows: int) -> None:
    """Have each core take from the items, unless the rows are few."""
    if rows < _ROWS_AT_ONCE:
        work(items)
    else:
        with ThreadPoolExecutor(count := limits.cores()) as pool:
            list(pool.map(work, [iter(items)] * count))
