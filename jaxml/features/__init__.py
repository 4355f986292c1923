"""The fitted steps from a table's columns to a feature matrix. Only an embedder imports JAX."""
