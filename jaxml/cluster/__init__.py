"""Calls that several processes make together, after `jax.distributed.initialize`.

Every process makes the same call on the same input, does a share of the work, and gets the whole result.
"""
