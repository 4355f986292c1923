"""Kernel functions, and the engine that computes their matrices in tiles."""

from jaxml.kernels.functions import (
    RBF,
    ChiSquared,
    Custom,
    Laplacian,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
)
from jaxml.kernels.gram import matrix

__all__ = [
    "RBF",
    "ChiSquared",
    "Custom",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Precomputed",
    "Sigmoid",
    "matrix",
]
