"""A progress bar on standard error, for work that turns out to be long."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Called with the number of items just finished; 0 only refreshes the bar.
Tick = Callable[[int], None]

# Unless asked for, the bar waits this long, so that quick calls print nothing.
_DELAY_SECONDS = 2.0
_QUIET = ContextVar("quiet", default=False)


@contextmanager
def quietly(quiet: bool) -> Iterator[None]:
    """Hide the bars that have no `progress` option, such as an embedder's, if `quiet` is true."""
    token = _QUIET.set(quiet)
    try:
        yield
    finally:
        _QUIET.reset(token)


def is_quiet() -> bool:
    return _QUIET.get()


def no_tick(finished: int) -> None:
    """Ignore progress."""


@contextmanager
def bar(progress: bool | None, total: int, description: str, unit: str = "label") -> Iterator[Tick]:
    """Show a bar if `progress` is true, or if it is None and slow work runs on a terminal."""
    if not (sys.stderr is not None and sys.stderr.isatty() if progress is None else progress):
        yield no_tick
        return
    try:
        from tqdm import tqdm
    except ImportError:
        if progress:
            raise
        yield no_tick  # a bar that nobody asked for is no reason to stop
        return

    delay = _DELAY_SECONDS if progress is None else 0
    lock = threading.Lock()  # workers tick from their own threads, and tqdm's count is not atomic
    with tqdm(total=total, desc=description, unit=unit, miniters=0, delay=delay) as shown:

        def tick(finished: int) -> None:
            with lock:
                shown.update(finished)

        yield tick
