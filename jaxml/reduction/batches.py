"""Running the compiled hull on the classes of a few blocks, in batches and without duplicates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from jaxml.kernels.rows import overflow
from jaxml.matrices.matrix import KernelMatrix
from jaxml.reduction import hull
from jaxml.runtime import backend, threads
from jaxml.runtime.devices import Device
from jaxml.runtime.memory import aligned_zeros

# The vertices that a hull has room for, under quotas and at first under epsilon. Every step pays for
# all of them, used or not.
WIDTH, _FIRST_WIDTH = 32, 8
# Distances of less than this many roundings of a kernel value count as zero.
_ROUNDINGS = 4
# Arrays of (lanes, width, side) that are alive at once, while settling.
_COPIES = 12
# Class means in one product. More take fewer calls, and pad further.
_MEANS_AT_ONCE = 64


class Classes(NamedTuple):
    """Sets of rows to reduce, each within one block of a stack."""

    block: np.ndarray  # (classes,)
    members: np.ndarray  # (classes, side)
    quota: np.ndarray  # (classes,)

    def take(self, which: np.ndarray) -> Classes:
        return Classes(*(part[which] for part in self))


class Hulls(NamedTuple):
    """The weights of each class's hull vertices, and how well they approximate its rows."""

    beta: np.ndarray  # (classes, side), above 0 for the vertices alone
    residual: np.ndarray  # (classes,)
    proxy: np.ndarray  # (classes, side): the vertex that takes most of each row's weight, if asked for


