"""Signals that ask the command to end. Each becomes an exception, so that work is saved on the way out."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

_NAMES = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGBREAK")
_ENDING = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


def end_by_exception() -> None:
    """Make each terminating signal raise SystemExit with the shell's status for that signal."""
    for number in _ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, frame: sys.exit(128 + number))


@contextlib.contextmanager
def ignored() -> Iterator[None]:
    """Ignore signals during the last save, which a second Ctrl-C or SIGHUP must not interrupt."""
    numbers = [signal.SIGINT, *_ENDING] if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
