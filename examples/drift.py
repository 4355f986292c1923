"""Recovery from drift: python examples/drift.py [PLOT.png]

Halfway through a synthetic stream the rule behind its labels is replaced. A learner that forgets recovers
in a few times its memory; one that does not must first outvote everything that it has seen.
"""

import sys

import jax
import numpy as np
from matplotlib.figure import Figure

from jaxml import elm

ROWS, FEATURES, LABELS, BLOCK = 12_000, 10, 5, 100


def drifting_stream() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, FEATURES))
    signal = np.vstack([half @ rng.normal(size=(FEATURES, LABELS)) for half in np.split(X, 2)])
    return X, signal + 0.5 * rng.normal(size=signal.shape) > 1.5


def recent_f1(X: np.ndarray, Y: np.ndarray, forgetting: float) -> list[float]:
    """Micro F1 over the latest 300 rows, after each block. Every row is scored before it is learnt."""
    state = elm.init(jax.random.key(0), FEATURES, LABELS, n_hidden=200, forgetting=forgetting, window=300)
    curve = []
    for start in range(0, ROWS, BLOCK):
        state = elm.update(state, X[start : start + BLOCK], Y[start : start + BLOCK])
        curve.append(elm.running_metrics(state, recent=True)["micro_f1"])
    return curve


def main(path: str = "drift.png") -> None:
    X, Y = drifting_stream()
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for forgetting in (1, 0.999, 0.995):
        curve = recent_f1(X, Y, forgetting)
        axes.plot(range(BLOCK, ROWS + 1, BLOCK), curve, label=f"forgetting={forgetting}")
        later = curve[(ROWS // 2 + 2000) // BLOCK - 1]
        print(f"forgetting={forgetting}: micro F1 {later:.2f} at 2,000 rows after the change")
    axes.axvline(ROWS // 2, color="grey", linestyle=":", label="the rule changes")
    axes.set(xlabel="rows seen", ylabel="micro F1 of the latest 300 rows", ylim=(0, 1))
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=120)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
