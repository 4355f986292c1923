"""Read multi-label data, and prepare its columns for a model. Only an embedder imports JAX."""

from jaxml.data.dataset import Dataset
from jaxml.datasets.fetching import fetch
from jaxml.datasets.preparation import Preparation, prepare
from jaxml.datasets.reader import read, read_blocks

__all__ = ["Dataset", "Preparation", "fetch", "prepare", "read", "read_blocks"]
