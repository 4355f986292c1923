"""Row weights read as counts of observations, for the rules that trust rare labels less."""

import numpy as np


def as_observations(weights: np.ndarray) -> np.ndarray:
    """Weights of which 2 still means two rows, while ones scaled to sum to 1 do not make every label rare."""
    used = weights[weights > 0]
    return weights / min(1.0, used.mean()) if used.size else weights
