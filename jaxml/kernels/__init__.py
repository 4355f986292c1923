"""Kernel functions, and their matrices."""

import importlib
from typing import Any

from jaxml.kernels.functions import (
    RBF,
    ChiSquared,
    Custom,
    Exponential,
    Laplacian,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
)

__all__ = [
    "RBF",
    "ChiSquared",
    "Custom",
    "Exponential",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Precomputed",
    "Sigmoid",
    "matrix",
]


def __getattr__(name: str) -> Any:
    if name == "matrix":  # it lives a layer above, with the code that computes tiles
        return importlib.import_module("jaxml.matrices.gram").matrix
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
