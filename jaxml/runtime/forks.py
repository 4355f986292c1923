"""JAX's threads do not survive a fork, so a child process that used them would wait forever."""

import os

_computing: list[int] = []  # the process in which jaxml first used JAX's devices


def jax_is_usable() -> bool:
    """Return False in a process that was forked after its parent had used a device."""
    return not _computing or _computing[0] == os.getpid()


def check() -> None:
    """Call this before any use of a device."""
    if not jax_is_usable():
        raise RuntimeError(
            "This process was forked after its parent had trained or predicted, and JAX cannot run in it. "
            "Only call jaxml.load before the fork, or start workers with multiprocessing's spawn method."
        )
    if not _computing:
        _computing.append(os.getpid())
