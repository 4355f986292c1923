"""Benchmarks. Run `python -m bench` in the project's root for a list."""
