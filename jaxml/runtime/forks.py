"""JAX's threads do not survive a fork, so a child that used them would wait for good."""

import os

_computing: list[int] = []  # the process in which jaxml first used JAX's devices


def check() -> None:
    """Comes before any use of a device."""
    if not _computing:
        _computing.append(os.getpid())
    if _computing[0] != os.getpid():
        raise RuntimeError(
            "This process was forked after its parent had trained or predicted, and JAX cannot run in it. "
            "Only call jaxml.load before the fork, or start workers with multiprocessing's spawn method."
        )
