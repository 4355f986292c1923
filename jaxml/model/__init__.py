"""Trained models: Table -> Features -> Scorer -> Scores -> Rule. Nothing here imports JAX."""
