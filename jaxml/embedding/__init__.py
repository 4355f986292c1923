"""Sentence embeddings, computed in JAX."""

from jaxml.embedding.embedder import as_in_training, for_training

__all__ = ["as_in_training", "for_training"]
