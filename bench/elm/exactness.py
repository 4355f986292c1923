"""How far a million float32 rows leave the scores from the float64 batch solution, and at what memory."""

import jax
import numpy as np
import psutil

from bench.data import load
from bench.runs import Run
from bench.tables import Table
from jaxml import elm

UNITS = 500
PASSES = 33


def exactness(run: Run) -> None:
    """The largest error of a test score after 33 noisy passes over a set."""
    columns = {
        "Rows".ljust(9): "{rows:,}",
        "Ridge": "{ridge:g}",
        "Error": "{error:.1e}",
        "Process, MiB": "{mib}",
    }
    for name in run.sets("mediamill"):
        _measure(name, run.table("exactness", f"{name}: float32 against the float64 batch solution", columns))


def _measure(name: str, table: Table) -> None:
    (X, Y, X_test, _), rng = load(name), np.random.default_rng(0)
    states = [
        elm.init(jax.random.key(0), X.shape[1], Y.shape[1], n_hidden=UNITS, ridge=ridge, sample=X)
        for ridge in (1.0, 1e-3)
    ]
    probe, gram, moment = elm.hidden(states[0], X_test), 0.0, 0.0
    for done in range(1, PASSES + 1):
        # Fresh noise on each pass, so that no row repeats.
        noisy = X + 0.1 * X.std(axis=0) * rng.standard_normal(X.shape, np.float32)
        states = [elm.update(state, noisy, Y) for state in states]
        H = elm.hidden(states[0], noisy).astype(np.float64)
        gram, moment = gram + H.T @ H, moment + H.T @ (2.0 * Y - 1)
        if done in (1, PASSES // 3, PASSES):
            row = {"rows": states[0].rows_seen, "mib": psutil.Process().memory_info().rss >> 20}
            for state in states:
                exact = probe @ np.linalg.solve(gram + state.ridge * np.eye(UNITS), moment)
                error = np.abs(elm.decision_function(state, X_test) - exact).max()
                table.add(row | {"ridge": state.ridge, "error": error})