@dataclass(frozen=True)
class Batcher:
    """The fixed shapes of a reduction. Without `epsilon`, only quotas end the growth of a hull."""

    side: int  # a block's padded size
    depth: int  # blocks in a stack
    lanes: int  # hulls in a call, at the first width
    epsilon: float | None
    proxies: bool

    def bytes(self, classes_per_block: int, item: int) -> int:
        """Return one worker's peak memory."""
        hulls = _COPIES * self.side * max(self.lanes * WIDTH, 0 if self.epsilon is None else self.side)
        pieces = classes_per_block * (1 if self.epsilon is not None else -(-self.side // WIDTH))
        bookkeeping = self.depth * self.side * (40 * classes_per_block + 4 * pieces)
        hulls += 6 * _MEANS_AT_ONCE * self.side
        return item * ((self.depth + 1) * self.side**2 + hulls) + bookkeeping

    def reduce(self, blocks: Sequence[KernelMatrix], weights: np.ndarray, classes: Classes) -> Hulls:
        """Return each class's hull. `weights` is (blocks, side), and the blocks have one worker."""
        keys = np.column_stack(
            [np.packbits(classes.members, axis=1), _bytes(classes.block), _bytes(classes.quota)]
        )
        _, firsts, same = np.unique(
            keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        distinct, K = classes.take(firsts), self._stack(blocks)
        whole = distinct.members.sum(axis=1) <= (distinct.quota if self.epsilon is None else 1)
        found = Hulls(
            weights[distinct.block] * (distinct.members & whole[:, None]),
            np.zeros(len(firsts)),
            np.tile(np.arange(self.side * self.proxies, dtype=np.int32), (len(firsts), 1)),
        )
        owner = np.flatnonzero(~whole)
        pieces = distinct.take(owner)
        if self.epsilon is None:
            pieces, parent = _pieces(pieces)
            owner = owner[parent]
        for done, grown in self._grow(blocks[0].backend.workers[0], K, weights, pieces):
            _record(found, owner[done], pieces.members[done], weights[pieces.block[done]], grown)
        return Hulls(*(part[same] for part in found))

    def _stack(self, blocks: Sequence[KernelMatrix]) -> np.ndarray:
        K = aligned_zeros((self.depth, self.side, self.side), blocks[0].dtype)
        for values, matrix in zip(K, blocks, strict=False):
            block = matrix.block(0, self.side)
            values[...] = np.asarray(matrix.tile(block, block))
            if not np.abs(values).max() < np.finfo(K.dtype).max / 4:  # a distance adds up four of them
                raise overflow(K.dtype)
        return K

    def _grow(
        self, device: Device, K: np.ndarray, weights: np.ndarray, classes: Classes
    ) -> Iterator[tuple[np.ndarray, hull.Hull]]:
        """Yield batches of classes with their hulls. A hull that runs out of vertices restarts with more."""
        diagonals, settle = np.diagonal(K, axis1=1, axis2=2).copy(), self.epsilon is not None
        epsilon = _tolerances(self.epsilon or 0, diagonals, classes)
        first = _first_vertices(device, K, weights, classes, outermost=settle)
        resident = jax.device_put((K, diagonals), may_alias=True)
        # A call lasts as long as its largest hull, so like goes with like.
        waiting, width = np.argsort(classes.quota, kind="stable"), _FIRST_WIDTH if settle else WIDTH
        while len(waiting):
            lanes, cramped = max(1, self.lanes * WIDTH // max(width, WIDTH)), []
            for start in range(0, len(waiting), lanes):
                threads.checkpoint()
                which = waiting[start : start + lanes]
                batch = which.take(np.arange(lanes), mode="clip")
                block, members, quota = classes.take(batch)
                problems = hull.HullProblem._make(
                    (block, members, first[batch], quota.clip(max=width), epsilon[batch])
                )
                grown = backend.jit(hull.grower(width, settle), device)(*resident, problems)
                grown = hull.Hull._make(np.asarray(part)[: len(which)] for part in grown)
                short = (classes.quota[which] > width) & (grown.distance.max(axis=1) > epsilon[which])
                cramped.append(which[short])
                if short.any():
                    which, grown = which[~short], hull.Hull(*(part[~short] for part in grown))
                yield which, grown
            waiting, width = np.concatenate(cramped), min(4 * width, self.side)


def _bytes(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.int32)[:, None].view(np.uint8)


def _pieces(classes: Classes) -> tuple[Classes, np.ndarray]:
    """Split each class whose quota exceeds `WIDTH`. Return the pieces, and the class of each."""
    count = -(-classes.quota // WIDTH)
    whole = np.repeat(np.arange(len(count)), count)
    pieces = classes.take(whole)
    for index, start in zip(np.flatnonzero(count > 1), (np.cumsum(count) - count)[count > 1], strict=True):
        rows, turns = np.flatnonzero(classes.members[index]), count[index]
        for turn, part in enumerate(np.array_split(rows, turns)):
            pieces.members[start + turn] = False
            pieces.members[start + turn, part] = True
            pieces.quota[start + turn] = (classes.quota[index] + turns - 1 - turn) // turns
    return pieces, whole


def _tolerances(epsilon: float, diagonals: np.ndarray, classes: Classes) -> np.ndarray:
    """Return each class's epsilon: rounded down to the working precision, but above the rounding error."""
    limits = np.finfo(diagonals.dtype)
    largest = np.where(classes.members, diagonals[classes.block], 0).max(axis=1)
    below = np.nextafter(diagonals.dtype.type(min(epsilon, float(limits.max))), 0)
    return np.maximum(below, _ROUNDINGS * limits.eps * largest)


def _first_vertices(
    device: Device, K: np.ndarray, weights: np.ndarray, classes: Classes, *, outermost: bool
) -> np.ndarray:
    """Return each class's row farthest from its mean if `outermost`, and else the nearest."""
    first, to_means = (
        np.zeros(len(classes.block), np.int32),
        backend.jit(hull.to_means, device, library=True),
    )
    for block in np.unique(classes.block):
        inside = np.flatnonzero(classes.block == block)
        for which in np.split(inside, range(_MEANS_AT_ONCE, len(inside), _MEANS_AT_ONCE)):
            members, shares = classes.members[which], np.zeros((_MEANS_AT_ONCE, K.shape[1]), K.dtype)
            masses = members * weights[block]
            shares[: len(which)] = masses / masses.sum(axis=1, keepdims=True)
            distance = K[block].diagonal() - 2 * np.asarray(to_means(shares, K[block]))[: len(which)]
            first[which] = np.where(members, -distance if outermost else distance, np.inf).argmin(axis=1)
    return first


def _record(
    found: Hulls, into: np.ndarray, members: np.ndarray, weights: np.ndarray, grown: hull.Hull
) -> None:
    """Store beta = mix @ weights in `found`, rescaled in float64 so that no class loses weight."""
    dropped = weights * (grown.distance > -np.inf)
    total = dropped.sum(axis=1, keepdims=True)
    parts = (dropped / np.where(total > 0, total, 1)).astype(grown.mix.dtype)
    shares = np.einsum("lvr,lr->lv", grown.mix, parts).astype(np.float64)
    gained = total * shares / np.where(total > 0, shares.sum(axis=1, keepdims=True), 1)
    lane, slot = np.nonzero(grown.vertices >= 0)
    vertex = grown.vertices[lane, slot]
    found.beta[into[lane], vertex] = weights[lane, vertex] + gained[lane, slot]
    np.maximum.at(found.residual, into, grown.distance.max(axis=1))
    if found.proxy.size:
        lane, row = np.nonzero(members)
        found.proxy[into[lane], row] = grown.vertices[lane, grown.mix.argmax(axis=1)[lane, row]]
