"""Growing a label tree. Each node learns its children in blocks, from the rows with a label below it."""

from __future__ import annotations

import functools
import itertools
import math

import numpy as np
from scipy import sparse

from jaxml.data.labels import Labels
from jaxml.linear import clustering
from jaxml.linear.blocks import Block, Problem, Solved
from jaxml.model.label_tree import CONSTANT_MARGIN, LabelTree
from jaxml.runtime import compiled
from jaxml.runtime.arrays import SparseParts
from jaxml.runtime.progress import Tick, no_tick

# Larger leaves teach each label from more negatives, and take longer.
LEAF_LABELS = 128
# An inner node has at most this many children. Each further depth costs about half a point of precision.
_MOST_CHILDREN = 320
# Narrower blocks are no faster, as XLA does not vectorise them.
_NARROWEST = 40
# For rows of unit length, smaller weights change no ranking much, and they are nearly all.
SMALLEST_WEIGHT = 0.1
BEAM = 10


def fanouts_for(n_labels: int) -> tuple[int, ...]:
    """Return the children of a node at each depth."""
    leaves = -(-n_labels // LEAF_LABELS)
    depth = math.ceil(math.log(leaves, _MOST_CHILDREN) - 1e-9)
    inner = [math.ceil(leaves ** (1 / depth) - 1e-9)] * (depth - 1) if depth else []
    return (-(-leaves // math.prod(inner)), *inner, LEAF_LABELS)[depth == 0 :]


def block_count(n_labels: int) -> int:
    fanouts = fanouts_for(n_labels)
    return sum(
        -(-n_labels // math.prod(fanouts[depth:])) * len(_firsts(fanout))
        for depth, fanout in enumerate(fanouts)
    )


def _firsts(fanout: int) -> range:
    """Return the first child of each of a node's blocks. None is wider than a leaf, which bounds memory."""
    return range(0, fanout, max(8 * math.ceil(fanout / math.ceil(fanout / LEAF_LABELS) / 8), _NARROWEST))


@compiled.phase("label_clustering")
def clustered(problem: Problem, labels: Labels) -> np.ndarray:
    """Return the labels in the order of the leaves. Those that never occur come last, and cost no work."""
    positive = labels.positive[problem.costs > 0] if not problem.costs.all() else labels.positive
    occurs, fanouts = (
        np.bincount(positive.indices, minlength=labels.n_labels) > 0,
        fanouts_for(labels.n_labels),
    )
    used, X = np.flatnonzero(occurs), problem.X if problem.costs.all() else problem.X[problem.costs > 0]
    if len(used) > LEAF_LABELS:
        vectors = clustering.label_vectors(X, positive[:, used], problem.backend)
        sizes = [math.prod(fanouts[depth:]) for depth in range(1, len(fanouts))]
        used = used[clustering.order(vectors, sizes, problem.seed, problem.backend)]
    return np.r_[used, np.flatnonzero(~occurs)].astype(np.int32)


def grow(
    problem: Problem, labels: Labels, order: np.ndarray, beam: int = BEAM, tick: Tick = no_tick
) -> tuple[LabelTree, int]:
    """Return the tree over the labels in this order, and how many of its nodes did not converge."""
    fanouts, place = fanouts_for(labels.n_labels), np.argsort(order).astype(np.int32)
    blocks, sizes = list[Block](), list[int]()
    for depth, fanout in enumerate(fanouts):
        below = math.prod(fanouts[depth + 1 :])
        positive, unknown = (_counts(part, place, below) for part in (labels.positive, labels.unknown))
        # A child counts as unknown for a row if most of its labels are.
        unknown = _majority(unknown, np.bincount(place // below))
        rows_of = _counts(labels.positive, place, below * fanout).tocsc()
        for n in range(rows_of.shape[1]):
            rows = rows_of.indices[rows_of.indptr[n] : rows_of.indptr[n + 1]] if depth else None
            for first in (firsts := _firsts(fanout)):
                children = slice(n * fanout + first, n * fanout + min(first + firsts.step, fanout))
                blocks.append(
                    Block(rows, firsts.step, functools.partial(_cells, positive, unknown, rows, children))
                )
            sizes.append(len(firsts))
    solved = iter(problem.solve(blocks, tick))
    nodes = [Solved.joined(list(itertools.islice(solved, size))) for size in sizes]
    bias = np.zeros((len(nodes), max(fanouts)), problem.X.dtype)
    for line, node in zip(bias, nodes, strict=True):
        line[: len(node.bias)] = np.where(node.constant, CONSTANT_MARGIN * node.constant, node.bias)[
            : len(line)
        ]
        node.weights.resize(len(node.features), len(line))
    tree = LabelTree(
        fanouts=fanouts,
        beam=beam,
        n_features=problem.X.shape[1],
        order=order,
        starts=np.cumsum([0, *(len(node.features) for node in nodes)]),
        features=np.concatenate([node.features for node in nodes], dtype=np.int32, casting="same_kind"),
        weights=SparseParts.of(sparse.vstack([node.weights for node in nodes], format="csr")),
        bias=bias,
    )
    return tree, sum(not node.converged.all() for node in nodes)


def _counts(cells: sparse.csr_array, place: np.ndarray, size: int) -> sparse.csr_array:
    """Return how many cells each row has in each run of `size` labels."""
    parts = cells.data.astype(np.int32), place[cells.indices] // size, cells.indptr.copy()
    counts = sparse.csr_array(parts, (cells.shape[0], -(-len(place) // size)))
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def _majority(counts: sparse.csr_array, sizes: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(
        (2 * counts.data > sizes[counts.indices], counts.indices, counts.indptr), counts.shape
    )


def _cells(
    positive: sparse.csr_array, unknown: sparse.csr_array, rows: np.ndarray | None, children: slice
) -> tuple[sparse.csr_array, sparse.csr_array]:
    if rows is None:
        return positive[:, children], unknown[:, children]
    return positive[rows][:, children], unknown[rows][:, children] if unknown.nnz else unknown
