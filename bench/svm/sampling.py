"""Times a method that trains label by label on some labels, and estimates its time for all of them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

# A label's size is its smaller class plus this share of the mean of those. The addition stands for the
# work that every label costs; without it one rare label would count for most of the set.
_FIXED_COST = 0.5


class Sample(NamedTuple):
    """`weights @ cost[labels]` is an unbiased estimate of the cost of every label that has two classes."""

    labels: np.ndarray
    weights: np.ndarray

    @property
    def is_partial(self) -> bool:
        return bool((self.weights > 1).any())


def draw(Y: np.ndarray, count: int | None, seed: int = 0) -> Sample:
    """One label from each of `count` strata by frequency. None takes every label that has two classes.

    The strata have about the same total size, so frequent labels, which cost most, are in small ones.
    In a stratum a label's chance is proportional to its size, and its weight is one over that chance.
    """
    positives = Y.sum(axis=0, dtype=np.int64)
    smaller = np.minimum(positives, len(Y) - positives)
    usable = np.argsort(-smaller, kind="stable")[: np.count_nonzero(smaller)]
    if count is None or count >= len(usable):
        return Sample(usable, np.ones(len(usable)))
    sizes = smaller[usable] + _FIXED_COST * smaller[usable].mean()
    rng, picks, weights, start = np.random.default_rng(seed), [], [], 0
    for left in range(count, 0, -1):
        totals = np.cumsum(sizes[start:])
        length = 1 + int(np.abs(totals - totals[-1] / left)[: len(totals) - left + 1].argmin())
        chances = sizes[start : start + length] / totals[length - 1]
        pick = rng.choice(length, p=chances)
        picks.append(start + pick)
        weights.append(1 / chances[pick] if length > 1 else 1.0)
        start += length
    return Sample(usable[picks], np.array(weights))


class Clock:
    """Seconds on the wall, with work on a sample of labels replaced by its estimate for all labels."""

    def __init__(self, sample: Sample | None = None) -> None:
        self._sample, self._unspent = sample, 0.0

    def time(self, work: Callable[[], T]) -> tuple[T, float]:
        self._unspent, start = 0.0, time.perf_counter()
        result = work()
        return result, time.perf_counter() - start + self._unspent

    def each(self, work: Callable[[Any], T], items: Sequence[Any], workers: int) -> list[T]:
        """`work` for each sampled label's item. The estimate has the workers share the labels perfectly."""

        def timed(item: Any) -> tuple[T, float]:
            start = time.perf_counter()
            return work(item), time.perf_counter() - start

        start = time.perf_counter()
        with ThreadPoolExecutor(workers) as pool:
            results, seconds = zip(*(pool.map if workers > 1 else map)(timed, items), strict=True)
        if self._sample is not None and self._sample.is_partial:
            estimate = float(self._sample.weights @ seconds) / workers
            self._unspent += estimate - (time.perf_counter() - start)
        return list(results)
