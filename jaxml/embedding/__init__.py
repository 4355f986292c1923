"""Sentence embeddings, computed in JAX."""

from jaxml.embedding.embedder import Embedder, as_in_training

__all__ = ["Embedder", "as_in_training"]
