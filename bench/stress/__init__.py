"""Heavy and awkward use. The tests run a seeded sample, and `python -m bench.stress` all of it."""
