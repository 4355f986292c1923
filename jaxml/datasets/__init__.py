"""Read multi-label data files, and prepare their columns for a model. Nothing here imports JAX."""

from jaxml.datasets.dataset import Dataset
from jaxml.datasets.preparation import Preparation, prepare
from jaxml.datasets.reader import read, read_blocks

__all__ = ["Dataset", "Preparation", "prepare", "read", "read_blocks"]
