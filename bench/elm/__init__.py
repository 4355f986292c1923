"""The stream learner's benchmarks."""

from typing import Any

PAPER_SETS = ("yeast", "scene", "corel5k", "enron", "medical")
# The first author's settings for yeast. A negligible ridge in float64 stands for their lack of one.
PAPER_SETTINGS: dict[str, Any] = {
    "layer": "paper",
    "activation": "sigmoid",
    "n_hidden": 200,
    "ridge": 1e-8,
    "threshold": 0.0,
    "dtype": "float64",
}
