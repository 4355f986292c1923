"""Benchmarks. Each runs from the project's root as `python -m bench.NAME`."""
