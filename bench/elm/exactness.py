"""How far a million float32 rows leave the scores from the float64 batch solution, and at what memory."""

import jax
import numpy as np
import psutil

from bench.data import load
from bench.elm import Tables
from jaxml import elm

UNITS = 500
PASSES = 33


def tables() -> Tables:
    X, Y, X_test, _ = load("mediamill")
    rng, rows = np.random.default_rng(0), []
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
            row = {"rows": states[0].rows_seen, "process MiB": psutil.Process().memory_info().rss >> 20}
            for state in states:
                exact = probe @ np.linalg.solve(gram + state.ridge * np.eye(UNITS), moment)
                row[f"ridge {state.ridge:g}"] = float(
                    np.abs(elm.decision_function(state, X_test) - exact).max()
                )
            rows.append(row)
    yield "Largest error of a test score", rows
