"""The defaults' quality on the published splits."""

from typing import Any

import numpy as np

from bench.data import load
from bench.elm import PAPER_SETS, PAPER_SETTINGS
from bench.runs import Run
from jaxml import elm, metrics

SEEDS = 5


def quality(run: Run) -> None:
    """The defaults beside the paper's settings, on the published splits."""
    columns = {
        "Set".ljust(8): "{set}",
        "Hamming loss": "{defaults_loss:.4f}",
        "Micro F1": "{defaults_f1:.3f}",
    }
    columns |= {"With the paper's settings": "{paper_loss:.4f}; {paper_f1:.3f}"}
    title = f"Mean of {SEEDS} seeds: Hamming loss at threshold 0, micro F1 at the learner's with min_labels=1"
    names, table = run.sets(*PAPER_SETS), run.table("quality", title, columns)
    for name in names:
        table.add({"set": name} | _measure(name, "defaults", {}) | _measure(name, "paper", PAPER_SETTINGS))


def _measure(name: str, learner: str, settings: dict[str, Any]) -> dict[str, float]:
    X, Y, X_test, Y_test = load(name)
    losses, f1s = [], []
    for seed in range(SEEDS):
        state = elm.train(X, Y, seed=seed, **settings)
        losses.append(metrics.evaluate(Y_test, elm.predict(state, X_test, threshold=0))["hamming_loss"])
        f1s.append(metrics.evaluate(Y_test, elm.predict(state, X_test, min_labels=1))["micro_f1"])
    return {f"{learner}_loss": float(np.mean(losses)), f"{learner}_f1": float(np.mean(f1s))}
