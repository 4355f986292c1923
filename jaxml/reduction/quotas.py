"""Sharing a label's allowance of rows between its classes, and a class's between its blocks."""

from __future__ import annotations

import numpy as np


def of_classes(sizes: np.ndarray, allowance: np.ndarray) -> np.ndarray:
    """Return (labels, 2) quotas: the smaller class gets up to half, and the larger the rest."""
    smaller = np.minimum(sizes.min(axis=1), allowance // 2)
    is_smaller = np.arange(2) == sizes.argmin(axis=1)[:, None]
    return np.minimum(sizes, np.where(is_smaller, smaller[:, None], (allowance - smaller)[:, None]))


def of_blocks(counts: np.ndarray, allowance: int) -> np.ndarray:
    """Return one row for each block that has any, even beyond `allowance`, and the rest in proportion.

    Classes of nearly the same size get nearly the same quotas, which lets them share their hulls.
    """
    quotas = np.minimum(counts, 1).astype(np.int64)
    others = counts - quotas
    spare = min(allowance - quotas.sum(), others.sum())
    if spare > 0:
        whole, remainder = np.divmod(others * spare, others.sum())
        quotas += whole
        quotas[np.argsort(-remainder, kind="stable")[: spare - whole.sum()]] += 1
    return quotas
