"""Kernel ridge regression: one factorisation serves every label, and held-out scores need no folds."""

from jaxml.ridge.model import Model, for_serving
from jaxml.ridge.training import train, train_blocks, update

__all__ = ["Model", "for_serving", "train", "train_blocks", "update"]
