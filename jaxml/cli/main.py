"""The command as a process: what would be wrong to do inside someone else's program happens only here."""

from __future__ import annotations

import gc
import io
import signal
import sys

from jaxml.cli import cache
from jaxml.cli.commands import jaxml

# Importing and tracing make many objects and little garbage, so looking for cycles less often saves time.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the terminal's encoding may lack a label's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that clean-up runs
    cache.switch_on()
    try:
        jaxml(prog_name="jaxml")
    finally:
        gc.freeze()  # spares the interpreter a last search through all of JAX's objects
