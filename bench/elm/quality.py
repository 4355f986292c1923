"""The defaults' quality on the published splits."""

from typing import Any

import numpy as np

from bench.data import load
from bench.elm import PAPER_SETS, RECIPE, Tables
from jaxml import elm, metrics

SEEDS = 5


def tables() -> Tables:
    title = f"Mean of {SEEDS} seeds: Hamming loss at threshold 0, micro F1 at the learner's with min_labels=1"
    yield (
        title,
        [
            {"set": name} | _measure(name, "defaults", {}) | _measure(name, "recipe", RECIPE)
            for name in PAPER_SETS
        ],
    )


def _measure(name: str, learner: str, settings: dict[str, Any]) -> dict[str, float]:
    X, Y, X_test, Y_test = load(name)
    losses, f1s = [], []
    for seed in range(SEEDS):
        state = elm.train(X, Y, seed=seed, **settings)
        losses.append(metrics.evaluate(Y_test, elm.predict(state, X_test, threshold=0))["hamming_loss"])
        f1s.append(metrics.evaluate(Y_test, elm.predict(state, X_test, min_labels=1))["micro_f1"])
    return {f"{learner} Hamming": float(np.mean(losses)), f"{learner} micro F1": float(np.mean(f1s))}
