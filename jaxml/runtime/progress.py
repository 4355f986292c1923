"""A progress bar on standard error, for work that turns out to be long."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Called with the number of items just finished; 0 only says that the work goes on.
Tick = Callable[[int], None]

# Unless asked for, the bar waits this long, so that quick calls print nothing.
_QUIET_SECONDS = 2.0


def no_tick(finished: int) -> None:
    """For work that nobody watches."""


@contextmanager
def bar(progress: bool | None, total: int, description: str, unit: str = "label") -> Iterator[Tick]:
    """Shows a bar if `progress` is true, or if it is None and slow work runs on a terminal."""
    if not (sys.stderr is not None and sys.stderr.isatty() if progress is None else progress):
        yield no_tick
        return
    appears = time.monotonic() + (_QUIET_SECONDS if progress is None else 0)
    lock, done = threading.Lock(), 0
    shown: Any = None

    def tick(finished: int) -> None:
        nonlocal done, shown
        with lock:
            done += finished
            if shown is not None:
                shown.update(finished)
            elif time.monotonic() >= appears:
                from tqdm import tqdm

                shown = tqdm(total=total, initial=done, desc=description, unit=unit, miniters=0)

    try:
        tick(0)
        yield tick
    finally:
        if shown is not None:
            shown.close()
