"""Speed on mediamill through the public functions, input checks and threshold learning included."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.data import load
from bench.elm.learners import Jaxml, NumpyRLS, Pyoselm, River, dense
from bench.runs import Run, installed
from bench.tables import Table
from jaxml import elm

UNITS = 500
FIRST_BLOCK = 1000
RIVER_ROWS = 500
# Contenders take turns, so that a slow spell of the machine falls on all of them.
ROUNDS = 3
TURN_SECONDS = 1.0
# Long enough for the last contender's BLAS threads to stop spinning.
PAUSE_SECONDS = 0.3


def speed(run: Run) -> None:
    """Updates and whole streams, beside pyoselm, river and a bare NumPy recursion."""
    columns = {"Call".ljust(28): "{call}", "Learner".ljust(14): "{learner}", "ms": "{ms:.3g}"}
    for name in run.sets("mediamill"):
        _measure(name, run.table("speed", f"Time on {name}", columns))


def _measure(name: str, table: Table) -> None:
    def show(call: str, seconds: dict[str, float]) -> None:
        for learner, own in seconds.items():
            table.add({"call": call, "learner": learner, "ms": 1e3 * own})

    X, Y, _, _ = load(name)
    X = dense(X)
    ours = {"jaxml": Jaxml(X, Y.shape[1], n_hidden=UNITS), "jaxml defaults": Jaxml(X, Y.shape[1])}
    empty = {name: learner.state for name, learner in ours.items()}
    learners: dict[str, Any] = {**ours, "numpy RLS": NumpyRLS(X.shape[1], Y.shape[1], UNITS)}
    if installed("pyoselm"):
        learners["pyoselm"] = Pyoselm(UNITS)
    for learner in learners.values():
        learner.learn(X[:FIRST_BLOCK], Y[:FIRST_BLOCK])
    for size in (1, 100):
        calls = {name: _block_by_block(learner, X, Y, size) for name, learner in learners.items()}
        show(f"`update` with {size} row{'s' * (size > 1)}", _time(calls))

    calls = {name: lambda state=state: elm.prequential(state, X, Y) for name, state in empty.items()}
    counts = dict.fromkeys(calls, len(X))
    if installed("river"):
        river, counts["river"] = River(), RIVER_ROWS
        calls["river"] = lambda: river.learn(X[:RIVER_ROWS], Y[:RIVER_ROWS], test_first=True)
    per_row = {name: seconds / counts[name] for name, seconds in _time(calls).items()}
    show("test-then-train, for each row", per_row)


def _block_by_block(learner: Any, X: np.ndarray, Y: np.ndarray, size: int) -> Callable[[], None]:
    start = FIRST_BLOCK

    def call() -> None:
        nonlocal start
        start = (start + size) % (len(X) - size)
        learner.learn(X[start : start + size], Y[start : start + size])

    return call


def _time(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """The median over rounds of the mean time per call, after a first call that compiles."""
    means: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(PAUSE_SECONDS)
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
                call()
                count += 1
            means[name].append(elapsed / count)
    return {name: float(np.median(values)) for name, values in means.items()}
