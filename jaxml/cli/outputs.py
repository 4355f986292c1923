"""The standard streams, made so that a message which cannot be written costs no work."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any


class _Unfailing:
    """A text stream that drops what it cannot write."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.flush()


def secure() -> None:
    # The next file to be opened would take a closed stream's number, and with it a library's messages.
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal's encoding may lack a label's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stderr = _Unfailing(sys.stderr)
