"""Trained models and prediction. Nothing here needs JAX."""
