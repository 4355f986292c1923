"""Warnings that point at the caller's line, however deep in the package they arise."""

import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_MUTED = ContextVar[tuple[type[Warning], ...]]("muted", default=())


@contextmanager
def muted(category: type[Warning] = Warning) -> Iterator[None]:
    """Drop this thread's calls of `warn`. Python's own filters belong to all threads, and are left alone."""
    token = _MUTED.set((*_MUTED.get(), category))
    try:
        yield
    finally:
        _MUTED.reset(token)


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    if issubclass(type(message) if isinstance(message, Warning) else category, _MUTED.get()):
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and rarely needed

    warn(message, ConvergenceWarning)
