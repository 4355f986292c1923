"""What a call adds to the process's resident memory, beside its budget and its result. For Linux."""

import ctypes
import functools
import gc
import re
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

import jaxml
from jaxml import elm, kernels, ridge, svm

MIB = 2**20
# What the allocator and the threads hold beside the arrays.
SLACK = 24 * MIB


class Use(NamedTuple):
    added: int
    allowed: int  # the budget, the result and the slack
    seconds: float
    refused: bool


def resident(key: str = "VmRSS") -> int:
    return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def trimmed() -> int:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return resident()


def measured(call: Callable[[], Any], budget: int, *, warm: bool = True) -> Use:
    """With `warm`, a first call compiles, since no budget covers the compiler."""
    for _ in range(1 + warm):
        result, started = None, time.perf_counter()
        before = trimmed()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        try:
            with warnings.catch_warnings(action="ignore"):
                result = call()
        except ValueError as error:
            if not re.search(r"needs at least \d+ bytes", str(error)):
                raise
    size = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(result))
    return Use(
        resident("VmHWM") - before, budget + size + SLACK, time.perf_counter() - started, result is None
    )


def data(rows: int, features: int, labels: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, features)).astype(np.float32)
    return X, (X[:, :4] @ rng.normal(size=(4, labels)) > 2.5).astype(np.int8)


def sparse_labels() -> Use:
    X, Y = data(5000, 10, 20)
    wide = sparse.csr_array(Y)
    wide = sparse.csr_array((wide.data, wide.indices * 1000, wide.indptr), shape=(5000, 20_000))
    return measured(lambda: svm.train(X, wide, memory_budget=256 * MIB), 256 * MIB)


def top_labels(learner: str) -> Use:
    X, Y = data(25_000, 10, 1000)
    model = _TRAINERS[learner](X[:100], Y[:100], 2**30)
    return measured(lambda: jaxml.predict(model, X, top_k=5, **_budget(learner, 32 * MIB)), 32 * MIB)


def small_integers(learner: str) -> Use:
    X, Y = data(100, 40, 3)
    model, rows = _TRAINERS[learner](X, Y, 2**30), np.ones((500_000, 40), np.int8)
    return measured(lambda: jaxml.predict(model, rows, **_budget(learner, 32 * MIB)), 32 * MIB)


def grown(
    learner: str, rows: int, features: int, labels: int, budget: int = 128 * MIB
) -> tuple[Use, Use | None]:
    """Training, and prediction unless that was refused."""
    X, Y = data(rows, features, labels)

    def train() -> Any:
        return _TRAINERS[learner](X, Y, budget)

    training = measured(train, budget)
    if training.refused:
        return training, None
    with warnings.catch_warnings(action="ignore"):
        model = train()
    return training, measured(functools.partial(jaxml.predict, model, X, **_budget(learner, budget)), budget)


def _budget(learner: str, budget: int) -> dict[str, int]:
    return {} if learner == "elm" else {"memory_budget": budget}


def _quietly(train: Callable[..., Any]) -> Callable[..., Any]:
    def call(X: np.ndarray, Y: np.ndarray, budget: int) -> Any:
        with warnings.catch_warnings(action="ignore"):  # of constant labels
            return train(X, Y, budget)

    return call


_TRAINERS = {
    "svm": _quietly(lambda X, Y, budget: svm.train(X, Y, memory_budget=budget)),
    "ridge": _quietly(
        lambda X, Y, budget: ridge.train(X, Y, kernel=kernels.RBF(), alpha=1, memory_budget=budget)
    ),
    "elm": _quietly(lambda X, Y, budget: elm.train(X, Y, n_hidden=256)),
    "fit": _quietly(lambda X, Y, budget: jaxml.fit(X, Y, memory_budget=budget)),
}
LEARNERS = tuple(_TRAINERS)
